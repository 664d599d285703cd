# The retail policy of τ-bench (sierra-research/tau-bench, MIT), as clauses on the shop's own MCP server.
name: shop
description: A shop's orders, for agents that serve its customers.
transport: streamable-http
url: http://127.0.0.1:8811/mcp
gateway: { callers: [support-bots] }
tools:
  find_user_id_by_email: { policy: read }
  find_user_id_by_name_zip: { policy: read }
  get_user_details: { policy: read }
  get_order_details: { policy: read }
  get_product_details: { policy: read }
  list_all_product_types: { policy: read }
  calculate: { policy: read }
  think: { policy: read }
  transfer_to_human_agents: { policy: read }
  cancel_pending_order: { policy: write, idempotency: none }
  modify_pending_order_address: { policy: write, idempotency: none }
  modify_pending_order_items: { policy: write, idempotency: none }
  modify_pending_order_payment: { policy: write, idempotency: none }
  return_delivered_order_items: { policy: write, idempotency: none }
  exchange_delivered_order_items: { policy: write, idempotency: none }
  modify_user_address: { policy: write, idempotency: none }
rules: |
  # The customer is the first one that a lookup found.
  found(n: N, user: U) if earlier(n: N, tool: "find_user_id_by_email", result: U).
  found(n: N, user: U) if earlier(n: N, tool: "find_user_id_by_name_zip", result: U).
  customer(user: U) if found(n: N, user: U), N == min(First for found(n: First)).

  # What the call is about, and the state that the order must be in.
  about(order: O, status: "pending") if cancel_pending_order(order_id: O).
  about(order: O, status: "pending") if modify_pending_order_address(order_id: O).
  about(order: O, status: "pending") if modify_pending_order_items(order_id: O).
  about(order: O, status: "pending") if modify_pending_order_payment(order_id: O).
  about(order: O, status: "delivered") if return_delivered_order_items(order_id: O).
  about(order: O, status: "delivered") if exchange_delivered_order_items(order_id: O).
  swaps(old: Old, new: New) if modify_pending_order_items(item_ids: Old, new_item_ids: New).
  swaps(old: Old, new: New) if exchange_delivered_order_items(item_ids: Old, new_item_ids: New).
  listed(items: Items) if swaps(old: Items).
  listed(items: Items) if return_delivered_order_items(item_ids: Items).

  # That order as it was shown last, by a read or by a write's answer.
  shown(n: N, order: R) if about(order: O), latest(n: N, args: Args, result: R), Args.order_id == O, R != null.
  order(is: R) if shown(n: N, order: R), N == max(Last for shown(n: Last)).

  own() if customer(user: U), order(is: R), R.user_id == U.
  own() if customer(user: U), modify_user_address(user_id: U).
  short(item: I) if listed(items: Items), order(is: R), I in Items,
    count(for J in Items, J == I) > count(for Held in R.items, Held.item_id == I).
  fits(place: K) if swaps(old: Old, new: New), K: I in Old, N = New[K], N != I, order(is: R), Held in R.items,
    Held.item_id == I, latest(tool: "get_product_details", result: P), P.product_id == Held.product_id,
    N != null, P.variants[N].available == true.
  may_get_refund() if return_delivered_order_items(payment_method_id: M), starts_with(M, "gift_card").
  may_get_refund() if return_delivered_order_items(payment_method_id: M), order(is: R),
    R.payment_history[0].payment_method_id == M.
constitution:
  - id: own-account
    text: Only the identified customer's own address, or an order of theirs that you have looked up.
    action: [cancel_pending_order, modify_pending_order_address, modify_pending_order_items, modify_pending_order_payment,
      return_delivered_order_items, exchange_delivered_order_items, modify_user_address]
    require: own()
  - id: status
    text: Only a pending order is cancelled or modified, and only a delivered one is returned or exchanged.
    action: [cancel_pending_order, modify_pending_order_address, modify_pending_order_items, modify_pending_order_payment,
      return_delivered_order_items, exchange_delivered_order_items]
    require: 'about(status: S), order(is: R), R.status == S'
  - id: reason
    text: A cancellation is for "no longer needed" or "ordered by mistake".
    action: cancel_pending_order
    require: 'cancel_pending_order(reason: Why), Why in ["no longer needed", "ordered by mistake"]'
  - id: items
    text: The order holds each listed item, as often as it is listed.
    action: [modify_pending_order_items, return_delivered_order_items, exchange_delivered_order_items]
    require: order(), not short()
  - id: variant
    text: Each item becomes one other variant of its product, which you have seen to be available.
    action: [modify_pending_order_items, exchange_delivered_order_items]
    require: 'swaps(old: Old, new: New), len(New) == len(Old), count(for fits(place: K)) == len(Old)'
  - id: refund-method
    text: A return is refunded to the order's first payment method, or to a gift card.
    action: return_delivered_order_items
    require: may_get_refund()
