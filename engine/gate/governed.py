"""A tool server together with its Constitution and its limits. It needs no database."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from typing import Any

from engine.apl.tool_servers import ToolServer, check_tool_server
from engine.board import log, memory
from engine.board.board import Board
from engine.board.clauses import check_constitution
from engine.board.limits import check_limits
from engine.board.memory import Memory, Wanted
from engine.board.recipe import Recipe, call_fact
from engine.board.syntax import atoms_in
from engine.board.verdicts import Verdict, judge
from engine.protocol.documents import titles
from engine.protocol.documents.checking import Checker
from engine.protocol.exact import Json
from engine.protocol.suggest import did_you_mean


@dataclass(frozen=True)
class Governed:
    server: ToolServer
    recipe: Recipe

    @cached_property
    def wanted(self) -> dict[str, Wanted]:
        """For each tool that a clause names, what its clauses can look at."""
        clauses = self.recipe.clauses.values()
        names = {tool: [each.require for each in clauses if tool in each.actions] for tool in self.server.tools}
        return {tool: memory.wanted(self.recipe.program, each, names) for tool, each in names.items() if each}

    @cached_property
    def _empty_board(self) -> Board:
        return Board.of(self.recipe)

    @property
    def remembers(self) -> bool:
        return any(each.earlier or each.latest for each in self.wanted.values())

    @property
    def needs_named_sessions(self) -> bool:
        """Callers that share a Session would also share what its clauses remember."""
        chosen = self.server.gateway and self.server.gateway.sessions
        return chosen == "required" if chosen else self.remembers

    def verdict(self, tool: str, arguments: Any, now: datetime, recall: Callable[[Wanted], Memory]) -> Verdict | None:
        """None if no clause names the tool."""
        if tool not in self.wanted:
            return None
        facts = memory.recalled(self._empty_board.at(now).facts, recall(self.wanted[tool]), self.wanted[tool])
        call = log.Call(action=tool, arguments=arguments if isinstance(arguments, dict) else {})
        return judge(Board(self.recipe, facts), call)


def _recipe(check: Checker, server: ToolServer) -> Recipe | None:
    check = replace(check, unknown_fields="ERROR")
    writes = {name: None for name, tool in server.tools.items() if tool.policy != "read"}
    limits = check_limits(check.at("limits"), server.limits, writes)
    recipe = check_constitution(check, server.constitution, server.rules, server.tools)
    if (
        recipe
        and server.gateway
        and not server.gateway.context_from
        and memory.is_built_in(recipe.program, memory.CONTEXT)
    ):
        check.at("gateway").warn("A clause looks at the context, and no caller may send one.", "Add 'context_from'.")
    return recipe and replace(recipe, limits=limits)


def check_arguments(check: Checker, rules: Governed, schemas: dict[str, Json]) -> None:
    """An argument that a call lacks is null, so a misspelt one would be null in every call. `schemas` are by tool."""
    atoms = [
        atom for each in rules.recipe.program.rules.values() for rule in each for atom, _ in atoms_in(rule.conditions)
    ]
    for tool, schema in schemas.items():
        known = schema.get("properties") or {}
        if known:
            titles.check(check.at("tools", tool, "title"), rules.server.tools[tool].title, known)
            for name in (each for each in rules.server.tools[tool].editable if each not in known):
                remedy = did_you_mean(name, known, f"Its arguments are: {', '.join(known)}.")
                check.at("tools", tool, "editable").warn(f"The tool '{tool}' has no argument '{name}'.", remedy)
        for atom in (each for each in atoms if each.name == call_fact(tool) and known):
            for name in (each for each in atom.fields if each not in known):
                remedy = did_you_mean(name, known, f"Its arguments are: {', '.join(known)}.")
                check.within(atom.at).warn(f"The tool '{tool}' has no argument '{name}', so it is always null.", remedy)


def check_governed(check: Checker) -> Governed | None:
    server = check_tool_server(check)
    recipe = _recipe(check, server) if server else None
    return Governed(server, recipe) if server and recipe else None


def check_whole(check: Checker) -> ToolServer | None:
    """For deploying, where other documents refer to the server alone."""
    if (server := check_tool_server(check)) and (server.rules or server.constitution or server.limits):
        _recipe(check, server)
    return server
