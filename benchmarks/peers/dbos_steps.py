"""DBOS, with workflows called directly: its fastest way, with no queue and no lease per step."""

from dbos import DBOS
from psycopg.conninfo import conninfo_to_dict
from sqlalchemy import URL

from benchmarks import workload


@DBOS.step()
def step(n: int) -> int:
    return n + 1


@DBOS.workflow()
def workflow() -> int:
    n = 0
    for _ in range(workload.STEPS):
        n = step(n)
    return n


def one() -> None:
    assert workflow() == workload.STEPS


if __name__ == "__main__":
    parts = conninfo_to_dict(workload.database_url())
    url = URL.create(
        "postgresql", parts["user"], parts["password"], database=parts["dbname"], query={"host": parts["host"]}
    )
    DBOS(
        config={
            "name": "bench",
            "system_database_url": url.render_as_string(hide_password=False),
            "enable_otlp": False,
            "log_level": "ERROR",
        }
    )
    DBOS.launch()
    workload.measure(lambda count: workload.in_threads(one, count))
    DBOS.destroy()
