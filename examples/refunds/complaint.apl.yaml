version: abada.io/v1
metadata:
  key: complaint
  name: Complaint
  variables:
    - { name: order, type: string, required: true }
    - { name: message, type: string, required: true }
flow:
  entry: received
  nodes:
    - { id: received, type: webhook, next: handle }
    - id: handle
      type: case
      agent: refund-clerk
      case: refund_request
      inputs: { order: order, message: message }
      facts: { payouts: payout }
      outcomes: { refunded: { next: closed }, declined: { next: explain } }
      on_error: explain
      on_timeout: { after: P3D, then: explain }
    - { id: explain, type: human-input, description: Write to the customer, assignees: [support], next: closed }
    - { id: closed, type: end }
