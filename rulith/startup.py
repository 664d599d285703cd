"""What every process of ours does first."""

import gc


def tune_collector() -> None:
    """Importing makes a million objects that never die, and by default each is walked again and again."""
    gc.set_threshold(50_000, 20, 20)
