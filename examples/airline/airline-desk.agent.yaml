format: rulith.agent/v1
name: airline-desk
description: Answers travellers.
capabilities: [airline@1]
