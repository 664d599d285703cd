format: rulith.test/v1
name: Only the total is rounded
agent: biller
case: bill_month
input: { meter: M-1, month: 2027-01 }
model:
  - call: read_meter
  - call: write_statement
  - call: board_finish
tools:
  - { tool: read_statement, result: { rows: [] } }
  - { tool: read_meter, result: { rows: [{ day: 1, kwh: "80.2" }, { day: 2, kwh: "40.2" }] } }
  - { tool: write_statement, result: {} }
  - { tool: read_statement, result: { rows: [{ amount: "29.54" }] } }
expect:
  # (100 * 0.2134 + 20.4 * 0.3071) * 1.07 = 29.537...
  calls: [{ tool: write_statement, with: { amount: 29.54 } }]
  outcome: billed
