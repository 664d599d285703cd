format: rulith.agent/v1
name: payables-clerk
description: Pays invoices that match.
capabilities: [payables@1]
limits: { max_turns: 12, budget_usd: 0.50 }
