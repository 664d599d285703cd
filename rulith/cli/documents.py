"""The commands for documents: `validate`, `deploy`, `schema` and `export`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from urllib.parse import quote

import typer

from engine.protocol import config, exact
from engine.protocol.errors import InvalidDocument
from rulith import document_files
from rulith.cli import connecting
from rulith.cli.files import print_problems, say

if TYPE_CHECKING:
    from engine.definitions.documents import Document

Paths = Annotated[list[Path], typer.Argument(metavar="PATH...", help="Documents, or folders of them.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def source_of(path: Path) -> str:
    """For a server to check."""
    document = document_files.read([path]).get(path)
    if document is None or document.tree is None:
        print_problems(path, [problem.to_wire() for problem in document.problems] if document else [])
        sys.exit(f"{path}: name one document.")
    return document.source


def check(paths: list[Path], *, for_a_server: bool) -> dict[Path, "Document"]:
    """What a server has switched on is for that server to say."""
    from engine.definitions import documents
    from engine.protocol.documents.checking import Surroundings
    from engine.protocol.documents.problems import Problem
    from engine.protocol.providers import allow_list

    read, definitions, allowed = document_files.read(paths), dict[str, dict[str, object]](), allow_list()
    surroundings = Surroundings(
        definitions,
        lambda model: not allowed or model in allowed,
        allow_insecure_http=for_a_server or config.settings.tools_allow_insecure_http,
        scripts_allowed=for_a_server or config.settings.scripts_enabled,
    )
    first_use: dict[tuple[str, str], Path] = {}
    for path, document in read.items():
        if documents.check(document, surroundings).definition is None:
            continue
        definitions.setdefault(document.kind, {})[document.key] = document.definition
        first = first_use.setdefault((document.kind, document.key), path)
        if first != path:
            cause = f"{first} is also the {document.kind} '{document.key}', so the later file replaces it."
            document.problems.append(Problem(1, 1, cause, "Give one of them another name.", "WARNING"))
    return read


def validate(paths: Paths, as_json: AsJson = False) -> None:
    """Check documents, with no server. Exits with 1 if any has an error."""
    checked = dict(sorted(check(paths, for_a_server=False).items()))
    problems = {path: [problem.to_wire() for problem in document.problems] for path, document in checked.items()}
    if as_json:
        print(
            exact.readable(
                [
                    {"file": str(path), "kind": each.kind, "valid": each.valid, "issues": problems[path]}
                    for path, each in checked.items()
                ],
                2,
            )
        )
    else:
        for path in checked:
            print_problems(path, problems[path])
        severities = [problem["severity"] for listed in problems.values() for problem in listed]
        counts = {"document": len(checked), "error": severities.count("ERROR"), "warning": severities.count("WARNING")}
        print(", ".join(f"{count} {noun}{'' if count == 1 else 's'}" for noun, count in counts.items()) + ".")
    if not all(document.valid for document in checked.values()):
        raise typer.Exit(1)


def require_valid(paths: list[Path], otherwise: str) -> dict[Path, "Document"]:
    checked = check(paths, for_a_server=True)
    if broken := {path: document for path, document in checked.items() if not document.valid}:
        for path, document in broken.items():
            print_problems(path, [problem.to_wire() for problem in document.problems])
        sys.exit(otherwise)
    return checked


def deploy(
    paths: Paths,
    update_dependants: Annotated[
        bool, typer.Option("--update-dependants", help="Also deploy again whatever uses an earlier version of these.")
    ] = False,
) -> None:
    """Deploy documents, all or none, and name those that still use an earlier version of one."""
    checked = require_valid(paths, "Nothing was deployed.")
    try:
        deployed = connecting.client().deploy(*checked, update_dependants=update_dependants)
    except InvalidDocument as refusal:
        print_problems(list(checked)[refusal.details["document"]], refusal.details["issues"])
        sys.exit("Nothing was deployed.")
    for path, done in zip(checked, deployed.documents, strict=True):
        print_problems(path, done.compatibility_report["issues"])
        verb = "Deployed" if done.changed else "Unchanged:"
        print(f"{verb} {done.kind} {done.process_definition_id}, version {done.version}.")
    for sentence in deployed.dependants["summary"]:
        say(sentence)


def schema() -> None:
    """Print the JSON Schema of process documents, for an editor."""
    from engine.apl.editor_schema import process_schema

    print(exact.readable(process_schema(), 2))


def export(
    key: str, kind: Annotated[str, typer.Option(help="If documents of several kinds have this key.")] = ""
) -> None:
    """Print the live version of a deployed document."""
    found = [
        each
        for each in connecting.client().request("GET", f"/documents/{quote(key, safe='')}")
        if kind in ("", each["kind"])
    ]
    if len(found) != 1:
        kinds = " or ".join(each["kind"] for each in found)
        sys.exit(
            f"Say which with --kind: {kinds}."
            if found
            else f"No document '{key}' is deployed. A Capability's key is NAME@VERSION."
        )
    print(found[0]["source"], end="")
