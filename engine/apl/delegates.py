"""An agent's delegates: other processes that it may start as if they were tools."""

from typing import Annotated, Literal

from pydantic import Field

from engine.apl.calling import MaxDepth, check_callee
from engine.apl.tool_servers import Approvers, Description
from engine.apl.variables import Variable
from engine.protocol.documents.checking import Checker
from engine.protocol.documents.kinds import PROCESS
from engine.protocol.documents.problems import CALL, NO_APPROVERS
from engine.protocol.documents.shapes import Identifier, Name, Shape
from engine.protocol.wire import Delegate

_JSON_TYPES = {"list": "array", "any": None}


class DelegateUse(Shape):
    process: Name
    outputs: Annotated[list[Identifier], Field(min_length=1)]
    description: Description = ""
    approval: Literal["required", "none"] = "none"
    approvers: Approvers = []
    max_depth: MaxDepth | None = None


def check_delegates(uses: list[DelegateUse], check: Checker) -> None:
    for index, use in enumerate(uses):
        here = check.at(index)
        if any(other.process == use.process for other in uses[:index]):
            here.error(f"'{use.process}' is listed twice.", "Keep one of the two.")
        declared = check_callee(use.process, [(("outputs", at), name) for at, name in enumerate(use.outputs)], here)
        if not declared and use.process in check.known(PROCESS) and use.process != check.key:
            remedy = "Declare its inputs and outputs under metadata.variables."
            here.at("process").error(f"'{use.process}' declares no variables, so a model cannot call it.", remedy, CALL)
        if (use.approval == "required") != bool(use.approvers):
            here.error("'approval: required' and 'approvers' go together.", "Give both, or neither.", NO_APPROVERS)


def bind_delegate(use: DelegateUse, declared: list[Variable], name: str, version_id: str) -> Delegate:
    """The model may give any declared variable but the outputs, which are the child's to produce."""
    inputs = [variable for variable in declared if variable.required or variable.name not in use.outputs]
    properties = {}
    for variable in inputs:
        described = {"type": _JSON_TYPES.get(variable.type, variable.type), "description": variable.description}
        properties[variable.name] = {key: value for key, value in described.items() if value}
    required = [variable.name for variable in inputs if variable.required]
    return Delegate(
        process=use.process,
        tool=f"delegate:{use.process}",
        description=use.description or name,
        input_schema={"type": "object", "properties": properties, "required": required, "additionalProperties": False},
        approval=use.approval,
        outputs=use.outputs,
        approvers=use.approvers,
        definition_id=version_id,
        max_depth=use.max_depth,
    )
