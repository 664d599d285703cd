"""What a long Case keeps, against its payload: the conversation, once, and what its Tool returned."""

import pytest
from django.apps import apps
from django.db import connection

from engine.protocol import exact
from engine.runs.models import Run
from tests.support import vendors
from tests.support.cases import Example

TURNS = 100
CAPABILITY = f"""
format: rulith.capability/v1
name: metering
version: 1
sources:
  meters: {{ type: db, access: read }}
facts:
  period: {{ from: input, key: [], fields: {{ meter: text }} }}
  reading: {{ from: meters, key: [month, day], per: [month], fields: {{ month: text, day: number, kwh: number }} }}
actions:
  read_meter:
    tool: meters.readings@1
    source: meters
    effect: read
    when: 'period(meter: M)'
    args: {{ meter: M }}
    choose: {{ month: {{ type: string }} }}
    returns: 'reading(month: args.month, day: R.day, kwh: number(R.kwh)) if R in result.rows.'
cases:
  audit:
    goal: Read every month.
    opens: period
    outcomes: {{ read: 'reading(month: "{TURNS}", day: 1)' }}
"""


def one_month_a_turn(asked):
    return vendors.call(("read_meter", {"month": str(asked.turn)}) if asked.turn <= TURNS else ("board_finish", {}))


def stored_bytes(run_id):
    """Of all its rows, with their headers and without indexes."""
    owned = [model for model in apps.get_models() if any(field.name == "run" for field in model._meta.concrete_fields)]
    sizes = [
        f"SELECT pg_column_size(r.*) FROM {model._meta.db_table} r WHERE {'id' if model is Run else 'run_id'} = %(id)s"
        for model in [Run, *owned]
    ]
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT sum(size) FROM ({' UNION ALL '.join(sizes)}) sizes (size)", {"id": run_id})
        return cursor.fetchone()[0]


@pytest.mark.slow
@pytest.mark.parametrize("rows", [1, 30, 300])
def test_a_case_of_a_hundred_turns(world, report, rows):
    meters = Example(world, "metering", ("max_turns: 12, budget_usd: 0.50", "max_turns: 120"), script=one_month_a_turn)
    (meters.folder / "metering.capability.yaml").write_text(CAPABILITY.replace("version: 1", "version: 2"))
    meters.edit("metering@1", "metering@2")
    meters.deploy()
    meters.type = "audit"
    readings = [(month, day, f"{day * month * 7919 % 10007 / 100}") for month in range(1, 101) for day in range(rows)]
    values = ", ".join(f"('M-1', '{month}', {day + 1}, '{kwh}')" for month, day, kwh in readings)
    meters.sql(f"INSERT INTO readings VALUES {values}")
    case = meters.open({"meter": "M-1"})

    meters.work()

    returned = sum(len(exact.dumps({"day": day + 1, "kwh": kwh})) for _, day, kwh in readings)
    payload, stored = len(meters.model.asked[-1].raw) + returned, stored_bytes(case.id)
    report(f"{payload:,} bytes of payload, {stored:,} stored: {stored / payload:.2f}")
    assert (case.outcome, len(meters.model.asked)) == ("read", TURNS + 1)
    assert stored < payload * 1.05 + TURNS * 6500
