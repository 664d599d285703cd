"""`backtest`. On transcripts it needs no server."""

import re
import sys
from collections import Counter, defaultdict
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TextIO

import typer

from engine.protocol import exact
from engine.protocol.errors import InvalidDocument, InvalidRequest
from rulith.cli import connecting, documents
from rulith.cli.board import Facts, Now
from rulith.cli.files import print_problems, say
from rulith.cli.starting import read_input

if TYPE_CHECKING:
    from engine.analysis.transcripts import ServerBacktest
    from engine.board.backtest import Backtest, Judged

EXAMPLES = 3  # Of each clause, in the summary.
MOST_CHANGES = 10  # Likewise, of the stored calls that would be treated differently.


def backtest(
    document: Annotated[Path, typer.Argument(help="A tool server or a Capability. On stored Runs, also an Agent.")],
    transcripts: Annotated[
        Path | None, typer.Option(help="JSON lines of {id, messages}, in OpenAI chat format.")
    ] = None,
    days: Annotated[int, typer.Option(help="Without --transcripts: how far back the server's Runs are tried.")] = 30,
    facts: Facts = None,
    context: Annotated[str, typer.Option(metavar="JSON", help="For a tool server: what Rulith-Context would be.")] = "",
    now: Now = "",
    failure: Annotated[str, typer.Option(metavar="REGEX", help="How the result of a failed call starts.")] = "",
    details: Annotated[bool, typer.Option("--details", help="Print every call, with its proofs.")] = False,
    as_json: documents.AsJson = False,
) -> None:
    """Say what the clauses would have said to each call, in the server's Runs or in recorded conversations."""
    if transcripts is None:
        if facts or context or now or failure:
            raise InvalidRequest(
                "--facts, --context, --now and --failure go with --transcripts. Stored Runs have their own."
            )
        _on_stored_runs(document, days, details, as_json)
        return
    from rulith.cli import board_files

    replayer = _replayer(document, facts, context, now, failure)
    decisions, places = Counter[str](), defaultdict[tuple[str, str, bool], list[str]](list)
    for run, transcript in board_files.transcripts(transcripts):
        for judged in replayer.replay(transcript):
            if as_json or details:
                (_print_row if as_json else _print_reasons)(run, judged)
            if judged.lacks:
                replayer.skipped[f"{judged.call.action} without the auto read {' and '.join(judged.lacks)}"] += 1
                continue
            decisions[judged.decision] += 1
            for each in [*judged.verdict.clauses, *judged.verdict.observed]:
                places[each.clause, each.text, each in judged.verdict.observed].append(f"{run} call {judged.position}")
    _summarise(decisions, places, replayer.skipped, sys.stderr if as_json else None)
    if places and not (as_json or details):
        say("--details prints every call, with its proofs.")


def _replayer(document: Path, facts: Path | None, context: str, now: str, failure: str) -> "Backtest | ServerBacktest":
    from engine.analysis.transcripts import ServerBacktest
    from engine.board.backtest import FAILURE, Backtest
    from rulith.cli import board_files

    try:
        re.compile(failure)
    except (re.error, OverflowError) as error:
        raise InvalidRequest(f"--failure is not a regular expression: {error}.") from None
    rules = board_files.tool_server(document)
    if (context and not rules) or (facts and rules):
        raise InvalidRequest("--facts is for a Capability, and --context for a tool server.")
    if rules is None:
        return Backtest(board_files.board_from(document, facts, now), failure or FAILURE)
    if rules.server.limits or any(tool.once_per is not None for tool in rules.server.tools.values()):
        say("Its limits and once_per are not tried, since transcripts have no times.", sys.stderr)
    return ServerBacktest(rules, board_files.moment(now), failure or FAILURE, read_input(context or "{}", "--context"))


def _summarise(
    decisions: Counter[str], places: dict[tuple[str, str, bool], list[str]], skipped: Counter[str], file: TextIO | None
) -> None:
    def listed(counts: Counter[str]) -> str:
        return ", ".join(f"{name} {count}" for name, count in counts.most_common()) or "none"

    say(f"{decisions.total()} calls judged: {listed(decisions)}.", file)
    for (clause, text, observes), where in sorted(places.items(), key=lambda each: -len(each[1])):
        more = f", and {len(where) - EXAMPLES} more" if len(where) > EXAMPLES else ""
        say(f"{clause}{' (only observes)' if observes else ''} objects to {len(where)}: {text}", file)
        say(f"  {', '.join(where[:EXAMPLES])}{more}", file)
    if not (decisions or skipped):
        say("No write was found. Calls must be an assistant message's `tool_calls`, as in OpenAI's chat format.", file)
    if skipped:
        say(f"Not judged: {listed(skipped)}.", file)


def _on_stored_runs(path: Path, days: int, details: bool, as_json: bool) -> None:
    asked = {"source": documents.source_of(path), "days": days}
    try:
        report = connecting.client().request("POST", "/backtests", asked, timeout=300)
    except InvalidDocument as refusal:
        print_problems(path, refusal.details["issues"])
        raise typer.Exit(1) from None
    if as_json:
        print(exact.readable(report, 2))
        return
    shown = report["changed"] if details else report["changed"][:MOST_CHANGES]
    for each in shown:
        call = f"{each['action']} {exact.readable(each['arguments']) if each['arguments'] else ''}".strip()
        because = f" ({', '.join(each['because'])})" if each["because"] else ""
        say(f"{each['processInstanceId']}: {call}: {each['was']}, now {each['would']}{because}")
    if len(shown) < len(report["changed"]):
        say("--details prints more of them.")
    for finding in report["findings"]:
        say(finding)


def _print_row(run: str, judged: "Judged") -> None:
    verdict = judged.verdict
    row = {
        "run": run,
        "call": judged.position,
        "action": judged.call.action,
        "arguments": judged.call.arguments,
        "applied": judged.applied,
        "eligible": judged.eligible,
        "verdict": judged.decision,
        "clauses": [each.clause for each in verdict.clauses],
        "observed": [each.clause for each in verdict.observed],
        "reasons": [asdict(each) for each in verdict.clauses],
        "missing": [each.text for each in verdict.missing],
        "faults": verdict.faults,
    }
    print(exact.dumps(row))


def _print_reasons(run: str, judged: "Judged") -> None:
    from engine.board.proofs import lines

    notes = [
        {True: "", False: "it failed", None: "no result"}[judged.applied],
        "" if judged.eligible else "not eligible",
        f"a Case would first have made the auto read {' and '.join(judged.lacks)}" if judged.lacks else "",
    ]
    aside = f" ({'; '.join(filter(None, notes))})" if any(notes) else ""
    say(f"{run}, call {judged.position}: {judged.call.action}: {judged.decision}{aside}")
    for ruling in [*judged.verdict.clauses, *judged.verdict.observed]:
        observes = " (only observes)" if ruling in judged.verdict.observed else ""
        for line in [f"{ruling.clause}{observes}: {ruling.text}", *lines(ruling.proof)]:
            say(f"  {line}")
    for each in judged.verdict.missing if judged.verdict.decision == "evidence_missing" else []:
        say(f"  Missing: {each.text}.")
