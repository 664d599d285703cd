"""`rulith test`."""

import sys
import time
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from xml.etree import ElementTree

import typer

from engine.protocol import exact
from engine.protocol.errors import InvalidRequest
from rulith.cli import documents
from rulith.cli.files import opened, print_problems, say, visible
from rulith.document_files import is_test, under

if TYPE_CHECKING:
    from engine.definitions.documents import Document
    from engine.protocol.documents.testcases import TestCase


@dataclass
class Report:
    file: Path
    test_case: "TestCase"
    uses: list["Document"]
    passed: int = 0
    failures: list[str] = field(default_factory=list)  # Of the last run that failed.
    cost_usd: Decimal = Decimal(0)
    seconds: float = 0


def _files(paths: list[Path]) -> list[Path]:
    found = []
    for path in paths:
        shown = under(path, is_test)
        if path.is_dir() and not shown:
            raise InvalidRequest(f"{path}: this folder has no file whose name ends in .test.yaml.")
        found += shown or [path]
    return found


def _read(file: Path) -> Report:
    from engine.protocol.documents import yaml_text
    from engine.protocol.documents.checking import Checker, Surroundings
    from engine.protocol.documents.problems import Unreadable
    from engine.protocol.documents.testcases import check_test_case

    with opened(file) as stored:
        try:
            check = Checker(yaml_text.read(yaml_text.decode(stored.read(exact.MAX_BYTES + 1))), Surroundings())
            test_case, problems = check_test_case(check), check.problems
        except Unreadable as unreadable:
            test_case, problems = None, [unreadable.problem]
    if problems or test_case is None:
        print_problems(file, [each.to_wire() for each in problems])
        sys.exit("No test was run.")
    home = file.absolute().parent
    beside = [home.parent if home.name == "tests" else home]
    return Report(
        file,
        test_case,
        _documents(tuple(beside if test_case.uses is None else (home / each for each in test_case.uses))),
    )


@cache
def _documents(paths: tuple[Path, ...]) -> list["Document"]:
    return list(documents.require_valid(list(paths), "No test was run.").values())


def _models_in(document: "Document") -> set[str]:
    definition = document.definition
    users = [*getattr(definition, "nodes", {}).values(), getattr(definition, "spec", None)]
    named = [name for each in users for name in (getattr(each, "model", None), *getattr(each, "fallback_models", []))]
    return set(filter(None, named))


def test(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Tests, or folders with *.test.yaml.")],
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write JUnit XML.")] = None,
    live_model: Annotated[bool, typer.Option("--live-model", help="Ask real models. Tools stay faked.")] = False,
    runs: Annotated[int, typer.Option(min=1, max=100, help="How often each test is run.")] = 1,
    as_json: documents.AsJson = False,
) -> None:
    """Run tests of processes, Agents and tool servers on a throwaway database. Exits with 1 if any fails."""
    from rulith.testing import scratch

    reports = [_read(file) for file in _files(paths)]
    if junit and not junit.parent.is_dir():
        raise InvalidRequest(f"{junit}: there is no such folder.")
    with scratch.installation(live=live_model):
        from rulith.testing.player import Player

        if not live_model:
            scratch.make_free({name for each in reports for document in each.uses for name in _models_in(document)})
        for report in reports:
            began, sources = time.monotonic(), [(each.file_name, each.source) for each in report.uses]
            for _ in range(runs):
                result = Player(report.test_case, live=live_model).play(sources)
                report.passed, report.cost_usd = (
                    report.passed + (not result.failures),
                    report.cost_usd + result.cost_usd,
                )
                report.failures = result.failures or report.failures
            report.seconds = time.monotonic() - began
            if not as_json:
                _print(report, runs, live_model)
    _conclude(reports, runs, live_model, as_json)
    if junit:
        _write_junit(junit, reports)
    raise typer.Exit(any(each.failures for each in reports))


def _print(report: Report, runs: int, live: bool) -> None:
    rate = f": {report.passed} of {runs} passed, for ${report.cost_usd:.4f}" if live or runs > 1 else ""
    say(f"{'FAIL' if report.failures else 'ok  '} {report.test_case.name} ({report.file}){rate}")
    for line in "\n".join(report.failures).splitlines():
        say(f"     {line}")


def _conclude(reports: list[Report], runs: int, live: bool, as_json: bool) -> None:
    passed, cost = sum(each.passed for each in reports), sum(each.cost_usd for each in reports)
    if as_json:
        rows = [
            {"file": str(each.file), "name": each.test_case.name, "runs": runs, "passed": each.passed}
            | {"costUsd": each.cost_usd.normalize() + 0, "failures": each.failures}
            for each in reports
        ]
        print(exact.readable(rows, 2))
    else:
        how = f"with live models, for ${cost:.4f}" if live else "with scripted model turns"
        print(f"{passed} of {len(reports) * runs} passed ({passed / len(reports) / runs:.0%}), {how}.")


def _write_junit(file: Path, reports: list[Report]) -> None:
    failed = sum(bool(each.failures) for each in reports)
    suite = ElementTree.Element("testsuite", name="rulith", tests=str(len(reports)), failures=str(failed))
    for each in reports:
        names = {"name": visible(each.test_case.name), "classname": visible(str(each.file))}
        case = ElementTree.SubElement(suite, "testcase", names, time=f"{each.seconds:.3f}")
        if lines := [visible(line) for failure in each.failures for line in failure.splitlines()]:
            ElementTree.SubElement(case, "failure", message=lines[0]).text = "\n".join(lines)
    ElementTree.ElementTree(suite).write(file, "utf-8", xml_declaration=True)
