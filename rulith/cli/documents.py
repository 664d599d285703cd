"""`validate` and `deploy`."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from engine.protocol import config, exact
from engine.protocol.errors import InvalidDocument
from rulith.cli import connecting

if TYPE_CHECKING:
    from engine.apl.documents import Document

Paths = Annotated[list[Path], typer.Argument(metavar="PATH...", help="YAML files, or folders of them.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def _files(paths: list[Path]) -> Iterator[Path]:
    for path in paths:
        if not path.is_dir():
            yield path
            continue
        found = [
            file for file in sorted(path.rglob("*")) if file.suffix.lower() in (".yaml", ".yml") and file.is_file()
        ]
        shown = [file for file in found if not any(part.startswith(".") for part in file.relative_to(path).parts)]
        if not shown:
            raise config.BadSetting(f"{path}: this folder has no .yaml or .yml file.")
        yield from shown


def _read(paths: list[Path]) -> dict[Path, "Document"]:
    """Each document, with those that others refer to first."""
    from engine.apl import documents
    from engine.apl.problems import Problem

    read = {}
    for path in _files(paths):
        try:
            with path.open("rb") as file:
                read[path] = documents.read(file.read(exact.MAX_BYTES + 1))
        except OSError as error:
            read[path] = documents.Document(problems=[Problem(1, 1, f"{error.strerror}.", "Check the path.")])
    return dict(sorted(read.items(), key=lambda item: item[1].rank))


def _check(paths: list[Path], *, insecure: bool) -> dict[Path, "Document"]:
    from engine.apl import documents
    from engine.apl.checking import Surroundings
    from engine.apl.problems import Problem
    from engine.apl.tool_servers import ToolServer
    from engine.protocol.providers import allow_list

    read, servers, allowed = _read(paths), dict[str, ToolServer](), allow_list()
    first_use: dict[tuple[str, str], Path] = {}
    for path, document in read.items():
        documents.check(
            document, Surroundings(servers, lambda model: not allowed or model in allowed, allow_insecure_http=insecure)
        )
        if document.definition is None:
            continue
        if isinstance(document.definition, ToolServer):
            servers[document.definition.name] = document.definition
        twin = first_use.setdefault((document.kind, document.definition.key), path)
        if twin != path:
            cause = f"{twin} is also the {document.kind} '{document.definition.key}', so the later file replaces it."
            document.problems.append(Problem(1, 1, cause, "Give one of them another name.", "WARNING"))
    return read


def _print_problems(path: Path, problems: list[exact.Json]) -> None:
    for each in problems:
        place = f"{path}:{each['line']}:{each['column']}"
        line = f"{place}: {each['severity'].lower()}: {each['message']} {each['suggestedResolution']}"
        print("".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in line))


def validate(paths: Paths, as_json: AsJson = False) -> None:
    """Check documents, with no server. Exits with 1 if any has an error."""
    checked = _check(paths, insecure=config.flag("TOOLS_ALLOW_INSECURE_HTTP", False))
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
            _print_problems(path, problems[path])
        severities = [problem["severity"] for listed in problems.values() for problem in listed]
        counts = {"document": len(checked), "error": severities.count("ERROR"), "warning": severities.count("WARNING")}
        print(", ".join(f"{count} {noun}{'' if count == 1 else 's'}" for noun, count in counts.items()) + ".")
    if not all(document.valid for document in checked.values()):
        raise typer.Exit(1)


def deploy(paths: Paths) -> None:
    """Deploy documents, tool servers first. What is already live stays as it is."""
    checked = _check(paths, insecure=True)  # Whether plain http is allowed is for the server to say.
    if broken := {path: document for path, document in checked.items() if not document.valid}:
        for path, document in broken.items():
            _print_problems(path, [problem.to_wire() for problem in document.problems])
        sys.exit("Nothing was deployed.")
    api = connecting.api()
    for path, document in checked.items():
        try:
            done = api.json("POST", "/processes/deploy", files={"file": ("document.yaml", document.source.encode())})
        except InvalidDocument as refusal:
            _print_problems(path, refusal.details["issues"])
            sys.exit(f"{path} was not deployed, nor was any document after it.")
        _print_problems(path, done["compatibilityReport"]["issues"])
        verb = "Deployed" if done["changed"] else "Unchanged:"
        print(f"{verb} {done['kind']} {done['processDefinitionId']}, version {done['version']}.")
