"""A Capability as a graph: what states each fact, and what rests on it."""

from engine.apl.nodes.base import Exits, Node
from engine.apl.process import Metadata, Process
from engine.board.recipe import Recipe

# A part's type, and the section of the document that holds it.
SECTIONS = {"source": "sources", "fact": "facts", "action": "actions", "clause": "constitution", "goal": "cases"}


class Part(Node):
    targets: list[str]

    def exits(self) -> Exits:
        yield from ((("next",), target) for target in self.targets)


def as_process(recipe: Recipe) -> Process:
    program, edges = recipe.program, dict[str, list[str]]()

    def rests_on(part: str, names: list[str]) -> None:
        edges.setdefault(part, [])
        for fact in facts.intersection(each for name in names for each in program.reach[name]):
            edges[f"fact:{fact}"].append(part)

    facts = {
        name for name, each in program.declarations.items() if each.party in ("input", "agent", "person", "source")
    }
    edges |= {f"source:{name}": [] for name in recipe.sources} | {f"fact:{name}": [] for name in sorted(facts)}
    for name, action in recipe.actions.items():
        rests_on(f"action:{name}", [action.when] if action.spec.effect == "write" else [])
        edges[f"action:{name}"] += sorted({f"fact:{rule.head.name}" for rule in action.returns})
        edges[f"source:{action.spec.source}"].append(f"action:{name}")
    edges |= {f"clause:{id}": [f"action:{name}" for name in clause.actions] for id, clause in recipe.clauses.items()}
    for name, case in recipe.cases.items():
        rests_on(f"goal:{name}", list(case.outcomes.values()))
    parts: dict[str, Node] = {
        id: Part.model_construct(id=id, type=id.partition(":")[0], description=id.partition(":")[2], targets=targets)
        for id, targets in edges.items()
    }
    return Process(Metadata(name="Capability"), next(iter(parts), ""), parts)
