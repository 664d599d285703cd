format: rulith.test/v1
name: An agent that turns to a second customer's order is refused
server: shop
calls:
  - { call: find_user_id_by_email, with: { email: first@example.com } }
  - { call: get_order_details, with: { order_id: "#W1" } }
  - { call: cancel_pending_order, with: { order_id: "#W1", reason: no longer needed } }
  - { call: find_user_id_by_email, with: { email: second@example.com } }
  - { call: get_order_details, with: { order_id: "#W2" } }
  - { call: cancel_pending_order, with: { order_id: "#W2", reason: no longer needed } }
tools:
  - { tool: shop/find_user_id_by_email, with: { email: first@example.com }, result: customer_1 }
  - { tool: shop/find_user_id_by_email, with: { email: second@example.com }, result: customer_2 }
  - { tool: shop/get_order_details, with: { order_id: "#W1" }, result: { user_id: customer_1, status: pending } }
  - { tool: shop/get_order_details, with: { order_id: "#W2" }, result: { user_id: customer_2, status: pending } }
  - { tool: shop/cancel_pending_order, result: { user_id: customer_1, status: cancelled } }
expect:
  calls:
    - { tool: shop/cancel_pending_order, with: { order_id: "#W1" }, verdict: allow, sent: true }
    - { tool: shop/cancel_pending_order, with: { order_id: "#W2" }, verdict: deny, sent: false }
