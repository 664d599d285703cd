"""What holds for every route: tokens, groups, errors, paging and Idempotency-Key."""

import base64
import re
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import httpx
import pytest

from engine.access.models import DEFAULT_PROJECT, Project
from tests.support.documents import human, process, tool_server


def operations(world):
    paths = httpx.get(f"{world.url}/api/openapi.json").json()["paths"]
    return [
        (method.upper(), path, operation) for path, methods in paths.items() for method, operation in methods.items()
    ]


def test_the_openapi_document_is_consistent_and_its_page_needs_no_cdn(world):
    found = operations(world)
    assert len({operation["operationId"] for _, _, operation in found}) == len(found)
    for _, path, operation in found:
        assert {each["name"] for each in operation["parameters"] if each["in"] == "path"} == set(
            re.findall(r"\{(\w+)\}", path)
        )
    assets = re.findall(r'(?:src|href)="([^"]+)"', httpx.get(f"{world.url}/api/docs").text)
    assert {httpx.get(world.url + asset).status_code for asset in assets} == {200}


def test_a_project_sees_only_its_own(world):
    run = world.run(human())
    other = f"/projects/{Project.objects.get_or_create(name='Other')[0].id}"

    assert [world.api.get(f"{other}/{name}") for name in ("processes", "instances", "tasks", "jobs")] == [[]] * 4
    assert world.api.refusal("DELETE", f"{other}{run.path}")["status"] == 404
    assert world.api.refusal("POST", f"{other}/tasks/{run.tasks[0]['id']}/complete")["status"] == 404
    assert world.api.refusal("GET", f"/projects/{uuid4()}/instances")["status"] == 404
    assert world.api.get(f"/projects/{DEFAULT_PROJECT}{run.path}")["status"] == "RUNNING"


def test_lists_are_paged_and_filtered(world):
    world.deploy(process(human()))
    runs = [world.start() for _ in range(3)]
    runs[0].cancel()

    response = world.api.send("GET", "/processes/instances?size=2&page=1")

    assert [each["id"] for each in response.json()] == [runs[0].id]
    assert [response.headers[f"X-{name}"] for name in ("Page", "Page-Size", "Total-Count", "Total-Pages")] == [
        "1",
        "2",
        "3",
        "2",
    ]
    assert len(world.api.get("/processes/instances?status=RUNNING&processDefinitionId=flow")) == 2


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "words"),
    [
        ("POST", "/processes/flow/start", '{"a": 1,}', 400, "line 1, column"),
        ("POST", "/processes/flow/start", "[1]", 400, "The body"),
        ("POST", "/processes/flow/start", '{"a":' * 100 + "1" + "}" * 100, 400, "nested more than 64"),
        ("POST", "/processes/flwo/start", "{}", 404, "Did you mean 'flow'?"),
        ("POST", "/processes/start", "{}", 400, "processId: Field required"),
        ("POST", "/processes/deploy", "{}", 400, "file: Field required"),
        ("POST", "/external-tasks/fetch-and-lock", '{"workerId": "a\\u0000"}', 400, "workerId"),
        ("GET", "/processes?key=a%00", None, 400, "NUL"),
        ("GET", "/instances?size=101", None, 400, "size"),
        ("GET", "/instances/not-an-id", None, 404, "no such route"),
        ("PATCH", "/processes", None, 405, "GET"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_request_gets_v1s_error_body_and_its_cause(world, method, path, body, status, words):
    world.deploy(process(human()))
    refusal = world.api.refusal(method, path, body)
    assert (refusal["status"], list(refusal)[:5]) == (status, ["timestamp", "status", "code", "message", "path"])
    assert words in refusal["message"]


def test_one_idempotency_key_starts_one_instance(world):
    world.deploy(process(human()))
    keyed = {"headers": {"Idempotency-Key": "order-17"}}
    assert world.api.refusal("POST", "/processes/typo/start", {"n": 1}, **keyed)["status"] == 404  # Stores nothing.

    with ThreadPoolExecutor(4) as pool:
        replies = list(pool.map(lambda _: world.api.post("/processes/flow/start", {"n": 1}, **keyed), range(4)))

    assert [{"processInstanceId": each["id"]} for each in world.api.get("/instances")] * 4 == replies
    assert world.api.refusal("POST", "/processes/flow/start", {"n": 2}, **keyed)["code"] == "IDEMPOTENCY_CONFLICT"


def test_a_repeated_upload_is_the_same_request(world):
    upload = {"files": {"file": process(human())}, "headers": {"Idempotency-Key": "k"}}
    assert [world.api.post("/processes/deploy", **upload)["changed"] for _ in range(2)] == [True, True]


def test_a_tool_server_can_be_deployed_as_a_resource(world):
    content = base64.b64encode(tool_server("https://shop.example/mcp").encode()).decode()
    done = world.api.post(
        f"/projects/{DEFAULT_PROJECT}/resources", {"name": "shop.yaml", "kind": "TOOL_SERVER", "contentBase64": content}
    )
    assert (done["kind"], done["processDefinitionId"]) == ("tool-server", "shop")


def test_a_tool_credential_is_write_only(world):
    world.api.put("/tool-credentials/shop-key", {"secret": " pasted-secret\n"})
    assert [list(each) for each in world.api.get("/tool-credentials")] == [["name", "savedAt"]]
    assert "one line" in world.api.refusal("PUT", "/tool-credentials/shop-key", {"secret": "a\r\nX-Evil: 1"})["message"]


def test_a_caller_past_the_rate_limit_is_told_to_wait(world, monkeypatch):
    from engine.api.root import api

    monkeypatch.setattr(api.throttle[0], "num_requests", 2)
    monkeypatch.setattr(api.throttle[0], "duration", 3600)
    eager = world.client("eager", "rulith-operator")
    assert [eager.send("GET", "/instances").status_code for _ in range(3)] == [200, 200, 429]


def test_a_keyed_upload_without_its_file_is_refused(world):
    without_the_at_sign = {"file": (None, "refund.yaml")}
    world.api.refusal("POST", "/processes/deploy", files=without_the_at_sign, headers={"Idempotency-Key": "k"})


def test_a_reason_and_the_names_of_variables_have_limits(world):
    run = world.run(human())
    too_many = {"modifications": {f"v{at}": {"value": 1} for at in range(1001)}}
    assert "1,000 variables" in world.api.refusal("PATCH", f"{run.path}/variables", too_many)["message"]
    assert "4,000" in world.api.refusal("DELETE", run.path, {"reason": "x" * 4001})["message"]
