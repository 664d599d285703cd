"""The rows of a tool server's rules form: a tool, a threshold and a limit.

Each is given its part of the document as it is written, and gives it back with only what a person changed.
"""

import re
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, ClassVar

from django import forms

from console.forms import names
from engine.apl import discovery, flow_edits
from engine.apl.discovery import ListedTool
from engine.board.recipe import call_fact
from engine.protocol import exact
from engine.protocol.documents.governance import listed
from engine.protocol.exact import Json

APPROVAL, MAX_GROUPS, MAX_ID = "approval_required", 20, 64
_POLICIES = [("", "Not offered"), ("read", "Read"), ("write", "Write"), (APPROVAL, "Needs approval")]
_IF_INTERRUPTED = [("none", "Ask a person"), ("key", "Resend with its key")]
_THRESHOLD = re.compile(r"(\w+)\((\w+): ?([A-Z]\w*)\), ?\3 ?<= ?(\d+(?:\.\d+)?)")


class GroupsField(forms.CharField):
    def __init__(self, label: str, *, required: bool = False) -> None:
        widget = forms.TextInput({"placeholder": "group, group"})
        super().__init__(label=label, required=required, max_length=2000, widget=widget)

    def clean(self, value: Any) -> list[str]:
        groups = names(super().clean(value))
        if len(groups) > MAX_GROUPS or (self.required and not groups):
            raise forms.ValidationError(f"Name 1 to {MAX_GROUPS} groups, with commas between them.")
        return groups


def _amount(label: str) -> forms.DecimalField:
    return forms.DecimalField(
        label=label,
        min_value=0,
        max_value=10**15,
        max_digits=22,
        decimal_places=6,
        widget=forms.TextInput({"inputmode": "decimal", "class": "mono"}),
        error_messages={"invalid": "Write a number, such as 100 or 49.90."},
    )


class Row(forms.Form):
    use_required_attribute = False  # A browser would insist on the blank row.

    def __init__(self, data: Any, prefix: str, initial: Json, **options: Any) -> None:
        # A row that was not on the page when it was posted stays as it is.
        is_posted = data is not None and any(f"{prefix}-{name}" in data for name in self.base_fields)
        super().__init__(data if is_posted else None, prefix=prefix, initial=initial, **options)

    @property
    def is_changed(self) -> bool:
        return self.is_bound and self.has_changed()


class ToolRow(Row):
    policy = forms.ChoiceField(choices=_POLICIES, required=False)
    approvers = GroupsField("Approvers")
    idempotency = forms.ChoiceField(label="If interrupted", choices=_IF_INTERRUPTED, required=False)

    def __init__(self, data: Any, name: str, written: Json | None, known: ListedTool | None) -> None:
        self.name, self.written, self.known = name, written or {}, known or ListedTool()
        approvers = self.written.get("approvers") or []
        initial = {
            "policy": self.written.get("policy", ""),
            "approvers": ", ".join(
                approvers if self.written.get("policy") == APPROVAL else discovery.DEFAULT_APPROVERS
            ),
            "idempotency": self.written.get("idempotency") or "none",
        }
        super().__init__(data, f"tool-{name}", initial)
        for field in self:
            field.field.widget.attrs["aria-label"] = f"{field.label} of {name}"

    @property
    def chosen_policy(self) -> str:
        return str(self["policy"].value() or "")

    def clean(self) -> None:
        is_new_choice = {"policy", "approvers"}.intersection(self.changed_data)
        if self.chosen_policy == APPROVAL and is_new_choice and self.cleaned_data.get("approvers") == []:
            self.add_error("approvers", "Name the groups that approve its calls.")

    def result(self) -> Json | None:
        """None if the tool is not offered."""
        if not self.is_changed:
            return self.written or None
        given, changed, tool = self.cleaned_data, self.changed_data, dict(self.written)
        if not given["policy"]:
            return None
        tool["policy"] = given["policy"]
        if given["policy"] != APPROVAL:
            tool.pop("approvers", None)
        elif "policy" in changed or "approvers" in changed:
            tool["approvers"] = given["approvers"]
        if given["policy"] != "read":
            tool["idempotency"] = given["idempotency"] or "none"
        elif tool.get("idempotency") == "none":
            del tool["idempotency"]
        if not self.written and self.known.summary:
            tool["description"] = self.known.summary
        return tool


@dataclass(frozen=True)
class Measure:
    """An argument of a tool. Without an argument, the tool's calls are counted."""

    tool: str
    argument: str = ""

    @classmethod
    def read(cls, choice: str) -> "Measure":
        tool, _, argument = choice.partition("/")
        return cls(tool, argument)

    @property
    def choice(self) -> str:
        return f"{self.tool}/{self.argument}"

    def __str__(self) -> str:
        return f"{self.argument or 'calls'} of {self.tool}"


class RuleRow(Row):
    """A clause or a limit that is simple enough to be a sentence with blanks."""

    SECTION: ClassVar[str]  # Of the document.
    ADD: ClassVar[str]  # The page's action that asks for another row.

    measure = forms.ChoiceField()
    amount = _amount("Amount")
    text = forms.CharField(
        required=False, max_length=2000, widget=forms.TextInput({"placeholder": "Blank has it written for you"})
    )
    observe = forms.BooleanField(label="Only observe", required=False)
    remove = forms.BooleanField(required=False)

    def __init__(self, data: Any, number: int, written: Json | None, tools: dict[str, ToolRow]) -> None:
        self.written, self.tools = written or {}, tools
        initial = self.blanks(written) if written else {}
        assert initial is not None
        if written:
            wording = " ".join(written["text"].split())
            initial |= {"text": "" if wording == self.wording(initial) else wording, "observe": written.get("observe")}
        super().__init__(data, f"{self.SECTION}-{number}", initial, empty_permitted=True)
        measures = [each for row in tools.values() for each in self.measures(row)]
        measures += [Measure.read(initial["measure"])] if written else []
        choices = [("", "Choose…"), *((each.choice, str(each)) for each in dict.fromkeys(measures))]
        self.fields["measure"] = forms.ChoiceField(label=self.fields["measure"].label, choices=choices)

    @classmethod
    def blanks(cls, written: Json) -> Json | None:
        """The values of this row's fields, or None if the rule says more than they can."""
        raise NotImplementedError

    def measures(self, tool: ToolRow) -> list[Measure]:
        return [Measure(tool.name, argument) for argument in tool.known.numbers]

    def wording(self, blanks: Json) -> str:
        raise NotImplementedError

    def fields_for(self, blanks: Json) -> Json:
        """The rule's own fields, apart from its id, its wording and `observe`."""
        raise NotImplementedError

    def id_for(self, server: str, blanks: Json) -> str:
        raise NotImplementedError

    def keeps_its_id(self) -> bool:
        return bool(self.written)

    def full_clean(self) -> None:
        super().full_clean()
        if self.is_bound and self["remove"].value():
            self.errors.clear()  # Nobody has to correct a rule in order to remove it.

    def clean(self) -> None:
        given = self.cleaned_data
        if "measure" in given and not self.tools[tool := Measure.read(given["measure"]).tool].chosen_policy:
            self.add_error("measure", f"{tool} is not offered. Give it a policy, or remove this rule.")
        if "text" not in self.changed_data and (outdated := self._outdated_words(given.get("text", ""))):
            self.add_error("text", f"This still says {outdated[0]}. Change it, or clear it to have it written for you.")

    def _outdated_words(self, text: str) -> list[str]:
        """Reviewers and models read the wording, so it must not name a value that has just been replaced."""
        words = set(re.findall(r"\d+(?:\.\d+)?|[\w-]+", text.lower().replace(",", "")))
        replaced = []
        for name in {"amount", "approvers", "every"}.intersection(self.changed_data):
            old = self.initial.get(name, "")
            values = [f"{old:f}", f"{old.normalize():f}"] if isinstance(old, Decimal) else names(old)
            replaced += [value for value in values if value not in names(self[name].value() or "")]
        return sorted(value for value in replaced if value.lower() in words)

    def result(self, server: str, taken: set[str]) -> Json | None:
        """None for a blank row, and for one that is removed. A new id is added to `taken`."""
        if not self.is_changed:
            return self.written or None
        given = self.cleaned_data
        if given["remove"]:
            return None
        rule = {"id": "", "text": ""} | self.written
        rule["id"] = rule["id"] if self.keeps_its_id() else _unused(self.id_for(server, given), taken)
        if "text" in self.changed_data or not given["text"]:
            rule["text"] = given["text"] or self.wording(given)
        # Only what differs, so that another spelling of the same value stays as its author wrote it.
        old = self.fields_for(dict(self.initial)) if self.written else {}
        new = self.fields_for(given) | {"observe": given["observe"] or None}
        for name, value in new.items():
            if value is None:
                rule.pop(name, None)
            elif value != old.get(name):
                rule[name] = value
        return rule


def _unused(wanted: str, taken: set[str]) -> str:
    base = re.sub(r"^[^a-z]+", "", re.sub(r"[^a-z0-9_]+", "-", wanted.lower()))[: MAX_ID - 4]
    found = flow_edits.unused(base, taken)
    taken.add(found)
    return found


class ThresholdRow(RuleRow):
    SECTION, ADD = "constitution", "add_threshold"

    approvers = GroupsField("Ask", required=True)
    measure = forms.ChoiceField(label="When the")
    amount = _amount("Is above")
    field_order = ["approvers", "measure", "amount"]

    @classmethod
    def blanks(cls, written: Json) -> Json | None:
        found, tools = _THRESHOLD.fullmatch(" ".join(written["require"].split())), listed(written["action"])
        if not (found and [call_fact(tool) for tool in tools] == [found[1]] and isinstance(written.get("else"), dict)):
            return None
        groups = ", ".join(listed(written["else"]["review"]))
        return {"approvers": groups, "measure": Measure(tools[0], found[2]).choice, "amount": Decimal(found[4])}

    @staticmethod
    def _groups(blanks: Json) -> list[str]:
        return names(blanks["approvers"]) if isinstance(blanks["approvers"], str) else list(blanks["approvers"])

    def wording(self, blanks: Json) -> str:
        groups = " or ".join(self._groups(blanks))
        return f"Ask {groups} when the {Measure.read(blanks['measure'])} is above {blanks['amount']:f}."

    def fields_for(self, blanks: Json) -> Json:
        measure = Measure.read(blanks["measure"])
        return {
            "action": measure.tool,
            "require": f"{call_fact(measure.tool)}({measure.argument}: A), A <= {blanks['amount']:f}",
            "else": self.written.get("else", {}) | {"review": self._groups(blanks)},
        }

    def id_for(self, server: str, blanks: Json) -> str:
        measure = Measure.read(blanks["measure"])
        return f"large-{measure.tool}-{measure.argument}"

    @property
    def asks_anyway(self) -> str:
        """The tool's name, if every call of it needs approval whatever this threshold says."""
        tool = self.tools.get(Measure.read(self["measure"].value() or "").tool)
        return tool.name if tool and tool.chosen_policy == APPROVAL else ""


class LimitRow(RuleRow):
    SECTION, ADD = "limits", "add_limit"
    _PERIODS = ("day", "hour", "month", "year")

    amount = _amount("At most")
    measure = forms.ChoiceField(label="In total")
    every = forms.ChoiceField(label="Each", choices=[(each, each) for each in _PERIODS], initial="day")
    per = forms.CharField(
        label="For each", required=False, max_length=500, widget=forms.TextInput({"placeholder": "argument, or blank"})
    )
    field_order = ["amount", "measure", "every", "per"]

    @classmethod
    def blanks(cls, written: Json) -> Json | None:
        tool, *others = listed(written["action"])
        blanks = {"amount": Decimal(written["max"]), "measure": Measure(tool, written.get("sum") or "").choice}
        return (
            None if others else blanks | {"every": written["every"], "per": ", ".join(listed(written.get("per") or []))}
        )

    def measures(self, tool: ToolRow) -> list[Measure]:
        return [*super().measures(tool), Measure(tool.name)]

    def wording(self, blanks: Json) -> str:
        measure, per = Measure.read(blanks["measure"]), " and ".join(names(blanks["per"]))
        most, when = f"{blanks['amount']:f}", f"each {blanks['every']}" + (f", for each {per}" if per else "")
        if measure.argument:
            return f"The total {measure} is at most {most} {when}."
        return f"At most {most} {measure} {when}."

    def fields_for(self, blanks: Json) -> Json:
        measure = Measure.read(blanks["measure"])
        counted = {"action": measure.tool, "sum": measure.argument or None, "per": names(blanks["per"]) or None}
        return counted | {"every": blanks["every"], "max": blanks["amount"]}

    def id_for(self, server: str, blanks: Json) -> str:
        """A project's limits share their totals if they have one id, so this differs by server and by measure."""
        mark = exact.digest([server, blanks["measure"]])[:6]
        return f"per-{blanks['every']}-{Measure.read(blanks['measure']).tool[:30]}-{mark}"

    def keeps_its_id(self) -> bool:
        """The id carries what has been counted so far, which means nothing for another measure."""
        return bool(self.written) and "measure" not in self.changed_data

    def clean(self) -> None:
        super().clean()
        if "measure" not in self.cleaned_data:
            return
        tool = self.tools[Measure.read(self.cleaned_data["measure"]).tool]
        unknown = [name for name in names(self.cleaned_data.get("per", "")) if name not in tool.known.arguments]
        if tool.chosen_policy == "read":
            self.add_error("measure", f"Only writes are counted. Change the policy of {tool.name} first.")
        elif unknown and tool.known.arguments and {"measure", "per"}.intersection(self.changed_data):
            self.add_error("per", f"{tool.name} has no '{unknown[0]}'. It has {', '.join(tool.known.arguments)}.")
