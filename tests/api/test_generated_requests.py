"""schemathesis sends each route of the OpenAPI document requests that fit it, and requests that do not."""

from contextlib import suppress
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis.errors import Unsatisfiable

from engine.protocol.errors import ProviderTestFailed
from tests.console.scenes import awaiting_approval


def refuse(*_):
    raise ProviderTestFailed("No made-up address is called.")


@pytest.mark.parametrize("examples", [1, pytest.param(40, marks=pytest.mark.slow)])
def test_no_route_answers_500(world, monkeypatch, examples):
    import schemathesis

    run, _ = awaiting_approval(world)
    real = {
        "/instances/": run.id,
        "/tasks/": run.tasks[0]["id"],
        "/jobs/": run.job["jobId"],
        "/external-tasks/": run.job["jobId"],
    }
    monkeypatch.setattr("engine.providers.hooks.client", SimpleNamespace(try_model=refuse, list_models=refuse))
    monkeypatch.setattr("engine.runs.leases.MAX_WAIT_MS", 10)
    world.setenv("RULITH_WORK_OVERDUE_SECONDS", "3600")  # No worker runs here, and that probe would rightly say so.
    schema = schemathesis.openapi.from_url(f"{world.url}/api/openapi.json")
    # The first two are other names for the same routes, and the stream never ends.
    schema = schema.exclude(path_regex="/projects/.+|/process-instances/|/stream$")
    statuses, failed = [], []
    modes = [schemathesis.GenerationMode.POSITIVE, schemathesis.GenerationMode.NEGATIVE]

    def send(case):
        for prefix, id in real.items():
            if f"{prefix}{{id}}" in case.path and case.method != "DELETE":
                case.path_parameters["id"] = id
        response = case.call(headers={"Authorization": f"Bearer {world.api.token}"})
        statuses.append(response.status_code)
        failed.extend(
            [(case.method, case.formatted_path, case.query, case.body)] if response.status_code >= 500 else []
        )

    quick = settings(max_examples=examples, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
    for operation in (result.ok() for result in schema.get_all_operations()):
        for mode in modes[: 1 + (examples > 2)]:
            with suppress(Unsatisfiable):
                quick(given(operation.as_strategy(generation_mode=mode))(lambda case: send(case)))()
    assert failed == []
    assert {200, 400, 404} <= set(statuses)
