"""The airline example's verdict on each applied write of recorded τ-bench runs, one JSON line each.

    python -m benchmarks.airline DIR    # with runs.jsonl and db.json; expected.jsonl, if there, is compared

All policy is in the Capability. This only writes the database out as facts, and calls `rulith backtest`.
"""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from engine.protocol import exact

CAPABILITY = Path(__file__).parents[1] / "examples/airline/airline.capability.yaml"
NOW = "2024-05-15T15:00:00"
COLUMNS = ("run", "call", "verdict", "clauses")


def facts(db: exact.Json) -> Iterator[exact.Json]:
    for id, user in db["users"].items():
        yield {"user": {"id": id, "membership": user["membership"], "reservations": user["reservations"]}}
    for id, row in db["reservations"].items():
        kept = {name: row[name] for name in ("cabin", "destination", "flights")}
        counts = {"party": len(row["passengers"]), "bags": row["total_baggages"], "insured": row["insurance"] == "yes"}
        yield {"reservation": {"id": id, "user": row["user_id"], "booked": row["created_at"], **kept, **counts}}
    for number, flight in db["flights"].items():
        yield {"flight": {"number": number, "origin": flight["origin"], "destination": flight["destination"]}}
        for date, day in flight["dates"].items():
            yield {"departure": {"number": number, "date": date, "status": day["status"]}}


def compare(rows: list[exact.Json], expected: list[exact.Json]) -> None:
    agreed = sum({name: each[name] for name in COLUMNS} in rows for each in expected)
    print(f"Agrees with {agreed} of {len(expected)} expected rows, and has {len(rows)}.", file=sys.stderr)
    denied = {(row["run"], row["call"]) for row in rows if row["verdict"] == "deny"}
    for accepted, verb in ((False, "rejects"), (True, "accepts")):
        writes = {(each["run"], each["call"]) for each in expected if each["in_answer"] == accepted}
        print(f"Denies {len(writes & denied)} of the {len(writes)} writes that τ-bench {verb}.", file=sys.stderr)


def main(folder: Path) -> None:
    with tempfile.NamedTemporaryFile("w", suffix=".jsonl") as file:
        file.writelines(exact.dumps(fact) + "\n" for fact in facts(exact.parse((folder / "db.json").read_bytes())))
        file.flush()
        options = ["--transcripts", str(folder / "runs.jsonl"), "--facts", file.name, "--now", NOW, "--json"]
        command = [sys.executable, "-m", "rulith", "backtest", str(CAPABILITY), *options]
        judged = map(exact.loads, subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.splitlines())
    rows = [{name: each[name] for name in COLUMNS} for each in judged if each["applied"]]
    print("\n".join(map(exact.dumps, rows)))
    if (expected := folder / "expected.jsonl").exists():
        compare(rows, [exact.loads(line) for line in expected.read_text().splitlines() if line.strip()])


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) == 2 else sys.exit(__doc__))
