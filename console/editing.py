"""The arguments that an approver may change, as fields of the approval's form."""

from dataclasses import dataclass
from typing import Any

from django import forms as fields

from console.forms import ExactField
from console.pages import Request
from engine.gate.approvals import Approval
from engine.protocol import exact
from engine.protocol.errors import InvalidRequest


@dataclass(frozen=True)
class Editable:
    name: str
    present: Any
    typed: str | None  # None if this person left it as the page showed it.

    @property
    def shown(self) -> str:
        return (
            self.present
            if isinstance(self.present, str)
            else ""
            if self.present is None
            else exact.readable(self.present)
        )

    def value(self) -> Any:
        """Of the same type as the model gave. Where it gave none, whatever is not JSON is text."""
        assert self.typed is not None
        if isinstance(self.present, str) or (self.present is None and self.typed):
            return self.typed if self.present is not None else exact.json_or_text(self.typed)
        try:
            return ExactField(numeric=type(self.present) in exact.NUMBERS).clean(self.typed)
        except fields.ValidationError as fault:
            raise InvalidRequest(f"Nothing was decided. {self.name}: {fault.messages[0]}") from None


def editable(request: Request, approval: Approval) -> list[Editable]:
    def typed(name: str) -> str | None:
        text, shown = (request.POST.get(f"{prefix}-{name}") for prefix in ("argument", "shown"))
        return None if text is None or text == shown else text.replace("\r\n", "\n")

    return [Editable(name, approval.arguments.get(name), typed(name)) for name in approval.editable]


def changed_arguments(request: Request, approval: Approval) -> exact.Json:
    return {each.name: each.value() for each in editable(request, approval) if each.typed is not None}
