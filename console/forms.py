"""Reading what was posted. Forms only parse; the engine's commands decide what is acceptable."""

from typing import Any, TypeVar
from uuid import UUID

from django import forms
from django.http import QueryDict
from pydantic import ValidationError
from pydantic.alias_generators import to_snake

from console.pages import Request
from engine.apl.variables import Variable
from engine.forms.fields import NOT_A_NUMBER
from engine.protocol import exact
from engine.protocol.errors import Conflict, InvalidRequest
from engine.protocol.wire import Message

M = TypeVar("M", bound=Message)


def posted(request: Request, action: str) -> Any:
    """The data for the form of this action, if that is the form that was just posted."""
    return request.POST if request.POST.get("do") == action else None


def cleaned(form: forms.Form) -> dict[str, Any]:
    if not form.is_valid():
        raise InvalidRequest("Nothing was changed. Correct the marked fields.")
    return form.cleaned_data


def changes(form: "Versioned") -> dict[str, Any]:
    """Only the fields that this person changed, so that they undo nothing that somebody else has saved meanwhile."""
    given, mine = cleaned(form), form.changed_data
    for name in mine:
        field, present, hidden = form.fields[name], form.initial.get(name), form.add_initial_prefix(name)
        if hidden in form.data and field.to_python(present) not in (field.to_python(form.data[hidden]), given[name]):
            form.data[hidden] = "" if present is None else str(present)  # So that saving again goes through.
            raise Conflict(
                f"Nothing was saved. Somebody has set “{field.label}” to {form.data[hidden] or 'nothing'} meanwhile. "
                "Save again to replace that."
            )
    return {name: given[name] for name in mine}


class Versioned(forms.Form):
    """It sends back what it showed, beside what was typed. `initial` holds the present values."""

    data: QueryDict

    def __init__(self, request: Request, action: str, initial: dict[str, Any]) -> None:
        if data := posted(request, action):
            request.POST = data = data.copy()  # `changes` may write in it.
        super().__init__(data, initial=initial)
        for field in self.fields.values():
            field.show_hidden_initial = True


def message(kind: type[M], **fields: Any) -> M:
    """A command's input. A blank field is a field left out."""
    try:
        return kind.model_validate({name: value for name, value in fields.items() if value not in ("", [], None)})
    except ValidationError as error:
        faults = [f"{to_snake(str(fault['loc'][0]))}: {fault['msg']}." for fault in error.errors()]
        raise InvalidRequest(" ".join(faults)) from None


def names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def as_id(text: str, name: str) -> UUID:
    try:
        return UUID(text)
    except ValueError:
        raise InvalidRequest(f"This names no {name}. Reload the page, and try again.") from None


def posted_id(request: Request, name: str) -> UUID:
    return as_id(request.POST.get(name, ""), name)


def posted_number(request: Request, name: str) -> int | None:
    return exact.whole_number(request.POST.get(name, ""))


def posted_variables(request: Request) -> exact.Json:
    try:
        variables = exact.parse(request.POST.get("variables", "").strip() or "{}")
    except exact.InvalidJson as error:
        raise InvalidRequest(f"The variables are not valid JSON: {error}.") from None
    if not isinstance(variables, dict):
        raise InvalidRequest('The variables must be a JSON object, such as {"amount": 49.90}.')
    return variables


class ExactField(forms.CharField):
    """Any JSON value. Django's own number and JSON fields would round it, or take `{}` for no answer."""

    def __init__(self, *, numeric: bool, **options: Any) -> None:
        super().__init__(**options)
        self.numeric = numeric

    def clean(self, value: Any) -> Any:
        text = super().clean(value)
        try:
            return exact.parse(text) if text else None
        except exact.InvalidJson as error:
            fault = NOT_A_NUMBER if self.numeric else f"This is not valid JSON: {error}."
            raise forms.ValidationError(fault) from None


class StartForm(forms.Form):
    """One field for each declared variable."""

    prefix = "input"  # A variable may be called `do`.

    def __init__(self, declared: list[Variable], data: Any) -> None:
        super().__init__(data)
        self.fields = {variable.name: _field(variable) for variable in declared}

    def variables(self) -> exact.Json:
        return {name: value for name, value in cleaned(self).items() if value is not None}


def _field(variable: Variable) -> forms.Field:
    options: dict[str, Any] = {"label": variable.name, "required": variable.required, "help_text": variable.description}
    match variable.type:
        case "string":
            return forms.CharField(strip=False, empty_value=None, **options)
        case "number" | "integer":
            widget: forms.Widget = forms.TextInput({"placeholder": variable.type, "class": "mono"})
        case "boolean":
            widget = forms.Select(choices=[("", "Not set"), ("true", "true"), ("false", "false")])
        case _:
            hint = {"object": '{"name": "value"}', "list": "[1, 2]", "any": 'Any JSON, such as "text" or 12'}
            widget = forms.Textarea({"rows": 3, "placeholder": hint[variable.type], "class": "mono"})
    return ExactField(numeric=variable.type in ("number", "integer"), widget=widget, **options)
