"""The two ways in which an attempt ends early without being charged for it."""


class Unavailable(Exception):
    """Try later: the attempt is deferred."""

    def __init__(self, message: str, error_type: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.error_type, self.retry_after = error_type, retry_after


class Final(Exception):
    """Trying again cannot help: the step ends with this code."""

    def __init__(self, message: str, code: str) -> None:
        super().__init__(message)
        self.code = code


BUDGET_EXHAUSTED = "AGENT_BUDGET_EXHAUSTED"
CONFIGURATION = "AGENT_CONFIGURATION_INVALID"
CONTRACT_MISMATCH = "TOOL_CONTRACT_MISMATCH"
FILE_INTEGRITY = "AGENT_FILE_INTEGRITY"
TOOL_NOT_ALLOWED = "TOOL_NOT_ALLOWED"
