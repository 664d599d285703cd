"""Pages of a list, and counts, that cost the same however many rows there are."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from django.db.models import QuerySet
from django.http import HttpRequest

from engine.protocol import exact

MOST_COUNTED = 999
LAST_PAGE = 2000


def count(rows: QuerySet[Any]) -> int:
    """Stops at one more than `MOST_COUNTED`, which is shown as 999+."""
    return rows.order_by().values("pk")[: MOST_COUNTED + 1].count()


@dataclass
class Page:
    rows: QuerySet[Any] | list[Any]
    number: int
    size: int

    @cached_property
    def _found(self) -> list[Any]:
        return list(self.rows[self.first - 1 : self.first + self.size])

    def __iter__(self) -> Iterator[Any]:
        return iter(self._found[: self.size])

    def __len__(self) -> int:
        return min(self.size, len(self._found))

    def __reversed__(self) -> Iterator[Any]:
        return iter(list(self)[::-1])

    @property
    def first(self) -> int:
        return (self.number - 1) * self.size + 1

    @property
    def last(self) -> int:
        return self.first + len(self) - 1

    @property
    def has_next(self) -> bool:
        return len(self._found) > self.size


def paged(request: HttpRequest, rows: QuerySet[Any] | list[Any], size: int, parameter: str = "page") -> Page:
    given = request.GET.get(parameter, "")
    page = Page(rows, min(LAST_PAGE, exact.whole_number(given) or 1), size)
    return page if page.number == 1 or len(page) else Page(rows, 1, size)
