"""Durable steps beside DBOS and LangGraph: one PostgreSQL, one process each, in interleaved rounds."""

import argparse
import json
import os
import subprocess
import sys
from statistics import median

from benchmarks import installation, workload


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--peers", default=".venv/peers/bin/python", help="the Python that has the peers")
    arguments = parser.parse_args()
    contestants = {
        "Rulith": [sys.executable, "-m", "benchmarks.rulith_steps"],
        "DBOS direct": [arguments.peers, "-m", "benchmarks.peers.dbos_steps"],
        "LangGraph": [arguments.peers, "-m", "benchmarks.peers.langgraph_steps"],
    }
    rounds: dict[str, list[dict[str, float]]] = {name: [] for name in contestants}
    with installation.server() as url:
        for _ in range(arguments.rounds):
            for name, command in contestants.items():
                output = subprocess.check_output([*command, installation.new_database(url)], timeout=600)
                rounds[name].append(json.loads(output.splitlines()[-1]))
    print(f"{workload.WORKFLOWS} x {workload.STEPS} steps, {workload.CONCURRENCY} at a time, {os.cpu_count()} cores.")
    print(f"Medians of {arguments.rounds} rounds. CPU is the application's, without PostgreSQL's.\n")
    print(f"{'':12} {'steps/s':>8} {'CPU ms/step':>12}  Rulith's speed against it (range)")
    for name, results in rounds.items():
        ratios = [
            ours["steps_per_s"] / theirs["steps_per_s"] for ours, theirs in zip(rounds["Rulith"], results, strict=True)
        ]
        speed, cpu = (median(result[figure] for result in results) for figure in ("steps_per_s", "cpu_ms"))
        against = "" if name == "Rulith" else f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
        print(f"{name:12} {speed:8.0f} {cpu:12.2f}  {against}")


if __name__ == "__main__":
    main()
