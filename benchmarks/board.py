"""The board beside clingo, in one run: read the rules, load the facts and derive everything, proofs included."""

import gc
import statistics
import sys
import time
from collections.abc import Callable
from decimal import Decimal

import clingo

from engine.board import proofs
from engine.board.bare import check_bare
from engine.board.board import Board
from engine.board.log import Snapshot, Statement

ROUNDS = 7
LINES = """
    cost(line: N, amount: P * Q) if line(number: N, price: P, qty: Q).
    total(amount: T) if T = sum(A for cost(amount: A)).
    seen(text: T) if note(text: T)."""
CHAIN = "path(a: A, b: B) if edge(a: A, b: B). path(a: A, b: C) if path(a: A, b: B), edge(a: B, b: C)."


def evaluate(rules: str, facts: dict[str, list[dict[str, object]]]) -> Board:
    snapshots = [
        Snapshot.model_construct(origin=name, fact=name, rows={str(at): row for at, row in enumerate(rows)})
        for name, rows in facts.items()
    ]
    recipe, problems = check_bare(rules, snapshots)
    assert recipe, problems
    board = Board.of(recipe, snapshots)
    assert not board.facts.faults()  # Derives every name.
    return board


def solve(program: str) -> list[clingo.Symbol]:
    control = clingo.Control()
    control.add("base", [], program)
    control.ground([("base", [])])
    with control.solve(yield_=True) as models:
        return list(next(iter(models)).symbols(shown=True))


def lines(count: int) -> dict[str, list[dict[str, object]]]:
    rows = [{"number": at, "price": Decimal(100 + at % 997).scaleb(-2), "qty": 1 + at % 7} for at in range(count)]
    return {"line": rows, "note": [{"text": "first"}]}


def medians(*contenders: Callable[[], object]) -> list[float]:
    """Interleaved, so that a slow moment of the machine falls on all of them."""
    times: list[list[float]] = [[] for _ in contenders]
    for _ in range(ROUNDS):
        for taken, contender in zip(times, contenders, strict=True):
            gc.collect()
            began = time.perf_counter()
            contender()
            taken.append(time.perf_counter() - began)
    return [statistics.median(taken) for taken in times]


def main() -> None:
    small, large, edges = lines(10_000), lines(100_000), {"edge": [{"a": at, "b": at + 1} for at in range(199)]}
    # clingo has only integers, so it gets cents.
    cents = "".join(f"line({row['number']},{row['price'] * 100:.0f},{row['qty']})." for row in small["line"])
    cents += "cost(N,P*Q) :- line(N,P,Q). total(T) :- T = #sum{A,N : cost(N,A)}. #show total/1."
    chain = "".join(f"edge({at},{at + 1})." for at in range(199))
    chain += "path(A,B) :- edge(A,B). path(A,C) :- path(A,B), edge(B,C). paths(N) :- N = #count{A,B : path(A,B)}."
    board, closure = evaluate(LINES, small), evaluate(CHAIN, edges)
    [(total,)] = board.facts["total"].rows
    assert total * 100 == solve(cents)[0].arguments[0].number
    assert len(closure.facts["path"].rows) == solve(chain + "#show paths/1.")[0].arguments[0].number
    assert proofs.explain(closure.facts, "path", {"a": 0, "b": 199})["because"]
    chain = chain.rpartition("paths(N)")[0] + "#show."
    note = Statement(origin="", party="input", fact="note", fields={"text": "second"})
    ours, theirs, tenfold, changed, our_chain, their_chain = medians(
        lambda: evaluate(LINES, small),
        lambda: solve(cents),
        lambda: evaluate(LINES, large),
        lambda: board.apply([note]).facts.faults(),
        lambda: evaluate(CHAIN, edges),
        lambda: solve(chain),
    )
    figures = [
        ("10,000 lines, against clingo", ours, theirs, 5),
        ("Closure of a 200-node chain, against clingo", our_chain, their_chain, 5),
        ("100,000 lines, against 10,000", tenfold, ours, 20),
        ("One unrelated fact, against a full evaluation", changed, ours, 0.02),
    ]
    for title, mine, other, limit in figures:
        print(f"{title}: {mine * 1000:.2f} ms / {other * 1000:.1f} ms = {mine / other:.3f} (limit {limit})")
    sys.exit(0 if all(mine / other <= limit for _, mine, other, limit in figures) else "A target was missed.")


if __name__ == "__main__":
    main()
