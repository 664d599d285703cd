format: rulith.capability/v1
name: metering
version: 1
description: Work out a meter's charge, store it, and believe it only once it has been read back.

sources:
  meters: { type: db, access: write }

facts:
  period: { from: input, key: [], fields: { meter: text, month: text } }
  reading:
    from: meters
    key: [meter, month, day]
    per: [meter, month]
    fields: { meter: text, month: text, day: number, kwh: number }
  statement: { from: meters, key: [meter, month], fields: { meter: text, month: text, amount: number } }

rules: |
  used(kwh: K) if period(meter: M, month: P), K = sum(X for reading(meter: M, month: P, kwh: X)).
  # The first 100 kWh are cheaper. Tax is 7%, and only the total is rounded.
  charge(amount: round((min(K, 100) * 0.2134 + max(K - 100, 0) * 0.3071) * 1.07, 2)) if used(kwh: K).

actions:
  read_meter:
    tool: meters.readings@1
    source: meters
    effect: read
    when: &period 'period(meter: M, month: P)'
    args: &meter { meter: M, month: P }
    returns: 'reading(meter: M, month: P, day: R.day, kwh: number(R.kwh)) if R in result.rows.'
  read_statement:
    tool: meters.statement@1
    source: meters
    effect: read
    auto: true
    when: *period
    args: *meter
    returns: 'statement(meter: M, month: P, amount: number(R.amount)) if R in result.rows.'
  write_statement:
    tool: meters.bill@1
    source: meters
    effect: write
    when: 'period(meter: M, month: P), charge(amount: A), not statement(meter: M, month: P)'
    args: { meter: M, month: P, amount: A }
    once_per: [M, P]
    outdates: 'statement(meter: M, month: P)'

cases:
  bill_month:
    goal: Store the month's charge for the meter.
    opens: period
    outcomes:
      billed: 'period(meter: Meter, month: Month), charge(amount: Amount), statement(meter: Meter, month: Month, amount: Amount)'
