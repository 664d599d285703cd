"""Refusals, with the status and code that protocol v1 gives them."""

from typing import Any


class Refused(Exception):
    """The engine said no. The message says what was expected and what to do."""

    status = 400
    code = "ENGINE_COMMAND_REJECTED"

    def __init__(self, message: str, **details: Any) -> None:
        super().__init__(message)
        self.message = message
        self.details = details

    @property
    def reason(self) -> str | None:
        return self.details.get("reason")


class InvalidRequest(Refused):
    code = "INVALID_REQUEST"


class InvalidDocument(Refused):
    code = "BPMN_VALIDATION_FAILED"  # v1 uses this code for APL too.


class IdempotencyConflict(Refused):
    code = "IDEMPOTENCY_CONFLICT"


class Unauthenticated(Refused):
    status, code = 401, "AUTHENTICATION_REQUIRED"


class Denied(Refused):
    status, code = 403, "ACCESS_DENIED"


class LeaseNotOwned(Refused):
    status, code = 403, "WORKER_LOCK_NOT_OWNED"


class NotFound(Refused):
    status, code = 404, "RESOURCE_NOT_FOUND"


class Conflict(Refused):
    status, code = 409, "CONCURRENT_MODIFICATION"


class Duplicate(Refused):
    status, code = 409, "DUPLICATE_BUSINESS_KEY"


class LeaseExpired(Refused):
    status, code = 409, "WORKER_LOCK_EXPIRED"


class StepRejected(Refused):
    status, code = 409, "AGENT_STEP_REJECTED"


class WorkRetired(Refused):
    status, code = 410, "WORK_RETIRED"


class FileUnavailable(Refused):
    status, code = 410, "FILE_UNAVAILABLE"


class FileRejected(Refused):
    code = "FILE_REJECTED"

    def __init__(self, message: str, **details: Any) -> None:
        super().__init__(message, **details)
        statuses = {"size": 413, "task_total": 413, "accept": 415, "type_mismatch": 415, "executable": 415}
        self.status = statuses.get(self.reason or "", 400)


class FormInvalid(Refused):
    status, code = 422, "FORM_INVALID"


class ExpressionFailed(Refused):
    status, code = 422, "EXPRESSION_EVALUATION_FAILED"


class TooMany(Refused):
    status, code = 429, "TOO_MANY_REQUESTS"


class ProviderTestFailed(Refused):
    status, code = 422, "AI_PROVIDER_TEST_FAILED"


class EngineUnavailable(Exception):
    """No answer came, so the same request may be sent again."""


def from_wire(code: str, message: str, details: dict[str, Any]) -> Refused:
    kinds = {kind.code: kind for kind in Refused.__subclasses__() if kind.__module__ == __name__}
    return kinds.get(code, Refused)(message, **details)


# Values of `details.reason` that a worker acts on.
SUSPENDED = "SUSPENDED"
HELD = "HELD"
LIMIT_REASONS = frozenset({"TURN_LIMIT", "TOKEN_LIMIT", "BUDGET", "BUDGET_UNPRICED", "STEP_LIMIT"})


def check_range(name: str, value: int, lowest: int, highest: int) -> None:
    if not lowest <= value <= highest:
        raise Refused(f"{name} must be from {lowest} to {highest}, and is {value}.")
