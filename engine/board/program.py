"""Rules with the declarations of their facts, and what depends on what."""

from dataclasses import dataclass
from functools import cached_property

from engine.board.planning import Stage, start
from engine.board.relations import Declaration
from engine.board.syntax import NOW, Atom, Rule, atoms_in

REFUSED = "refused"
BUILT_IN = {
    NOW: Declaration(NOW, "engine", {"time": "time"}, per=()),  # Unknown until the clock is given.
    REFUSED: Declaration(
        REFUSED, "engine", {"action": "text", "clause": "text?", "reason": "text"}, ("action", "clause", "reason")
    ),
}


@dataclass(frozen=True)
class Stratum:
    """Names that derive each other, or one name alone."""

    names: tuple[str, ...]
    plans: list[Stage]
    replans: list[tuple[Atom, Stage]]  # For each atom of these names, a plan that starts from its new facts.


@dataclass(frozen=True)
class Program:
    declarations: dict[str, Declaration]  # Of every name, derived ones included.
    rules: dict[str, list[Rule]]  # By the name that they derive.

    @cached_property
    def reach(self) -> dict[str, set[str]]:
        """For each name, itself and all that it depends on."""
        uses = {
            name: {atom.name for rule in rules for atom, _ in atoms_in(rule.conditions)}
            for name, rules in self.rules.items()
        }
        reach = {}
        for name in self.declarations:
            found, frontier = {name}, {name}
            while frontier := {used for each in frontier for used in uses.get(each, ())} - found:
                found |= frontier
            reach[name] = found
        return reach

    @cached_property
    def dependants(self) -> dict[str, list[str]]:
        return {name: [each for each in self.rules if name in self.reach[each]] for name in self.declarations}

    @cached_property
    def strata(self) -> list[Stratum]:
        """Each after those that it uses, since it reaches all that they do, and itself."""
        circles: dict[frozenset[str], list[str]] = {}
        for name in self.rules:
            circles.setdefault(frozenset(self.reach[name]), []).append(name)
        return [self._stratum(tuple(circles[reach])) for reach in sorted(circles, key=len)]

    def _stratum(self, names: tuple[str, ...]) -> Stratum:
        rules = [rule for name in names for rule in self.rules[name]]
        replans = [
            (atom, start(rule, self.declarations, lead=atom))
            for rule in rules
            for atom, _ in atoms_in(rule.conditions)
            if atom.name in names
        ]
        return Stratum(names, [start(rule, self.declarations) for rule in rules], replans)

    @cached_property
    def stratum_of(self) -> dict[str, Stratum]:
        return {name: stratum for stratum in self.strata for name in stratum.names}

    def reached(self, name: str, party: str) -> list[str]:
        """The facts of that party on which `name` depends."""
        return sorted(each for each in self.reach[name] if self.declarations[each].party == party)
