"""Settings from the environment: RULITH_X, or ABADA_X when that is unset."""

import os


class BadSetting(Exception):
    pass


def lookup(name: str) -> str | None:
    value = os.environ.get(f"RULITH_{name}", os.environ.get(f"ABADA_{name}"))
    return None if value is None else value.strip()


def text(name: str, default: str = "") -> str:
    return lookup(name) or default


def names(name: str, default: str = "") -> list[str]:
    """A comma-separated list. Set but empty means an empty list, not the default."""
    value = lookup(name)
    return [each.strip() for each in (default if value is None else value).split(",") if each.strip()]


def integer(name: str, default: int, lowest: int, highest: int) -> int:
    value = text(name, str(default))
    if not (value.isdecimal() and len(value) < 20 and lowest <= int(value) <= highest):
        raise BadSetting(f"RULITH_{name} is {value!r}. Set it to a whole number from {lowest} to {highest}.")
    return int(value)


def choice(name: str, default: str, *others: str) -> str:
    value = text(name, default).lower()
    if value not in (default, *others):
        raise BadSetting(f"RULITH_{name} is {value!r}. Set it to one of: {', '.join((default, *others))}.")
    return value


def flag(name: str, default: bool) -> bool:
    yes, no = ("true", "1", "yes", "on"), ("false", "0", "no", "off")
    return choice(name, *(yes + no if default else no + yes)) in yes
