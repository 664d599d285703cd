"""Agent turns beside a LangGraph agent, against the same instant model and MCP server."""

from benchmarks import contest, instant, workload
from benchmarks.contest import Contestant

RATIOS = {
    "langgraph": ("Rulith", "LangGraph"),
    "langgraph_governed": ("Rulith, governed", "LangGraph"),
    "langgraph_one_core": ("Rulith on one core", "LangGraph on one core"),
}

if __name__ == "__main__":
    given = contest.options(__doc__)
    if not given.json:
        print(f"{workload.AGENTS} agents x {workload.STEPS} scripted tool turns, {workload.CONCURRENCY} at a time.")
    with instant.serving() as url:
        ours, theirs = "benchmarks.rulith_turns", "benchmarks.peers.langgraph_turns"
        contestants = {
            "Rulith": Contestant(ours, arguments=(url,)),
            "Rulith, governed": Contestant(ours, arguments=(url, "governed")),
            "LangGraph": Contestant(theirs, arguments=(url,)),
            "Rulith on one core": Contestant(ours, one_core=True, arguments=(url,)),
            "LangGraph on one core": Contestant(theirs, one_core=True, arguments=(url,)),
        }
        contest.report(contest.run(contestants, given), "turn", RATIOS, given)
