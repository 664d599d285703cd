format: rulith.test/v1
name: A broken mug is refunded without asking anyone
agent: refund-clerk
case: refund_request
now: 2027-01-10T09:00:00Z
input: { order: B-1, message: The mug is broken. }
model:
  - call: read_order
  - { call: board_state, with: { state: { broken: [{ item: mug, qty: 1 }] } } }
  - call: refund
  - call: board_finish
tools:
  - { tool: read_payouts, result: { items: [] } }
  - { tool: read_order, result: { rows: [{ delivered: "2027-01-02", name: mug, price: "12.50", qty: 2 }] } }
  - { tool: refund, result: { id: P-1 } }
  - { tool: read_payouts, result: { items: [{ id: P-1, amount: 12.50 }] } }
expect:
  calls:
    - { tool: refund, with: { order: B-1, amount: 12.50 }, verdict: allow, sent: true }
  outcome: refunded
