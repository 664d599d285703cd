"""Checks on a reference to another process, for call-process, for-each and delegates."""

from collections.abc import Iterable
from typing import Annotated

from pydantic import Field

from engine.apl.variables import Variable
from engine.protocol.documents.checking import Checker
from engine.protocol.documents.kinds import PROCESS
from engine.protocol.documents.problems import CALL, Path
from engine.protocol.suggest import did_you_mean

MaxDepth = Annotated[int, Field(ge=1, le=10)]


def check_callee(key: str, names: Iterable[tuple[Path, str]], check: Checker) -> list[Variable]:
    """`names` are the callee's variables that the caller uses. Returns those that it declares."""
    callees = check.known(PROCESS)
    if key == check.key:
        check.at("process").error("A process cannot call itself.", "Use a loop, or another process.", CALL)
    elif key not in callees:
        remedy = did_you_mean(key, callees, "Deploy it with or before this one.")
        check.at("process").missing(f"The process '{key}' is not known here.", remedy, CALL)
    elif declared := callees[key].metadata.variables:
        known = [variable.name for variable in declared]
        for path, name in names:
            if name not in known:
                remedy = did_you_mean(name, known, f"Declare it under metadata.variables in '{key}'.")
                check.at(*path).error(f"'{key}' declares no variable '{name}'.", remedy, CALL)
        return list(declared)
    return []
