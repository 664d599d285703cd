version: abada.io/v1
metadata:
  key: starter_refund
  name: Refund a customer
  description: An agent looks up the order and proposes a refund. Finance approves the exact call.
  variables:
    - name: order_id
      type: string
      required: true
      description: Try A-1042 (damaged), A-1043 (intact) or A-1044 (lost).
    - name: message
      type: string
      description: What the customer wrote.

flow:
  entry: asked
  nodes:
    - id: asked
      type: webhook
      description: A customer asks for a refund
      next: settle

    # With no `model`, a node runs on the Default model.
    - id: settle
      type: agent
      description: Check the order and settle the claim
      prompt: |
        The customer of order ${order_id} wants their money back, and wrote ${message}.
        Read the order first. If its delivery was damaged or lost, refund what was paid
        and is not yet refunded. In any other case, pay nothing.
      tools: [starter-payments/get_order, starter-payments/refund]
      max_turns: 5
      budget_usd: 0.25
      result_variable: settlement
      output_schema:
        type: object
        required: [refunded, reason]
        properties:
          refunded: { type: boolean }
          amount: { type: number }
          reason: { type: string }
      on_invalid_output: take-over
      on_error: take-over
      next: settled

    - id: take-over
      type: human-input
      description: Settle a claim that the agent could not
      assignees: [finance]
      next: settled

    - id: settled
      type: end
      description: Claim settled
