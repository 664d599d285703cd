format: rulith.capability/v1
name: payables
version: 1
description: Match an invoice with its order and the goods received, and pay it once.

sources:
  erp: { type: db, access: read }
  bank: { type: http, access: write }

facts:
  payable: { from: input, fields: { invoice: text }, key: [] }
  invoice:
    from: erp
    key: [id]
    fields: { id: text, supplier: text, number: text, order: text, currency: text, total: number }
  billed:
    from: erp
    key: [invoice, line]
    per: [order]
    description: The lines of every invoice for the order.
    fields: { order: text, invoice: text, line: number, item: text, qty: number, price: number }
  ordered:
    from: erp
    key: [order, item]
    per: [order]
    fields: { order: text, supplier: text, currency: text, item: text, price: number }
  received: { from: erp, key: [id], per: [order], fields: { id: number, order: text, item: text, qty: number } }
  supplier:
    from: erp
    key: [id]
    fields: { id: text, account: text, verified_account: text?, changed_by: text? }
  payment:
    from: bank
    key: [id]
    per: [supplier]
    fields: { id: text, supplier: text, invoice: text, number: text, amount: number }
  account_check:
    from: { person: [treasury] }
    key: [supplier, account]
    description: Call the supplier on a number that you already had. Is this their account?
    fields: { supplier: text, account: text, genuine: boolean }

rules: |
  # Suppliers resend "INV-0042" as "inv 0042".
  bill(id: I, supplier: S, order: O, currency: C, total: T, number: upper(replace(replace(N, " ", ""), "-", ""))) if
      payable(invoice: I), invoice(id: I, supplier: S, number: N, order: O, currency: C, total: T).
  paid(invoice: P) if bill(supplier: S), payment(supplier: S, invoice: P).

  unusual(currency: C, places: 0) if C in ["JPY", "KRW", "ISK"].
  unusual(currency: C, places: 3) if C in ["KWD", "BHD"].
  places(places: P) if bill(currency: C), unusual(currency: C, places: P).
  places(places: 2) if bill(currency: C), not unusual(currency: C).
  lines_total(amount: A) if
      bill(id: I, order: O), places(places: Places),
      A = sum(round(Q * P, Places) for billed(order: O, invoice: I, qty: Q, price: P)).

  as_ordered(item: Item, price: P) if
      bill(order: O, supplier: S, currency: C), ordered(order: O, supplier: S, currency: C, item: Item, price: P).
  not_ordered(item: Item) if bill(id: I, order: O), billed(order: O, invoice: I, item: Item), not as_ordered(item: Item).
  overpriced(item: Item) if
      bill(id: I, order: O), billed(order: O, invoice: I, item: Item, price: Asked),
      as_ordered(item: Item, price: Agreed), Asked > Agreed * 1.02.

  # Goods that an earlier invoice was paid for cannot cover this one too.
  counts(invoice: I) if bill(id: I).
  counts(invoice: I) if paid(invoice: I).
  short(item: Item) if
      bill(id: I, order: O), billed(order: O, invoice: I, item: Item),
      sum(Q for billed(order: O, invoice: Any, item: Item, qty: Q), counts(invoice: Any))
          > sum(Q for received(order: O, item: Item, qty: Q)).

  account_safe() if bill(supplier: S), supplier(id: S, account: A, verified_account: A).
  account_safe() if
      bill(supplier: S), supplier(id: S, account: A, changed_by: Editor),
      account_check(supplier: S, account: A, genuine: true, by: Checker), lower(Checker) != lower(default(Editor, "")).

actions:
  load_invoice:
    tool: erp.invoice@1
    source: erp
    effect: read
    auto: true
    when: 'payable(invoice: I)'
    args: { invoice: I }
    returns: |
      invoice(id: I, supplier: R.supplier, number: R.number, order: R.order_id, currency: R.currency, total: number(R.total))
          if R in result.rows.
  load_billed:
    tool: erp.billed@1
    source: erp
    effect: read
    auto: true
    when: 'bill(order: O)'
    args: { order: O }
    returns: |
      billed(order: O, invoice: R.invoice, line: R.line, item: R.item, qty: R.qty, price: number(R.price)) if R in result.rows.
  load_order:
    tool: erp.order@1
    source: erp
    effect: read
    auto: true
    when: 'bill(order: O)'
    args: { order: O }
    returns: |
      ordered(order: O, supplier: R.supplier, currency: R.currency, item: R.item, price: number(R.price)) if R in result.rows.
  load_received:
    tool: erp.received@1
    source: erp
    effect: read
    auto: true
    when: 'bill(order: O)'
    args: { order: O }
    returns: 'received(id: R.id, order: O, item: R.item, qty: R.qty) if R in result.rows.'
  load_supplier:
    tool: erp.supplier@1
    source: erp
    effect: read
    auto: true
    when: 'bill(supplier: S)'
    args: { supplier: S }
    returns: |
      supplier(id: S, account: R.account, verified_account: R.verified_account, changed_by: R.changed_by) if R in result.rows.
  load_payments:
    tool: bank.payments@1
    source: bank
    effect: read
    auto: true
    when: 'bill(supplier: S)'
    args: { supplier: S }
    returns: 'payment(id: R.id, supplier: S, invoice: R.invoice, number: R.number, amount: R.amount) if R in result.items.'
  pay:
    tool: bank.pay@1
    source: bank
    effect: write
    description: Pay the invoice into the supplier's account.
    idempotency: key
    when: 'bill(id: I, supplier: S, number: N, currency: C, total: T), supplier(id: S, account: A), not paid(invoice: I)'
    args: { invoice: I, supplier: S, number: N, account: A, currency: C, amount: T }
    once_per: [S, N]
    outdates: 'payment(supplier: S)'

constitution:
  - id: adds-up
    text: The total is the sum of the lines, each rounded as its currency is.
    action: pay
    require: 'pay(amount: A), A > 0, lines_total(amount: A)'
  - id: ordered
    text: Every item was ordered from this supplier, in this currency.
    action: pay
    require: not not_ordered()
  - id: price-tolerance
    text: Purchasing approves a price that is more than 2% above the order's.
    action: pay
    require: not overpriced()
    else: { review: [purchasing] }
  - id: goods-received
    text: We pay only for goods that have arrived.
    action: pay
    require: not short()
  - id: no-duplicate
    text: A supplier's invoice number is paid once.
    action: pay
    require: 'pay(supplier: S, number: N), not payment(supplier: S, number: N)'
  - id: bank-details
    text: A changed account is confirmed by someone other than who changed it.
    action: pay
    require: account_safe()

cases:
  pay_invoice:
    goal: Pay the invoice if it matches its order and the goods received.
    opens: payable
    outcomes:
      paid: 'bill(id: Invoice, supplier: Supplier), payment(supplier: Supplier, invoice: Invoice, id: Payment, amount: Amount)'
      held: 'refused(action: "pay", reason: Reason)'
