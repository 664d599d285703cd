"""Durable steps beside DBOS and LangGraph."""

from benchmarks import contest, workload

MODULES = {
    "Rulith": "benchmarks.rulith_steps",
    "DBOS direct": "benchmarks.peers.dbos_steps",
    "LangGraph": "benchmarks.peers.langgraph_steps",
}

if __name__ == "__main__":
    print(f"{workload.WORKFLOWS} x {workload.STEPS} steps, {workload.CONCURRENCY} at a time.")
    print(*contest.lines(contest.run(MODULES, contest.options(__doc__)), "step"), sep="\n")
