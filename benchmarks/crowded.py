"""Durable steps on a database with 100,000 parked Runs and a million finished Jobs, beside an empty one."""

from benchmarks import contest, installation, rulith_steps, workload
from tests.support import documents

PARKED = 100_000


def fill(url: str) -> None:
    """Copies of one real Run, which has done its steps and waits for a person, with a timer. History too."""
    installation.use(url)
    from django.db import connection

    from engine.access.models import DEFAULT_PROJECT
    from engine.access.permissions import ENGINE
    from engine.definitions import deploy
    from engine.processes import driver
    from engine.protocol.wire import Completion, Fetch, Lease
    from engine.runs import sweeper
    from engine.runs.models import Event, Job, Run, Task, Timer
    from rulith import roles

    waiting = documents.human(on_timeout={"after": "P300D", "then": "done"})
    deploy.deploy(ENGINE, DEFAULT_PROJECT, documents.process(*rulith_steps.chain(), waiting))
    run, engine = driver.start(ENGINE, DEFAULT_PROJECT, "flow", {}), roles.local_engine()
    engine.register(["count"], [])
    while jobs := engine.fetch(Fetch(worker_id="w", topics=["count"], lock_duration=60_000)):
        engine.report(Lease(job_id=jobs[0].id, worker_id="w"), Completion())
    sweeper.sweep()
    fresh = {"id": "uuidv7()", "run_id": "copy.id", "position": "NULL"}
    with connection.cursor() as cursor:
        cursor.execute(f"CREATE TEMP TABLE copy AS SELECT uuidv7() AS id FROM generate_series(2, {PARKED})")
        for model in (Run, Job, Task, Timer, Event):
            columns = [field.column for field in model._meta.concrete_fields]
            own, changed = ("id", {"id": "copy.id"}) if model is Run else ("run_id", fresh)
            values, table = ", ".join(changed.get(name, f'real."{name}"') for name in columns), model._meta.db_table
            names = ", ".join(f'"{name}"' for name in columns)
            copies = f"SELECT {values} FROM copy, {table} real WHERE real.{own} = %s"
            cursor.execute(f"INSERT INTO {table} ({names}) {copies}", [run.id])
        cursor.execute("VACUUM ANALYZE")
        cursor.execute("CHECKPOINT")
    print(*(f"{model.objects.count():,} {model.__name__}s" for model in (Run, Job, Timer, Event)), sep=", ")
    connection.close()
    connection.close_pool()


if __name__ == "__main__":
    given = contest.options(__doc__)
    with installation.server() as server:
        databases = {name: installation.new_database(server) for name in ("Crowded", "Empty")}
        fill(databases["Crowded"])
        contestants = dict.fromkeys(databases, contest.Contestant(rulith_steps.__name__))
        rounds = contest.rounds_of(contestants, given, databases.__getitem__)
    print(f"{workload.WORKFLOWS} x {workload.STEPS} steps. The target is 0.8.")
    contest.report(rounds, "step", {"crowded": ("Crowded", "Empty")}, given)
