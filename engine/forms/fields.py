"""A form document's fields as Django's. They take a JSON value or a browser's text, and give JSON."""

from collections.abc import Callable
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any

from django import forms
from django.core.validators import URLValidator

from engine.apl.expressions import EvaluationFailed
from engine.apl.forms import ONE_OF, SOME_OF, FormField
from engine.protocol import exact

# ISO 4217: the currencies that do not have two decimals.
_DECIMALS = {
    code: places
    for places, codes in {
        0: "BIF CLP DJF GNF ISK JPY KMF KRW PYG RWF UGX UYI VND VUV XAF XOF XPF",
        3: "BHD IQD JOD KWD LYD OMR TND",
        4: "CLF UYW",
    }.items()
    for code in codes.split()
}
# A comma is never guessed at: 1,250 is two very different sums to two people.
NOT_A_NUMBER = "Write a number with a point for decimals and no commas or spaces, such as 1250 or 12.50."
# The rule that v1 names for each of Django's error codes. Ours need no translation.
RULES = {
    "min_length": "minLength",
    "max_length": "maxLength",
    "min_value": "min",
    "max_value": "max",
    "invalid": "format",
    "null_characters_not_allowed": "format",
    "invalid_choice": "options",
    "max_decimal_places": "currency",
}


def json_types(field: FormField) -> tuple[type, ...]:
    """Django would take "12" for a number and 12 for text, which a program must not get away with."""
    if field.type in ("number", "currency"):
        return exact.NUMBERS
    return (list,) if field.type in SOME_OF else (bool,) if field.type == "boolean" else (str,)


def as_json(value: Any) -> Any:
    if isinstance(value, date):
        return value.isoformat().replace("+00:00", "Z")
    return exact.loads(exact.dumps(value)) if isinstance(value, Decimal) else value  # 5 is a whole number again.


def build(field: FormField) -> forms.Field:
    common: dict[str, Any] = {"label": field.label or field.id, "help_text": field.help, "required": field.required}
    built = _BUILDERS.get(field.type, _text)(field, common)
    if field.placeholder:
        built.widget.attrs["placeholder"] = field.placeholder
    return built


class _TextField(forms.CharField):
    def to_python(self, value: Any) -> Any:
        return super().to_python(value and value.replace("\r\n", "\n"))  # As a browser sends each line break.


def _text(field: FormField, common: dict[str, Any]) -> forms.Field:
    def fits(text: str) -> None:
        try:
            is_fit = not field.pattern or field.fits_pattern(text)
        except EvaluationFailed:
            raise forms.ValidationError("This is too long to be checked. Shorten it.", "pattern") from None
        if not is_fit:
            advice = (
                f"Write it like “{field.placeholder}”." if field.placeholder else field.help or "Check it for a slip."
            )
            raise forms.ValidationError(f"This is not written as this field needs it. {advice}", "pattern")

    kind = forms.EmailField if field.type == "email" else _TextField
    widgets = {"textarea": forms.Textarea({"rows": 4}), "url": forms.URLInput()}
    common |= {"min_length": field.min_length, "max_length": field.max_length, "empty_value": None}
    common["validators"] = [fits, URLValidator(["http", "https"])] if field.type == "url" else [fits]
    return kind(widget=widgets.get(field.type), **common)


def _number(field: FormField, common: dict[str, Any]) -> forms.Field:
    places = _DECIMALS.get(field.currency, 2) if field.currency else None
    # As text, since a browser's number input would round what is typed.
    widget = forms.TextInput({"inputmode": "decimal", "class": "mono"})
    common["label"] += f" ({field.currency})" if field.currency else ""

    def usable(number: Decimal) -> None:
        if len(number.as_tuple().digits) + abs(number.adjusted()) > exact.MAX_DIGITS:
            raise forms.ValidationError("This number has too many digits.", "format")

    bounds = {"min_value": field.min, "max_value": field.max}
    common["error_messages"] = {"invalid": NOT_A_NUMBER}
    return forms.DecimalField(decimal_places=places, widget=widget, validators=[usable], **bounds, **common)


def _moment(field: FormField, common: dict[str, Any]) -> forms.Field:
    earliest, latest = field.bound(field.min), field.bound(field.max)

    def within(moment: Any) -> None:
        if earliest and moment < earliest:
            raise forms.ValidationError(f"This cannot be before {as_json(earliest)}.", "min")
        if latest and moment > latest:
            raise forms.ValidationError(f"This cannot be after {as_json(latest)}.", "max")

    if field.type == "date":  # ISO only: 03/04 is two different days to two people.
        widget = forms.DateInput({"type": "date"})
        return forms.DateField(input_formats=["%Y-%m-%d"], widget=widget, validators=[within], **common)
    common["label"] += " (UTC)"
    return _MomentField(widget=_MomentInput({"type": "datetime-local", "step": 1}), validators=[within], **common)


class _MomentField(forms.Field):
    def to_python(self, value: Any) -> datetime | None:
        try:
            moment = datetime.fromisoformat(value) if value else None
            if moment is None or moment.tzinfo:
                return moment
        except ValueError:
            pass
        raise forms.ValidationError("Write a time with its offset, such as 2027-01-31T09:00:00Z.", "format")

    def has_changed(self, initial: Any, data: Any) -> bool:
        """Against what the control showed, which has no fraction of a second."""
        shown = self.widget.format_value(initial)
        try:
            return self.to_python(data) != self.to_python(shown and f"{shown}Z")
        except forms.ValidationError:
            return True


class _MomentInput(forms.TextInput):
    """A browser's control knows no zone, so it shows and takes UTC."""

    def format_value(self, value: Any) -> str | None:
        try:
            return f"{datetime.fromisoformat(value).astimezone(UTC):%Y-%m-%dT%H:%M:%S}"
        except (TypeError, ValueError, OverflowError):
            return None

    def value_from_datadict(self, data: Any, files: Any, name: str) -> Any:
        value = data.get(name)
        return f"{value}Z" if value and hasattr(data, "getlist") else value


def _choice(field: FormField, common: dict[str, Any]) -> forms.Field:
    choices = [(option.value, option.label or option.value) for option in field.options]
    if field.type == "radio":
        return forms.TypedChoiceField(choices=choices, empty_value=None, widget=forms.RadioSelect, **common)
    if field.type == "select":
        return forms.TypedChoiceField(choices=[("", "Choose…"), *choices], empty_value=None, **common)

    def distinct(chosen: list[str]) -> None:
        if len(set(chosen)) < len(chosen):
            raise forms.ValidationError("Choose each option once.", "options")
        check_count(field, len(chosen))

    return forms.MultipleChoiceField(
        choices=choices, widget=forms.CheckboxSelectMultiple, validators=[distinct], **common
    )


def check_count(field: FormField, count: int) -> None:
    if field.min is not None and count < field.min:
        raise forms.ValidationError(f"Give at least {field.min}.", "min")
    if field.max is not None and count > field.max:
        raise forms.ValidationError(f"Give at most {field.max}.", "max")


_BUILDERS: dict[str, Callable[[FormField, dict[str, Any]], forms.Field]] = {
    **dict.fromkeys(("number", "currency"), _number),
    **dict.fromkeys(("date", "datetime"), _moment),
    **dict.fromkeys((*ONE_OF, *SOME_OF), _choice),
    "boolean": lambda field, common: forms.BooleanField(**common),
}
