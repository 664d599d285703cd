"""A Task's form on the page. It only parses what a browser sends; `engine.forms.answers` decides."""

import hashlib
from dataclasses import dataclass
from typing import Any

from django import forms
from django.db.models import Q
from django.http import QueryDict
from django.utils.safestring import SafeString
from markdown_it import MarkdownIt

from console.pages import Request
from engine.apl import expressions
from engine.apl.forms import ONE_OF, SHOWN_ONLY, SOME_OF, Cell, Form, FormField, Section
from engine.forms import fields, uploads
from engine.protocol.errors import FileRejected, FormInvalid
from engine.protocol.exact import Json
from engine.runs import files
from engine.runs.models import File, Task
from engine.runs.payloads import Payloads

_markdown = MarkdownIt("commonmark", {"html": False}).disable("image")


@dataclass(frozen=True)
class Shown:
    field: FormField
    span: int
    visible: bool
    bound: forms.BoundField | None
    value: Any  # Of a read-only field.
    files: list[tuple[Json, bool]]  # Each reference, and whether it is chosen.
    faults: list[str]

    @property
    def most_bytes(self) -> int:
        return uploads.size_limit(self.field)

    @property
    def markup(self) -> SafeString:
        return SafeString(_markdown.render(self.field.text))


def _offer_too(field: forms.ChoiceField, held: Any) -> None:
    """A value that the Run holds already, although the form has no such option."""
    values = [str(each) for each in (held if isinstance(held, list) else [held]) if not field.valid_value(each)]
    field.choices = [*field.choices, *((each, f"{each[:100]} (as it is now)") for each in values)]  # type: ignore[misc]


class TaskForm(forms.Form):
    data: QueryDict
    prefix = "field"  # A variable may be called `do`.
    use_required_attribute = False  # A browser would insist on a hidden field.

    def __init__(self, request: Request, task: Task, form: Form, data: Any) -> None:
        self.request, self.task, self.form, self.payloads = request, task, form, Payloads(task.run)
        self.existing: Json = self.payloads.open(task.run.variables) | (self.payloads.open(task.answer) or {})
        defaults = {field.id: field.default_value for field in form.fields}
        super().__init__(
            data, initial=defaults | {name: each for name, each in self.existing.items() if each is not None}
        )
        self.fields = {
            field.id: fields.build(field) for field in form.fields if field.type not in (*SHOWN_ONLY, "file")
        }
        for name, field in self.fields.items():
            field.required &= not task.outcomes  # It then depends on the outcome, so it is left to the engine.
            if isinstance(field, forms.ChoiceField) and (held := self.existing.get(name)) not in (None, ""):
                _offer_too(field, held)

    def values(self) -> Json:
        """What could be read, as JSON."""
        if not self.is_bound:
            return dict(self.initial)
        self.is_valid()
        typed = {name: fields.as_json(value) for name, value in self.cleaned_data.items()}
        return typed | {field.id: self._chosen(field) for field in self.form.fields if field.type == "file"}

    def _chosen(self, field: FormField) -> Any:
        ids = [id for id in self.data.getlist(self.add_prefix(field.id)) if id]  # An unused file input sends ''.
        return ids if field.multiple else ids[-1] if ids else None

    def hidden(self) -> list[str]:
        values = self.existing | self.values()
        return [field.id for field in self.form.fields if not field.is_visible(values)]

    def submit(self) -> Json:
        """Uploads are kept even if the rest is refused, so that nobody has to choose them twice."""
        faults = self.upload()
        hidden = self.hidden()
        faults += [{"field": name, "message": " ".join(map(str, said))} for name, said in self.errors.items()]
        if faults := [fault for fault in faults if fault["field"] not in hidden]:
            raise FormInvalid("Nothing was decided. Correct the marked fields.", violations=faults)
        # These controls cannot show every value exactly. Left alone, they leave the variable as it is.
        lossy = [field.id for field in self.form.fields if field.type in (*ONE_OF, *SOME_OF, "datetime")]
        untouched = [name for name in lossy if self.existing.get(name) and name not in self.changed_data]
        return {
            name: value
            for name, value in self.values().items()
            if name not in untouched and (value not in (None, []) or name in self.existing)
        }

    def upload(self) -> list[Json]:
        self.request.POST = self.data = self.data.copy()  # type: ignore[assignment]
        faults = []
        for field in self.form.fields:
            for file in self.request.FILES.getlist(self.add_prefix(field.id)) if field.type == "file" else []:
                try:
                    stored = self._stored(field, file.name or "", file.read())
                    self.data.appendlist(self.add_prefix(field.id), stored["fileId"])
                except FileRejected as refusal:
                    faults.append({"field": field.id, "message": refusal.message})
        return faults

    def _stored(self, field: FormField, name: str, content: bytes) -> Json:
        """A reload sends the same file again."""
        same = (name, hashlib.sha256(content).hexdigest())
        earlier = next((each for each, _ in self._files(field) if (each["name"], each["sha256"]) == same), None)
        return earlier or uploads.upload(self.request.user, self.task, self.form, field.id, name, content)

    def sections(self) -> list[tuple[str, Section, list[list[Shown]]]]:
        """Each with the title of the step that it begins, if it does."""
        layout, hidden = self.form.layout, self.hidden()
        sections = (
            layout.sections if layout else [Section(id="", rows=[[Cell(field=field.id)] for field in self.form.fields])]
        )
        steps = layout.steps if layout else []
        order, titles = (
            [name for step in steps for name in step.sections],
            {each.sections[0]: each.title for each in steps if each.sections},
        )
        return [
            (titles.get(section.id, ""), section, [[self._shown(cell, hidden) for cell in row] for row in section.rows])
            for section in (sorted(sections, key=lambda each: order.index(each.id)) if order else sections)
        ]

    def _shown(self, cell: Cell, hidden: list[str]) -> Shown:
        field, refusal = self.form.field(cell.field), self.request.refusal
        assert field is not None
        violations = refusal.details.get("violations", []) if refusal else []
        return Shown(
            field,
            cell.span,
            field.id not in hidden,
            self[field.id] if field.id in self.fields else None,
            expressions.value_or_null(field.variable or field.id, self.existing) if field.type == "display" else None,
            self._files(field) if field.type == "file" else [],
            [violation["message"] for violation in violations if violation["field"] == field.id],
        )

    def _files(self, field: FormField) -> list[tuple[Json, bool]]:
        def ids(value: Any) -> set[Any]:
            return set(map(files.id_in, value if isinstance(value, list) else [value])) - {None}

        held, chosen = (
            ids(self.existing.get(field.id)),
            ids(self._chosen(field) if self.is_bound else self.initial.get(field.id)),
        )
        offered = Q(id__in=held) | Q(task=self.task, field=field.id, uploader_id=self.request.user.id)
        found = File.objects.filter(offered, run=self.task.run_id).order_by("id")
        if not self.is_bound and (pending := [file.id for file in found if file.id not in held]):
            chosen = {*chosen, *pending} if field.multiple else {pending[-1]}  # Uploaded before a reload.
        return [(self.payloads.open(file.reference), file.id in chosen) for file in found]
