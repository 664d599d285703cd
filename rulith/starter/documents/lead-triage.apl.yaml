version: abada.io/v1
metadata:
  key: ai_lead_triage
  name: AI Lead Triage
  description: An agent rates a sales lead. Big leads and unsure ratings go to a person.
  variables:
    - name: company
      type: string
      required: true
    - name: employees
      type: integer
      required: true
      description: Try 2000 for a lead that goes to Sales, or 80 for one that does not.
    - name: message
      type: string
      description: What the lead wrote. Leave it empty, and the agent is unsure.

flow:
  entry: arrived
  nodes:
    - id: arrived
      type: webhook
      description: A lead arrives
      next: rate

    - id: rate
      type: agent
      description: Rate the lead
      prompt: |
        ${company}, which has ${employees} employees, wrote ${message}.
        Rate how soon our sales team should answer, and say why in one sentence.
      result_variable: triage
      output_schema:
        type: object
        required: [priority, reason]
        properties:
          priority: { enum: [HIGH, MEDIUM, LOW] }
          reason: { type: string }
      confidence_threshold: 70
      on_low_confidence: call
      on_invalid_output: call
      next: urgent

    - id: urgent
      type: condition
      description: Is it urgent?
      rules:
        - { if: "triage.priority == 'HIGH'", then: call }
        - { else: follow-up }

    - id: call
      type: human-input
      description: Decide whether to pursue this lead
      assignees: [sales]
      outcomes:
        pursue: { next: sorted }
        drop: { next: sorted, comment: required }

    - id: follow-up
      type: engine-task
      description: Plan a follow-up
      service: starter.follow-up
      next: sorted

    - id: sorted
      type: end
      description: Lead sorted
