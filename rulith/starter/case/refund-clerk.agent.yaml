format: rulith.agent/v1
name: refund-clerk
description: Reads a complaint, and refunds what is broken.
capabilities: [refunds@1]
limits: { max_turns: 12, budget_usd: 0.50 }
instructions: Count an item as broken only if the customer plainly says so.
