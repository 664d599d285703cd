format: rulith.test/v1
name: Purchasing rejects a price 10% above the order's
agent: payables-clerk
case: pay_invoice
input: { invoice: I-1 }
model:
  - call: pay
  - call: board_finish
tools:
  - { tool: load_invoice, result: { rows: [{ supplier: S-1, number: "1", order_id: O-1, currency: EUR, total: "11.00" }] } }
  - { tool: load_billed, result: { rows: [{ invoice: I-1, line: 1, item: bolt, qty: 10, price: "1.10" }] } }
  - { tool: load_order, result: { rows: [{ supplier: S-1, currency: EUR, item: bolt, price: "1.00" }] } }
  - { tool: load_received, result: { rows: [{ id: 1, item: bolt, qty: 10 }] } }
  - { tool: load_supplier, result: { rows: [{ account: ACC-1, verified_account: ACC-1, changed_by: null }] } }
  - { tool: load_payments, result: { items: [] } }
people:
  - { outcome: reject, comment: We agreed on 1.00. }
expect:
  calls: [{ tool: pay, with: { amount: 11.00 }, verdict: review, sent: false }]
  outcome: held
