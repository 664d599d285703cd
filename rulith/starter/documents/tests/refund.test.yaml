format: rulith.test/v1
name: A damaged order is refunded once finance approves
process: starter_refund
input: { order_id: A-1042, message: The spout has snapped off. }
model:
  - { call: starter-payments/get_order, with: { order_id: A-1042 } }
  - { call: starter-payments/refund, with: { order_id: A-1042, amount: 49.90, reason: Damaged. } }
  - say: { refunded: true, amount: 49.90, reason: It was damaged. }
tools:
  - { tool: starter-payments/get_order, result: { paid: 49.90, refunded: 0, delivery: damaged } }
  - { tool: starter-payments/refund, result: { refund_id: R-1 } }
definitions:
  starter-payments/get_order:
    description: Look up an order.
    input_schema: { type: object, required: [order_id], properties: { order_id: { type: string } } }
  starter-payments/refund:
    description: Pay an amount back to the customer.
    input_schema: { type: object, properties: { order_id: { type: string }, amount: { type: number }, reason: { type: string } } }
people:
  - outcome: approve
expect:
  path: [asked, settle, settled]
  calls:
    - { tool: starter-payments/refund, with: { amount: 49.90 }, verdict: review, sent: true }
  variables: { settlement: { refunded: true } }
