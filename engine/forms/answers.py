"""Checks what a person submitted for a Task, whether it came from the Console or from a program."""

from typing import Any

from django import forms

from engine.apl.forms import MAX_FILES, SHOWN_ONLY, Form, FormField
from engine.forms import fields
from engine.protocol.errors import FormInvalid
from engine.protocol.exact import Json
from engine.runs import files
from engine.runs.models import File, Task
from engine.runs.unit import Unit

_EMPTY: tuple[Any, ...] = (None, "", [])
_TYPE_WORDS = {int: "a number", list: "a list", bool: "true or false", str: "text"}


def take(unit: Unit, task: Task, form: Form | None, submitted: Json, existing: Json) -> Json:
    """Variables that the form does not name pass through. With no form, any upload is taken as it is."""
    uploads = unit.find(File, task_id=task.id)
    declared = form.fields if form else [_file_field(name, submitted) for name in {file.field for file in uploads}]
    answer, values, violations = dict(submitted), existing | submitted, []
    for field in declared:
        if field.type in SHOWN_ONLY or not field.is_visible(values):
            answer.pop(field.id, None)
        elif field.id in submitted or values.get(field.id) in _EMPTY or values[field.id] is False:
            try:
                if field.type != "file":
                    cleaned = _cleaned(field, values.get(field.id))
                    if isinstance(answer.get(field.id), str):  # What is kept is what was checked.
                        answer[field.id] = cleaned or ""
                elif references := _references(unit, task, field, values.get(field.id), existing.get(field.id)):
                    answer[field.id] = references if field.multiple else references[0]
            except forms.ValidationError as invalid:
                violations += [
                    {
                        "field": field.id,
                        "rule": fields.RULES.get(error.code or "", error.code),
                        "message": error.messages[0],
                    }
                    for error in invalid.error_list
                ]
    if violations:
        said = " ".join(f"{each['field']}: {each['message']}" for each in violations[:10])
        raise FormInvalid(f"The form is not filled in correctly. {said}", violations=violations)
    return answer


def _file_field(name: str, submitted: Json) -> FormField:
    return FormField(id=name, type="file", multiple=isinstance(submitted.get(name), list))


def _cleaned(field: FormField, value: Any) -> Any:
    types = fields.json_types(field)
    if value is not None and (type(value) not in types or (type(value) is list and {*map(type, value)} - {str})):
        raise forms.ValidationError(f"This must be {_TYPE_WORDS[types[0]]}.", "type")
    return fields.as_json(fields.build(field).clean(value))


def _references(unit: Unit, task: Task, field: FormField, value: Any, before: Any) -> list[Json]:
    given = [] if value in _EMPTY else value if isinstance(value, list) else [value]
    if not given and field.required:
        raise forms.ValidationError("Upload a file.", "required")
    if len(given) > (MAX_FILES if field.multiple else 1):
        raise forms.ValidationError(
            f"This takes up to {MAX_FILES} files." if field.multiple else "This takes one file.", "max"
        )
    if given:
        fields.check_count(field, len(given))
    # What the field held already, or what the first signer chose, may be kept.
    signed = (unit.payloads.open(task.answer) or {}).get(field.id)
    kept = {files.id_in(each) for held in (before, signed) for each in (held if isinstance(held, list) else [held])}
    references = []
    for file_id in dict.fromkeys(map(files.id_in, given)):
        file = next(iter(unit.find(File, id=file_id)), None) if file_id else None
        if file is None:
            raise forms.ValidationError("There is no such upload. Upload the file again.", "file_unknown")
        if file.id not in kept and (file.task_id, file.field, file.uploader_id) != (
            task.id,
            field.id,
            unit.tx.actor.id,
        ):
            raise forms.ValidationError("This was not uploaded by you for this field.", "file_not_pending")
        references.append(unit.payloads.open(file.reference))
    return references
