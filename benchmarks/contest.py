"""Several engines on the same work and the same PostgreSQL, one process each, in interleaved rounds."""

import argparse
import json
import os
import subprocess
import sys
from collections.abc import Callable
from statistics import median
from typing import NamedTuple

from benchmarks import installation

Results = dict[str, list[dict[str, float]]]


def options(description: str | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--peers", default=".venv/peers/bin/python", help="the Python that has the peers")
    parser.add_argument("--json", action="store_true", help="print only the ratios")
    return parser.parse_args()


class Contestant(NamedTuple):
    module: str
    one_core: bool = False  # Kept there by taskset.
    arguments: tuple[str, ...] = ()


def run(contestants: dict[str, Contestant], given: argparse.Namespace) -> Results:
    with installation.server() as url:
        return rounds_of(contestants, given, lambda name: installation.new_database(url))


def rounds_of(contestants: dict[str, Contestant], given: argparse.Namespace, database: Callable[[str], str]) -> Results:
    rounds: Results = {name: [] for name in contestants}
    for _ in range(given.rounds):
        for name, each in contestants.items():
            python = given.peers if ".peers." in each.module else sys.executable
            pinned = ["taskset", "--cpu-list", "0"] if each.one_core else []
            command = [*pinned, python, "-m", each.module, database(name), *each.arguments]
            rounds[name].append(json.loads(subprocess.check_output(command, timeout=600).splitlines()[-1]))
    return rounds


def report(rounds: Results, unit: str, pairs: dict[str, tuple[str, str]], given: argparse.Namespace) -> None:
    """Each of `pairs` names a ratio: the first contestant's speed against the second's, round by round."""
    ratios = {
        name: [ours["per_s"] / theirs["per_s"] for ours, theirs in zip(rounds[first], rounds[second], strict=True)]
        for name, (first, second) in pairs.items()
    }
    if given.json:
        print(json.dumps({"ratios": {name: round(median(each), 3) for name, each in ratios.items()}}))
        return
    print(f"Medians of {given.rounds} rounds on {os.cpu_count()} cores. CPU is without PostgreSQL's.")
    print(f"{'':24} {f'{unit}s/s':>8} {f'CPU ms/{unit}':>12}")
    for name, results in rounds.items():
        speed, cpu = (median(result[figure] for result in results) for figure in ("per_s", "cpu_ms"))
        print(f"{name:24} {speed:8.0f} {cpu:12.2f}")
    for name, each in ratios.items():
        print(f"{name}: {median(each):.2f} ({min(each):.2f} to {max(each):.2f}), {' against '.join(pairs[name])}")
