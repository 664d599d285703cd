"""One request of the editor: first what was typed in the form, and then the button that was pressed."""

from dataclasses import dataclass, field

from django.http import QueryDict

from console.workbench import form
from console.workbench.fields import Field, Group
from engine.apl import flow_edits
from engine.definitions import authoring, documents
from engine.protocol.documents import rewriting
from engine.protocol.documents.checking import Surroundings
from engine.protocol.errors import InvalidRequest
from engine.protocol.exact import Json

ACTIONS = ("choose", "insert", "join", "delete", "add", "remove")


@dataclass
class Edit:
    source: str
    chosen: str
    available: Json
    faults: dict[str, str] = field(default_factory=dict)  # By the name of the field.
    refusal: str = ""

    def keep_key(self, key: str) -> None:
        """A process without a key takes it from its name, so a new name would make it a second process."""
        if not rewriting.value(self.source, ("metadata", "key")):
            self.source = rewriting.assign(self.source, ("metadata", "key"), key)

    def make(self, posted: QueryDict) -> None:
        for name in posted.getlist("changed"):
            try:
                typed = posted.getlist(f"field-{name}")
                self.source, self.chosen = form.apply(self.source, self.chosen, self.available, name, typed)
            except InvalidRequest as fault:
                self.faults[name] = fault.message
        action = next((name for name in ACTIONS if name in posted), None)
        if action and self.faults:  # Going on would take the form away, and what is typed in it.
            self.refusal = "Correct the marked field first, or press Undo to take it back."
        elif action:
            try:
                self._press(action, posted.get(action, ""), posted.get("from", self.chosen))
            except InvalidRequest as fault:
                self.refusal = fault.message

    def _press(self, action: str, value: str, origin: str) -> None:
        match action:
            case "choose":
                self.chosen = value
            case "insert":
                process = documents.check(documents.read(self.source), Surroundings()).definition
                names = authoring.palette_names(self.available, getattr(process, "key", ""))
                self.source, self.chosen = flow_edits.insert(self.source, value, self.chosen, names)
            case "join":
                self.source, self.chosen = flow_edits.join(self.source, origin, value), origin
            case "delete":
                owner, is_flow, _ = self.chosen.partition("/")
                self.source, self.chosen = flow_edits.delete(self.source, self.chosen), owner if is_flow else ""
            case _:
                shown = form.of(self.source, self.chosen, self.available)
                group = shown.member(value) if shown else None
                change = (group.add if action == "add" else group.remove) if isinstance(group, Group) else None
                if change is None:
                    raise InvalidRequest("The text no longer has that part. Choose it again.")
                self.source = change(self.source)

    def next_form(self, posted: QueryDict) -> form.Form | None:
        """A field that was refused keeps what was typed in it."""
        shown = form.of(self.source, self.chosen, self.available)
        for name, fault in self.faults.items():
            if shown and isinstance(refused := shown.member(name), Field):
                refused.values, refused.fault = posted.getlist(f"field-{name}"), fault
            else:
                self.refusal = f"{fault} Undo takes back what you typed in the form."
        if shown and not self.faults:
            self.chosen = shown.chosen
        return shown
