"""What every process of ours does first."""

import gc
import resource
import sys
from contextlib import suppress

MOST_OPEN_FILES = 65_536


def tune_collector() -> None:
    """Importing makes a million objects that never die, and by default each is walked again and again."""
    gc.set_threshold(50_000, 20, 20)


def allow_more_open_files() -> None:
    """Each connection is a file, and many systems begin with room for only 1,024."""
    with suppress(ValueError, OSError):
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(MOST_OPEN_FILES, hard)), hard))


def tune_for_many_threads() -> None:
    """Each thread that waits for the GIL wakes once in every interval, and thousands of them leave no time for work."""
    sys.setswitchinterval(0.1)
