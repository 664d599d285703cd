"""The ways in which an Adapter can fail. Each says what is known about the effect; action.py does the rest."""


class Fault(Exception):
    """The message leaves the host, so it names no address, path or value."""


class NotSent(Fault):
    """The Worker refused, and the Source heard nothing."""


class Unreachable(NotSent):
    """The Source could not be reached, or turned the request away for now."""


class Rejected(Fault):
    """The Source said no, and did nothing."""


class InDoubt(Fault):
    """The request went out, and nothing shows what became of it."""


class Interrupted(InDoubt):
    """The same, for a reason that may pass, such as a broken connection."""


class Undeliverable(Fault):
    """The Source did as it was asked, but its answer cannot be passed on."""


def timed_out(seconds: float) -> InDoubt:
    return InDoubt(f"No answer came within {seconds:g} s.")


def too_large(max_bytes: int, kind: type[Fault] = Undeliverable) -> Fault:
    return kind(f"The result is larger than {max_bytes:,} bytes. Ask for less, or raise the limit.")
