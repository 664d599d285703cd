format: rulith.capability/v1
name: dosing
version: 1
description: Move a dispenser's nozzle over a well, and fill it.

sources:
  dispenser: { type: device, access: write }

facts:
  sample: { from: input, key: [], fields: { well: text, ml: number } }
  nozzle: { from: dispenser, key: [], fields: { well: text } }
  level: { from: dispenser, key: [well], fields: { well: text, ml: number } }

actions:
  move:
    tool: dispenser.move@1
    source: dispenser
    effect: write
    when: 'sample(well: W)'
    args: { well: W }
    returns: 'nozzle(well: result.nozzle).'
  dose:
    tool: dispenser.dose@1
    source: dispenser
    effect: write
    when: 'sample(well: W, ml: V), nozzle(well: W)'
    args: { ml: V }
    returns: 'level(well: result.nozzle, ml: result.ml).'

constitution:
  - { id: well-size, text: A well holds 5 ml., action: dose, require: 'dose(ml: V), V > 0, V <= 5' }

cases:
  fill:
    goal: Fill the well.
    opens: sample
    outcomes:
      filled: 'sample(well: Well, ml: Volume), level(well: Well, ml: Volume)'
