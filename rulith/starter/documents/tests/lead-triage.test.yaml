format: rulith.test/v1
name: A small lead gets a follow-up, and no call
process: ai_lead_triage
input: { company: Example Ltd, employees: 8, message: Just looking. }
model:
  - say: { priority: LOW, reason: It is small., _confidence: 90 }
tools:
  - { tool: starter.follow-up, result: { follow_up: { in_days: 14 } } }
expect:
  path: [arrived, rate, urgent, follow-up, sorted]
  status: COMPLETED
