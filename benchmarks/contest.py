"""Several engines on the same work and the same PostgreSQL, one process each, in interleaved rounds."""

import argparse
import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from statistics import median

from benchmarks import installation

Results = dict[str, list[dict[str, float]]]


def options(description: str | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--peers", default=".venv/peers/bin/python", help="the Python that has the peers")
    parser.add_argument("--one-core", action="store_true", help="keep every contestant on one core, with taskset")
    return parser.parse_args()


def run(modules: dict[str, str], given: argparse.Namespace, *more: str) -> Results:
    with installation.server() as url:
        return rounds_of(modules, given, lambda name: installation.new_database(url), *more)


def rounds_of(
    modules: dict[str, str], given: argparse.Namespace, database: Callable[[str], str], *more: str
) -> Results:
    rounds: Results = {name: [] for name in modules}
    for _ in range(given.rounds):
        for name, module in modules.items():
            python = given.peers if ".peers." in module else sys.executable
            pinned = ["taskset", "--cpu-list", "0"] if given.one_core else []
            output = subprocess.check_output([*pinned, python, "-m", module, database(name), *more], timeout=600)
            rounds[name].append(json.loads(output.splitlines()[-1]))
    return rounds


def lines(rounds: Results, unit: str) -> Iterator[str]:
    """The first contestant is the one that the others are compared with."""
    first = next(iter(rounds))
    yield f"Medians of {len(rounds[first])} rounds on {os.cpu_count()} cores. CPU is without PostgreSQL's."
    yield f"{'':12} {f'{unit}s/s':>8} {f'CPU ms/{unit}':>12}  {first}'s speed against it (range)"
    for name, results in rounds.items():
        ratios = [ours["per_s"] / theirs["per_s"] for ours, theirs in zip(rounds[first], results, strict=True)]
        speed, cpu = (median(result[figure] for result in results) for figure in ("per_s", "cpu_ms"))
        against = "" if name == first else f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
        yield f"{name:12} {speed:8.0f} {cpu:12.2f}  {against}"
