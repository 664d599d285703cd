"""LangGraph with sync durability, and a PostgresSaver for each thread, since a shared one holds a lock."""

import uuid
from contextlib import ExitStack
from queue import SimpleQueue
from typing import Any, TypedDict

from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.graph import END, START, StateGraph

from benchmarks import workload

graphs: SimpleQueue[Any] = SimpleQueue()


class State(TypedDict):
    n: int


def chain() -> StateGraph:
    builder, previous = StateGraph(State), START
    for index in range(workload.STEPS):
        builder.add_node(f"step{index}", lambda state: {"n": state["n"] + 1})
        builder.add_edge(previous, previous := f"step{index}")
    return builder.add_edge(previous, END)


def one() -> None:
    graph = graphs.get()
    state = graph.invoke({"n": 0}, {"configurable": {"thread_id": str(uuid.uuid4())}}, durability="sync")
    assert state["n"] == workload.STEPS
    graphs.put(graph)


if __name__ == "__main__":
    with ExitStack() as savers:
        for _ in range(workload.CONCURRENCY):
            saver = savers.enter_context(PostgresSaver.from_conn_string(workload.database_url()))
            saver.setup()
            graphs.put(chain().compile(checkpointer=saver))
        workload.measure(lambda count: workload.in_threads(one, count))
