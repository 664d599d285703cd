format: rulith.capability/v1
name: refunds
version: 1
description: Pay back what arrived broken.

sources:
  shop: { type: db, access: read }
  payments: { type: http, access: write }

facts:
  complaint: { from: input, key: [], fields: { order: text, message: text } }
  order: { from: shop, key: [id], fields: { id: text, delivered: time } }
  item:
    from: shop
    key: [order, name]
    per: [order]
    fields: { order: text, name: text, price: number, qty: number }
  payout: { from: payments, key: [id], per: [order], fields: { id: text, order: text, amount: number } }
  broken:
    from: agent
    key: [item]
    description: How many of an item the customer says are broken.
    fields: { item: text, qty: number }

rules: |
  repaid(order: O, amount: A) if complaint(order: O), A = sum(X for payout(order: O, amount: X)).
  loss(order: O, amount: A) if
      complaint(order: O),
      A = sum(Price * min(Said, Bought) for item(order: O, name: N, price: Price, qty: Bought), broken(item: N, qty: Said)).
  due(order: O, amount: Loss - Repaid, after: Repaid) if
      loss(order: O, amount: Loss), repaid(order: O, amount: Repaid), Loss > Repaid.

actions:
  read_order:
    tool: shop.order@1
    source: shop
    effect: read
    description: Look up the order and its items.
    when: 'complaint(order: O)'
    args: { order: O }
    returns: |
      order(id: O, delivered: R.delivered) if R in result.rows.
      item(order: O, name: R.name, price: number(R.price), qty: R.qty) if R in result.rows.
  read_payouts:
    tool: payments.payouts@1
    source: payments
    effect: read
    auto: true
    when: 'complaint(order: O)'
    args: { order: O }
    returns: 'payout(id: R.id, order: O, amount: R.amount) if R in result.items.'
  refund:
    tool: payments.refund@1
    source: payments
    effect: write
    description: Pay the customer what is due.
    title: Refund {amount} EUR for order {order}
    idempotency: key
    when: 'due(order: O, amount: A, after: Repaid)'
    args: { order: O, amount: A }
    choose: { note: { type: string, maxLength: 200 } }
    trusts: [broken]
    once_per: [O, Repaid]
    match: folded
    outdates: 'payout(order: O)'

constitution:
  - id: in-time
    text: Damage is refunded for 60 days after delivery.
    action: refund
    require: 'refund(order: O), order(id: O, delivered: D), now - D <= days(60)'
  - id: large-refund
    text: Finance approves once an order's refunds come to more than 100.
    action: refund
    require: 'refund(order: O, amount: A), repaid(order: O, amount: Before), Before + A <= 100'
    else: { review: [finance] }

cases:
  refund_request:
    goal: Find out what the customer says is broken, and refund it.
    opens: complaint
    trusts: [broken]
    outcomes:
      refunded: 'loss(order: Order, amount: Loss), repaid(order: Order, amount: Total), Loss > 0, Total >= Loss'
      declined: 'refused(action: "refund", reason: Reason)'
