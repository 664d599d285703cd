"""Reads the files of `board` and `backtest`: rules, facts and transcripts."""

import sys
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from engine.board.bare import check_bare
from engine.board.board import Board
from engine.board.log import Rejected, Snapshot
from engine.board.recipe import Recipe
from engine.board.relations import MAX_FACTS
from engine.board.transcripts import Transcript
from engine.board.values import Incomputable, as_time, from_json
from engine.definitions import documents
from engine.gate.governed import Governed, check_governed
from engine.protocol import exact
from engine.protocol.documents import yaml_text
from engine.protocol.documents.checking import Surroundings, load
from engine.protocol.documents.kinds import CAPABILITY, TOOL_SERVER
from engine.protocol.documents.problems import Unreadable
from engine.protocol.errors import InvalidRequest
from rulith.cli.files import opened, print_problems

_A_FACT = '{"line": {"order": "A", "price": 19.99}}'


def json_lines(path: Path) -> Iterator[tuple[int, Any]]:
    with opened(path) as file:
        for number, line in enumerate(iter(lambda: file.readline(exact.MAX_BYTES + 1), b""), 1):
            if len(line) > exact.MAX_BYTES:
                raise InvalidRequest(f"{path}:{number}: this line is larger than 10 MiB. Split it.")
            try:
                if line.removeprefix(b"\xef\xbb\xbf").strip():
                    yield number, exact.parse(line.rstrip())
            except exact.InvalidJson as error:
                cause = str(error).removeprefix("line 1, ")
                raise InvalidRequest(f"{path}:{number}: {cause}. Each line must be one whole JSON value.") from None


def snapshots(path: Path) -> list[Snapshot]:
    rows: dict[str, dict[str, exact.Json]] = {}
    seen: dict[tuple[str, Any], int] = {}
    for number, line in json_lines(path):
        name, fields = next(iter(line.items())) if isinstance(line, dict) and len(line) == 1 else ("", None)
        if not isinstance(fields, dict):
            raise InvalidRequest(f"{path}:{number}: this is not a fact. Write one name with its fields, as {_A_FACT}.")
        if (first := seen.setdefault((name, from_json(fields)), number)) != number:
            remedy = "To count both, give them a field that differs."
            print(f"{path}:{number}: warning: This is the same fact as line {first}. {remedy}", file=sys.stderr)
        rows.setdefault(name, {})[f"{path.name}:{number}"] = fields
        if len(rows[name]) > MAX_FACTS:
            raise InvalidRequest(f"{path}:{number}: a board holds {MAX_FACTS:,} facts of one name. Split the file.")
    return [Snapshot.model_construct(origin=path.name, fact=name, rows=each) for name, each in rows.items()]


def transcripts(path: Path) -> Iterator[tuple[str, Transcript]]:
    """Each with its id, or else its line."""
    for number, line in json_lines(path):
        try:
            transcript = Transcript.model_validate({"messages": line} if isinstance(line, list) else line)
        except ValidationError as invalid:
            error = invalid.errors()[0]
            place = ".".join(map(str, error["loc"])) or "the line"
            raise InvalidRequest(
                f"{path}:{number}: {place}: {error['msg']}. "
                'Write one conversation a line, as {"id": ..., "messages": [...]} in OpenAI chat format.'
            ) from None
        yield f"line {number}" if transcript.id is None else str(transcript.id), transcript


def _source(path: Path) -> bytes:
    with opened(path) as file:
        return file.read(exact.MAX_BYTES + 1)


def tool_server(path: Path) -> Governed | None:
    """None if the file is something else."""
    document = documents.read(_source(path), path.name)
    if document.kind != TOOL_SERVER:
        return None
    documents.check(document, Surroundings(allow_insecure_http=True))  # It is not called.
    print_problems(path, [problem.to_wire() for problem in document.problems], sys.stderr)
    if not document.valid:
        sys.exit(1)
    return load(document.source, check_governed)


def moment(now: str) -> datetime:
    try:
        return as_time(now) if now else datetime.now(UTC).replace(microsecond=0)
    except Incomputable as cause:
        raise InvalidRequest(f"--now: {cause}.") from None


def _recipe(path: Path, facts: list[Snapshot]) -> Recipe:
    source = _source(path)
    if path.suffix.lower() in (".yaml", ".yml", ".json"):
        document = documents.check(documents.read(source, path.name), Surroundings())
        if document.tree and document.kind != CAPABILITY:
            raise InvalidRequest(f"{path} is not a Capability. One starts with 'format: rulith.capability/v1'.")
        recipe, problems = document.definition.recipe if document.valid else None, document.problems
    else:
        try:
            recipe, problems = check_bare(yaml_text.decode(source), facts)
        except Unreadable as unreadable:
            recipe, problems = None, [unreadable.problem]
    print_problems(path, [problem.to_wire() for problem in problems], sys.stderr)
    if not isinstance(recipe, Recipe):
        sys.exit(1)
    return recipe


def board_from(rules: Path, facts: Path | None, now: str) -> Board:
    given = snapshots(facts) if facts else []
    try:
        board = Board.of(_recipe(rules, given), given)
        return board.at(moment(now))
    except Rejected as refusal:
        fact = refusal.details["operation"].partition("(snapshot of ")[2].rstrip(")")
        raise InvalidRequest(f"{facts}: {fact}: {refusal.details['cause']}. {refusal.details['repair']}") from None
