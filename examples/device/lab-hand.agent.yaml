format: rulith.agent/v1
name: lab-hand
description: Fills wells.
capabilities: [dosing@1]
limits: { max_turns: 12, budget_usd: 0.50 }
