"""`discover --capability`: the four files that put an MCP server's tools on a board."""

import os
import re
from pathlib import Path

from engine.apl.discovery import claims_to_read, summary_of
from engine.board.capability import OPERATION_PREFIX
from engine.board.parser import RESERVED
from engine.board.program import BUILT_IN
from engine.protocol import exact
from engine.protocol.documents.writing import quoted
from engine.protocol.errors import InvalidRequest
from engine.protocol.exact import Json
from workers.mcp.servers import Endpoint, Program

_CAPABILITY = """\
# A first Capability. The model chooses every argument, reads each result, and needs approval for every write.
# Make results into facts with `returns`, bind arguments with `when` and `args`, and write clauses of your own.
format: rulith.capability/v1
name: {name}
version: 1
sources:
  {name}: {{ type: mcp, access: {access} }}
facts:
  request: {{ from: input, key: [], fields: {{ message: "text?" }} }}
  finished: {{ from: agent, key: [], description: State it when the work is done., fields: {{ summary: text }} }}
cases:
  help:
    goal: Do what is asked, and then say what was done.
    opens: request
    trusts: [finished]
    outcomes: {{ done: 'finished(summary: Summary)' }}
actions:
"""
_CLAUSE = """\
constitution:
  - id: approve-writes
    text: A person approves every write.
    action: [{actions}]
    require: 'false'
    else: {{ review: {approvers} }}
"""


def write(
    folder: Path, name: str, server: Endpoint | Program, tools: dict[str, Json], approvers: str, callers: str
) -> list[Path]:
    """The groups are YAML lists. Nothing is written if any of the files is there already."""
    actions = _action_names(tools)
    ids = {tool: f"{name[:30]}.{action.lower()}@1" for tool, action in actions.items()}
    entries = {
        ids[tool]: {"adapter": "mcp", "source": name, "entry": tool, "kind": _effect(each)}
        for tool, each in tools.items()
    }
    agent = f"format: rulith.agent/v1\nname: {name}\ncapabilities: [{name}@1]\n"
    texts = {
        f"{name}.capability.yaml": _capability(name, tools, actions, ids, approvers),
        f"{name}.agent.yaml": agent + (f"gateway: {{ callers: {callers} }}\n" if callers else ""),
        "worker-tools.json": exact.readable({"format": "rulith-worker-tools/1", "tools": entries}, 2) + "\n",
        "vault.json": exact.readable({name: _source(name, server)}, 2) + "\n",
    }
    if taken := [file for file in texts if (folder / file).exists()]:
        raise InvalidRequest(f"{folder} has {', '.join(taken)} already. Name another folder.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for file, text in texts.items():
            (folder / file).write_text(text, encoding="utf-8")
    except OSError as error:
        raise InvalidRequest(f"{folder} cannot be written: {error.strerror}.") from None
    return [folder / file for file in texts]


def _effect(definition: Json) -> str:
    return "read" if claims_to_read(definition) else "write"


def _action_names(tools: dict[str, Json]) -> dict[str, str]:
    """By tool. An Action's name is a fact's too, so it is stricter than a tool's."""
    taken, names = {"request", "finished", *RESERVED, *BUILT_IN}, {}
    for tool in tools:
        name = re.sub(r"\W", "_", tool[:1].lower() + tool[1:])[:50]
        name = name if name[0].isalpha() and not name.startswith(OPERATION_PREFIX) else f"call_{name}"
        while name.lower() in taken:
            name += "_"
        taken.add(name.lower())
        names[tool] = name
    return names


def _capability(name: str, tools: dict[str, Json], actions: dict[str, str], ids: dict[str, str], approvers: str) -> str:
    writes = [quoted(actions[tool]) for tool, each in tools.items() if _effect(each) == "write"]
    lines = []
    for tool, definition in tools.items():
        schema, effect = definition["inputSchema"], _effect(definition)
        chosen = schema.get("properties") or {}
        lines += [f"  # {summary}"] if (summary := summary_of(definition)) else []
        lines += [f"  {quoted(actions[tool])}:", f"    tool: {ids[tool]}", f"    source: {quoted(name)}"]
        lines += [
            f"    effect: {effect}" + ("  # It claims to be read-only. Check that it is." if effect == "read" else "")
        ]
        lines += ["    show_result: true", *(["    choose:"] if chosen else [])]
        lines += [f"      {quoted(each)}: {exact.dumps(_alone(part))}" for each, part in chosen.items()]
        if required := [quoted(each) for each in schema.get("required") or [] if each in chosen]:
            lines.append(f"    required: [{', '.join(required)}]")
    text = _CAPABILITY.format(name=quoted(name), access="write" if writes else "read") + "\n".join(lines) + "\n"
    return text + (_CLAUSE.format(actions=", ".join(writes), approvers=approvers) if writes else "")


def _alone(schema: object) -> Json:
    """One argument's schema, which can refer to nothing outside it. The Tool Worker checks against the whole."""
    if not isinstance(schema, dict):
        return {}
    wanted = ("type", "description") if '"$ref"' in exact.dumps(schema) else schema.keys() - {"title"}
    return {name: part for name, part in schema.items() if name in wanted}


def token_variable(name: str) -> str:
    return f"{name.upper().replace('-', '_')}_TOKEN"


def _source(name: str, server: Endpoint | Program) -> Json:
    """Secrets are named as environment variables, and never written."""
    if isinstance(server, Endpoint):
        return {"url": server.url} | ({"token": {"env": token_variable(name)}} if server.headers else {})
    started = {"command": server.command[0], "args": list(server.command[1:]), "cwd": str(server.cwd)}
    own = {
        variable: {"env": variable} if value in server.secrets else {"plain": value}
        for variable, value in server.env
        if value in server.secrets or os.environ.get(variable) != value
    }
    return started | ({"env": own} if own else {})
