"""Agent turns beside a LangGraph agent, against the same instant model and MCP server."""

from benchmarks import contest, instant, workload

MODULES = {"Rulith": "benchmarks.rulith_turns", "LangGraph": "benchmarks.peers.langgraph_turns"}

if __name__ == "__main__":
    print(f"{workload.AGENTS} agents x {workload.STEPS} scripted tool turns, {workload.CONCURRENCY} at a time.")
    with instant.serving() as url:
        print(*contest.lines(contest.run(MODULES, contest.options(__doc__), url), "turn"), sep="\n")
