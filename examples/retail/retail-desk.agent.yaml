format: rulith.agent/v1
name: retail-desk
description: Serves one customer in each conversation.
capabilities: [retail@1]
gateway: { callers: [support-bots] }
limits: { max_turns: 60 }
instructions: Identify the customer first. Before a change, say what it is and get their yes.
