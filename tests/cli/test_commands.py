"""The client commands, each as a process of its own."""

import json
import signal
import socket
from pathlib import Path

import pytest

from tests.support.documents import SHOP_REFS, agent, human, process, task, tool_server
from tests.support.vendors import call, say, turns
from tests.support.world import Client, Instance, rulith, wait_until

STARTER = Path(__file__).parents[2] / "rulith/starter/documents"


def test_validate_needs_no_server_and_passes_the_starter():
    done = rulith("validate", STARTER)
    assert (done.returncode, done.stdout) == (0, "3 documents, 0 errors, 0 warnings.\n")


def test_validate_gives_file_line_column_cause_and_remedy(tmp_path):
    (tmp_path / "a.YML").write_text(process(agent(tools=["crm/find"]), task(next="dome")))

    done = rulith("validate", ".", "missing.yaml", cwd=tmp_path)

    assert (done.returncode, done.stderr) == (1, "")
    assert done.stdout.splitlines() == [
        "a.YML:23:11: warning: The tool server 'crm' is not known here. "
        "Deploy its tool-server document with or before this one.",
        "a.YML:31:9: error: There is no node 'dome'. Did you mean 'done'?",
        "missing.yaml:1:1: error: No such file or directory. Check the path.",
        "2 documents, 2 errors, 1 warning.",
    ]
    assert [each["valid"] for each in json.loads(rulith("validate", "--json", ".", cwd=tmp_path).stdout)] == [False]


def test_deploy_takes_a_folder_in_dependency_order_and_all_or_nothing(world):
    world.setenv("RULITH_AGENT_ALLOWED_TOOLS", "shop")
    (world.folder / "a.yaml").write_text(process(agent(tools=SHOP_REFS)))
    (world.folder / "z.yaml").write_text(tool_server("https://shop.example/mcp"))
    (world.folder / "m.yaml").write_text("version: abada.io/v1")
    broken = world.rulith("deploy", ".")
    assert (broken.returncode, broken.stderr, world.api.get("/processes")) == (1, "Nothing was deployed.\n", [])

    (world.folder / "m.yaml").unlink()
    assert (
        world.rulith("deploy", ".").stdout
        == "Deployed tool-server shop, version 1.\nDeployed process flow, version 1.\n"
    )


def test_deploy_shows_the_servers_refusal_at_its_line(world):
    (world.folder / "a.yaml").write_text(process(agent(model="llama-9")))
    done = world.rulith("deploy", "a.yaml")
    assert done.returncode == 1
    assert done.stdout.startswith("a.yaml:18:9: error: The model 'llama-9' is not on the allow-list.")


def test_start_reads_a_file_as_windows_saves_it_and_waits_for_the_end(world):
    world.deploy(process(task()))
    (world.folder / "in.json").write_bytes('\ufeff{\r\n "name": "Zoë", "total": 19.90\r\n}\r\n'.encode())

    with world.worker({"work": lambda job: {"id": 9007199254740993}}):
        done = world.rulith("start", "flow", "--input", "@in.json", "--wait")

    assert done.returncode == 0
    assert (
        done.stdout.partition("\n")[2]
        == 'COMPLETED\n{\n  "name": "Zoë",\n  "total": 19.90,\n  "id": 9007199254740993\n}\n'
    )


def test_start_prints_the_id_and_a_wait_ends_at_an_incident(world):
    condition = {"id": "if", "type": "condition", "rules": [{"if": "late", "then": "done"}]}
    world.deploy(process(condition))
    assert (
        Instance(world.api, world.rulith("start", "flow", "--input", '{"late": true}').stdout.strip()).status
        == "COMPLETED"
    )

    refused = world.rulith("start", "flow")
    assert (refused.returncode, refused.stdout, "there is no variable late" in refused.stderr) == (1, "", True)

    world.deploy(process({"id": "nap", "type": "timer", "duration": "PT1S", "next": "if"}, condition))
    waiting = world.spawn("start", "flow", "--wait", "--json", env=world.environment())
    wait_until(lambda: world.advance(1) or waiting.poll() is not None)
    assert (waiting.returncode, "there is no variable late" in waiting.log.read_text()) == (1, True)


@pytest.mark.parametrize(
    ("arguments", "settings", "words"),
    [
        (["start", "flow", "--input", "{'a': 1}"], {}, "line 1, column 2"),
        (["start", "flow", "--input", "in.json"], {}, "--input @in.json"),
        (["start", "flwo"], {}, "There is no process 'flwo'"),
        (["start", "flow"], {"ENGINE_URL": "", "ENGINE_TOKEN": ""}, "Start `rulith up`"),
        (["start", "flow"], {"ENGINE_URL": "http://127.0.0.1:56o1"}, "must look like"),
        (["agent-worker"], {"AGENT_MAX_TASKS": "lots"}, "RULITH_AGENT_MAX_TASKS is 'lots'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistake_is_one_line(world, client_cli, arguments, settings, words):
    for name, value in settings.items():
        world.setenv(f"RULITH_{name}", value)
    status, output, errors = client_cli(*arguments)
    assert (status, output, len(errors.splitlines()), words in errors) == (1, "", 1, True), errors


@pytest.mark.parametrize(
    ("module", "words"), [("nowhere", "There is no module nowhere"), ("mine", "Send a valid token")]
)
def test_a_worker_that_cannot_start_says_one_line_and_exits_with_1(world, module, words):
    (world.folder / "mine.py").write_text(HANDLERS)
    done = world.rulith("task-worker", module, ENGINE_TOKEN="wrong")
    assert (done.returncode, done.stdout, len(done.stderr.splitlines()), words in done.stderr) == (1, "", 1, True)


def test_token_create_prints_a_token_and_nothing_else(world):
    world.run(human())
    done = world.rulith("token", "create", "clerk", "--group", "abada-task-user", "--group", "finance")
    clerk = Client(world.url, done.stdout.removesuffix("\n"))
    assert (len(clerk.get("/tasks")), clerk.refusal("GET", "/instances")["status"], done.stderr) == (1, 403, "")

    assert "exists with other groups" in world.rulith("token", "create", "clerk").stderr
    world.rulith("token", "revoke", "clerk")
    assert clerk.refusal("GET", "/tasks")["status"] == 401


@pytest.mark.thorough
def test_djangos_own_commands_work_too():
    assert "no issues" in rulith("check").stdout


HANDLERS = """
import pathlib, time
from rulith.worker import handler

@handler("work")
def work(job):
    pathlib.Path("started").touch()
    while not pathlib.Path("go").exists():
        time.sleep(0.02)
    return {"done": True}
"""


def test_a_task_worker_finishes_its_job_on_sigterm_and_takes_no_other(world):
    (world.folder / "workers.py").write_text(HANDLERS)
    run = world.run(task("first"), task("second"))
    worker = world.spawn("task-worker", "workers", env=world.environment(world.worker_api.token))
    wait_until((world.folder / "started").exists)

    worker.send_signal(signal.SIGTERM)
    wait_until(lambda: "Stopping" in worker.log.read_text())
    (world.folder / "go").touch()

    assert worker.wait(60) == 0
    world.advance(1)  # A poll that was under way may have claimed the next Job, and handed it back.
    assert (run.variables, run.at, run.job["status"]) == ({"done": True}, "second", "OPEN")


@pytest.mark.thorough
def test_a_remote_agent_worker_needs_only_the_specs_variables(world):
    world.model(turns(call(("shop__get_order", {"order_id": "A-17"})), say("Shipped.")))
    shop = world.shop(token="shop-secret-token")
    run = world.run(agent(tools=SHOP_REFS))
    assert "none is polling abada:agent" in run.waiting
    settings = {
        "ENGINE_URL": f"{world.url}/api",
        "ENGINE_TOKEN": world.worker_api.token,
        "AGENT_ALLOWED_TOOLS": "shop",
        "AGENT_WORKER_ID": "far-away",
    }

    world.spawn(
        "agent-worker", env={"HOME": str(world.folder)} | {f"ABADA_{name}": value for name, value in settings.items()}
    )

    wait_until(lambda: run.status == "COMPLETED")
    assert (run.job["workerId"], len(shop.received)) == ("far-away", 1)


def test_a_worker_waits_for_an_engine_that_is_not_up_yet_and_then_gives_up(world):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        (world.folder / "mine.py").write_text(HANDLERS)
        done = world.rulith(
            "task-worker",
            "mine.py",
            ENGINE_URL=f"http://127.0.0.1:{silent.getsockname()[1]}",
            TASK_STARTUP_RETRY_MS=1500,
        )
    assert done.returncode == 1
    assert done.stderr.count("Trying again") >= 1
    assert done.stderr.endswith("did not answer (ConnectError).\n")
