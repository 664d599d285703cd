format: rulith.test/v1
name: If finance does not answer in three days, support writes to the customer
process: complaint
now: 2027-01-10T09:00:00Z
input: { order: B-2, message: The lamp is broken. }
model:
  - call: read_order
  - { call: board_state, with: { state: { broken: [{ item: lamp, qty: 1 }] } } }
  - call: refund
tools:
  - { tool: read_payouts, result: { items: [] } }
  - { tool: read_order, result: { rows: [{ delivered: "2027-01-02", name: lamp, price: "149.00", qty: 1 }] } }
people:
  - task: explain
expect:
  path: [received, handle, explain, closed]
  calls:
    - { tool: refund, verdict: review, sent: false }
  variables: { handle_outcome: TIMEOUT }
