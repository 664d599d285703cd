"""Scripts, which an operator must switch on."""

from typing import Annotated, ClassVar

from engine.apl.expressions import EvaluationFailed
from engine.apl.nodes.base import Node
from engine.apl.transition import Token, Transition
from engine.protocol.documents.checking import Checker
from engine.protocol.documents.shapes import Matching

SWITCHED_OFF, SWITCH_ON = "Scripts are switched off.", "An operator can set RULITH_SCRIPTS_ENABLED=true."


class Script(Node):
    writes_anything: ClassVar[bool] = True

    script: Annotated[str, Matching(r"\s*\S[\s\S]{0,99999}", "Write 1 to 100,000 characters of JavaScript.")]
    format: Annotated[str, Matching("[Jj]ava[Ss]cript|js|ecmascript|nashorn", "Use javascript.")] = "javascript"

    def check(self, check: Checker) -> None:
        from engine.apl import scripts  # Loaded only where a script is met.

        super().check(check)
        if not check.surroundings.scripts_allowed:
            check.at("type").missing(SWITCHED_OFF, SWITCH_ON)
        if fault := scripts.syntax_fault(self.script):
            check.at("script").error(f"The script is not valid: {fault}.", "Correct the JavaScript.")

    def enter(self, step: Transition, token: Token) -> None:
        from engine.apl import scripts

        if not step.allowance.scripts:
            raise EvaluationFailed(f"{SWITCHED_OFF} {SWITCH_ON}")
        changed, milliseconds = scripts.run(self.script, step.variables)
        step.variables |= changed
        step.effort += milliseconds
        step.move(token, self.next)
