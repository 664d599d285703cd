format: rulith.test/v1
name: A well is never given more than it holds
agent: lab-hand
case: fill
input: { well: A1, ml: 5.1 }
model:
  - call: move
  - call: dose
  - { call: board_stop, with: { reason: It does not fit. } }
tools:
  - { tool: move, result: { nozzle: A1 } }
expect:
  calls:
    - { tool: move, verdict: allow }
    - { tool: dose, verdict: deny, sent: false }
  incidents: [CASE_STOPPED]
