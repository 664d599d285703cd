import re
from collections.abc import Iterator
from typing import Annotated, Any, ClassVar

from pydantic import Field

from engine.apl.transition import Token, Transition
from engine.protocol.documents.checking import Checker
from engine.protocol.documents.problems import Path
from engine.protocol.documents.shapes import Matching, Shape
from engine.protocol.outcomes import Outcome

Exits = Iterator[tuple[Path, str]]
Reads = Iterator[tuple[Path, frozenset[str]]]

NODE_ID = Matching(
    r"[a-zA-Z][a-zA-Z0-9_-]{0,199}(?<!__outcome)",
    "Start with a letter, go on with letters, digits, _ and -, and do not end in __outcome.",
)
NodeId = Annotated[str, NODE_ID]


class Loop(Shape):
    max_iterations: Annotated[int, Field(ge=1, le=1000)]
    on_exhausted: str | None = None


class Node(Shape):
    may_loop: ClassVar[bool] = True
    writes_anything: ClassVar[bool] = False
    suffixes: ClassVar[tuple[str, ...]] = ("iteration",)  # Of the variables that the engine writes for it.

    id: NodeId
    type: str
    description: str = ""
    next: str | None = None
    loop: Loop | None = None
    ui: Any = None

    @property
    def label(self) -> str:
        return self.description or self.id

    def variable(self, suffix: str) -> str:
        return f"{re.sub(r'[^A-Za-z0-9_]', '_', self.id)}_{suffix}"

    def exits(self) -> Exits:
        """Every node that a token can go to from here, with the field that names it."""
        if self.next is not None:
            yield ("next",), self.next
        if self.loop and self.loop.on_exhausted is not None:
            yield ("loop", "on_exhausted"), self.loop.on_exhausted

    def reads(self) -> Reads:
        yield from ()

    def writes(self) -> set[str]:
        return {self.variable(suffix) for suffix in self.suffixes}

    def check(self, check: Checker) -> None:
        """Report what the shape alone cannot. By default, a node is expected to lead somewhere."""
        if self.next is None:
            check.warn(f"'{self.id}' has no 'next', so its path ends there.", "Add 'next', naming a node.")

    def check_among(self, nodes: dict[str, "Node"], check: Checker) -> None:
        """Report what needs the other nodes."""

    def callees(self) -> set[str]:
        """The keys of the processes that this node may start."""
        return set()

    def forbid_next(self, check: Checker, remedy: str) -> None:
        if self.next is not None:
            check.at("next").error(f"'{self.id}' cannot have a 'next'.", remedy)

    def enter(self, step: Transition, token: Token) -> None:
        step.move(token, self.next)

    def resume(self, step: Transition, token: Token, outcome: Outcome) -> None:
        """Go on after a wait. Only nodes that wait are ever resumed."""
        raise NotImplementedError
