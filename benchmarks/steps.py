"""Durable steps beside DBOS and LangGraph, like for like: with every engine free to use all cores, and with none."""

from benchmarks import contest, workload
from benchmarks.contest import Contestant

CONTESTANTS = {
    "Rulith": Contestant("benchmarks.rulith_steps"),
    "DBOS": Contestant("benchmarks.peers.dbos_steps"),
    "LangGraph": Contestant("benchmarks.peers.langgraph_steps"),
    "Rulith on one core": Contestant("benchmarks.rulith_steps", one_core=True),
    "DBOS on one core": Contestant("benchmarks.peers.dbos_steps", one_core=True),
}
RATIOS = {
    "dbos": ("Rulith", "DBOS"),
    "dbos_one_core": ("Rulith on one core", "DBOS on one core"),
    "langgraph_steps": ("Rulith", "LangGraph"),
}

if __name__ == "__main__":
    given = contest.options(__doc__)
    if not given.json:
        print(f"{workload.WORKFLOWS} x {workload.STEPS} steps, {workload.CONCURRENCY} at a time.")
    contest.report(contest.run(CONTESTANTS, given), "step", RATIOS, given)
