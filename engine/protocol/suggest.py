from collections.abc import Iterable
from difflib import get_close_matches
from itertools import islice

MAX_CANDIDATES = 2000


def did_you_mean(name: str, candidates: Iterable[str], otherwise: str = "") -> str:
    """A question naming the nearest candidate, or `otherwise` when none is near."""
    by_lowercase = {each.lower(): each for each in islice(candidates, MAX_CANDIDATES)}
    nearest = get_close_matches(name[:200].lower(), by_lowercase, n=1)
    return f"Did you mean '{by_lowercase[nearest[0]]}'?" if nearest else otherwise
