# The retail policy of τ-bench (sierra-research/tau-bench, MIT), on a board. One Case serves one customer.
format: rulith.capability/v1
name: retail
version: 1
description: Help one customer of a shop with their orders.

sources:
  shop: { type: mcp, access: write }

facts:
  chat: { from: input, key: [], fields: { message: "text?" } }
  customer: { from: shop, key: [], once: true, description: The first one that a lookup finds., fields: { id: text } }
  profile: { from: shop, key: [], fields: { details: record } }
  order: { from: shop, key: [id], description: Only the customer's own., fields: { id: text, details: record } }
  product: { from: shop, key: [id], fields: { id: text, details: record } }

rules: |
  # What the call is about, and the state that the order must be in.
  about(order: O, status: "pending") if cancel_pending_order(order_id: O).
  about(order: O, status: "pending") if modify_pending_order_address(order_id: O).
  about(order: O, status: "pending") if modify_pending_order_items(order_id: O).
  about(order: O, status: "pending") if modify_pending_order_payment(order_id: O).
  about(order: O, status: "delivered") if return_delivered_order_items(order_id: O).
  about(order: O, status: "delivered") if exchange_delivered_order_items(order_id: O).
  this_order(is: R) if about(order: O), order(id: O, details: R).
  swaps(old: Old, new: New) if modify_pending_order_items(item_ids: Old, new_item_ids: New).
  swaps(old: Old, new: New) if exchange_delivered_order_items(item_ids: Old, new_item_ids: New).
  listed(items: Items) if swaps(old: Items).
  listed(items: Items) if return_delivered_order_items(item_ids: Items).

  short(item: I) if listed(items: Items), this_order(is: R), I in Items,
    count(for J in Items, J == I) > count(for Held in R.items, Held.item_id == I).
  fits(place: K) if swaps(old: Old, new: New), K: I in Old, N = New[K], N != I, this_order(is: R), Held in R.items,
    Held.item_id == I, Id = Held.product_id, product(id: Id, details: P), N != null, P.variants[N].available == true.
  may_get_refund() if return_delivered_order_items(payment_method_id: M), starts_with(M, "gift_card").
  may_get_refund() if return_delivered_order_items(payment_method_id: M), this_order(is: R),
    R.payment_history[0].payment_method_id == M.

actions:
  find_user_id_by_email:
    <<: &lookup { source: shop, effect: read, returns: 'customer(id: result.text).' }
    tool: shop.find_user_id_by_email@1
    choose: { email: &text { type: string } }
    required: [email]
  find_user_id_by_name_zip:
    <<: *lookup
    tool: shop.find_user_id_by_name_zip@1
    choose: { first_name: *text, last_name: *text, zip: *text }
    required: [first_name, last_name, zip]
  get_user_details:
    <<: &own_profile { source: shop, when: 'customer(id: U)', args: { user_id: U }, returns: 'profile(details: result).' }
    tool: shop.get_user_details@1
    effect: read
  get_order_details:
    tool: shop.get_order_details@1
    source: shop
    effect: read
    when: 'customer(id: U)'
    choose: { order_id: *text }
    required: [order_id]
    returns: 'order(id: args.order_id, details: result) if result.user_id == U.'
  get_product_details:
    tool: shop.get_product_details@1
    source: shop
    effect: read
    choose: { product_id: *text }
    required: [product_id]
    returns: 'product(id: args.product_id, details: result).'
  list_all_product_types: { tool: shop.list_all_product_types@1, source: shop, effect: read, show_result: true }
  calculate: { tool: shop.calculate@1, source: shop, effect: read, choose: { expression: *text }, show_result: true }
  transfer_to_human_agents: { tool: shop.transfer_to_human_agents@1, source: shop, effect: write, choose: { summary: *text } }
  modify_user_address:
    <<: *own_profile
    tool: shop.modify_user_address@1
    effect: write
    choose: &address { address1: *text, address2: *text, city: *text, state: *text, country: *text, zip: *text }
    required: [address1, city, state, country, zip]
  cancel_pending_order:
    <<: &change { source: shop, effect: write, returns: 'order(id: args.order_id, details: result).' }
    tool: shop.cancel_pending_order@1
    choose: { order_id: *text, reason: *text }
    required: [order_id, reason]
  modify_pending_order_address:
    <<: *change
    tool: shop.modify_pending_order_address@1
    choose: { order_id: *text, <<: *address }
    required: [order_id, address1, city, state, country, zip]
  modify_pending_order_items:
    <<: *change
    tool: shop.modify_pending_order_items@1
    choose: &swap { order_id: *text, item_ids: &ids { type: array, items: *text }, new_item_ids: *ids, payment_method_id: *text }
    required: &all [order_id, item_ids, new_item_ids, payment_method_id]
  modify_pending_order_payment:
    <<: *change
    tool: shop.modify_pending_order_payment@1
    choose: { order_id: *text, payment_method_id: *text }
    required: [order_id, payment_method_id]
  return_delivered_order_items:
    <<: *change
    tool: shop.return_delivered_order_items@1
    choose: { order_id: *text, item_ids: *ids, payment_method_id: *text }
    required: [order_id, item_ids, payment_method_id]
  exchange_delivered_order_items:
    <<: *change
    tool: shop.exchange_delivered_order_items@1
    choose: *swap
    required: *all

constitution:
  - id: own-account
    text: Only an order of the identified customer.
    action: &changes [cancel_pending_order, modify_pending_order_address, modify_pending_order_items,
      modify_pending_order_payment, return_delivered_order_items, exchange_delivered_order_items]
    require: 'customer(id: U), this_order(is: R), R.user_id == U'
  - id: status
    text: Only a pending order is cancelled or modified, and only a delivered one is returned or exchanged.
    action: *changes
    require: 'about(status: S), this_order(is: R), R.status == S'
  - id: reason
    text: A cancellation is for "no longer needed" or "ordered by mistake".
    action: cancel_pending_order
    require: 'cancel_pending_order(reason: Why), Why in ["no longer needed", "ordered by mistake"]'
  - id: items
    text: The order holds each listed item, as often as it is listed.
    action: [modify_pending_order_items, return_delivered_order_items, exchange_delivered_order_items]
    require: this_order(), not short()
  - id: variant
    text: Each item becomes one other variant of its product, which you have seen to be available.
    action: [modify_pending_order_items, exchange_delivered_order_items]
    require: 'swaps(old: Old, new: New), len(New) == len(Old), count(for fits(place: K)) == len(Old)'
  - id: refund-method
    text: A return is refunded to the order's first payment method, or to a gift card.
    action: return_delivered_order_items
    require: may_get_refund()

cases:
  chat:
    goal: Identify the customer, and help them. Finish only when they need nothing more.
    opens: chat
    outcomes: { served: 'customer(id: Customer)' }
