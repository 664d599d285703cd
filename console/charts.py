"""Bars for the chart templates, as percentages, so that they need neither a script nor an inline style."""

from collections.abc import Callable, Iterable, Mapping
from datetime import date
from decimal import Decimal
from typing import Any

from engine.protocol.exact import Json

Number = int | float | Decimal
MOST_RANKED = 8


def by_day(days: list[date], series: Mapping[str, Mapping[date, Number]], say: Callable[[Any], str] = str) -> Json:
    """One stack of columns for each day."""
    top = max(sum(float(values.get(day, 0)) for values in series.values()) for day in days)
    step, columns = 100 / len(days), []
    for at, day in enumerate(days):
        base = 100.0
        for name, values in series.items():
            if value := values.get(day):
                base -= (height := float(value) / top * 100)
                place = {"x": at * step + step * 0.14, "y": base, "width": step * 0.72, "height": height}
                columns.append(
                    {side: f"{size:.2f}%" for side, size in place.items()}
                    | {"name": name, "title": f"{day:%b %d}: {say(value)} {name}"}
                )
    return {"columns": columns, "top": say(top), "first": days[0], "last": days[-1]}


def ranked(rows: Iterable[tuple[str, Decimal]]) -> list[tuple[str, Decimal, str]]:
    """The largest, and the rest as one."""
    ordered = sorted(rows, key=lambda row: -row[1])
    if len(ordered) > MOST_RANKED:
        ordered[MOST_RANKED - 1 :] = [
            ("All others", sum((value for _, value in ordered[MOST_RANKED - 1 :]), Decimal(0)))
        ]
    top = max((value for _, value in ordered), default=0) or 1
    return [(name, value, f"{value / top * 100:.1f}%") for name, value in ordered]
