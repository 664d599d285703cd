format: rulith.agent/v1
name: biller
description: Bills a meter for a month.
capabilities: [metering@1]
limits: { max_turns: 12, budget_usd: 0.50 }
