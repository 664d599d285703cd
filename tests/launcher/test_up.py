"""`rulith up`, as real processes. The Console's tests approve its first refund in a browser."""

import json
import shlex
import shutil
import signal
import socket
from contextlib import suppress
from unittest.mock import Mock

import psutil
import psycopg
import pytest
from psycopg.conninfo import make_conninfo

from rulith.launcher import shared_worker
from tests.support.documents import process, task
from tests.support.installation import Installation
from tests.support.world import RULITH, Client, Instance, spawn, wait_until


def one_line(done):
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (1, "", 1), done.stderr
    return done.stderr


def children_of(here):
    """The launcher's Python children, by their module and arguments, without options."""
    commands = {" ".join(child.cmdline()): child for child in psutil.Process(here.process.pid).children()}
    return {
        command.partition(" -m ")[2].partition(" --")[0]: child
        for command, child in commands.items()
        if " -m " in command
    }


@pytest.mark.thorough
def test_a_waiting_approval_survives_kill_9_a_restore_and_a_new_key_and_pays_once(here):
    here.up()
    [waiting] = here.api.get("/tasks")
    assert "It is scripted, not an AI" in here.output
    assert (here.home / "keys.json").stat().st_mode & 0o077 == 0
    assert "already running" in one_line(here.rulith("up", "--port", "1"))

    for each in [psutil.Process(here.process.pid), *here.family]:
        with suppress(psutil.NoSuchProcess):
            each.kill()
    first_link, first_keys = here.output, json.loads((here.home / "keys.json").read_text())
    assert "guard it" in here.rulith("backup", "saved.zip").stdout
    assert "is not empty" in one_line(here.rulith("restore", "saved.zip"))

    here.home = here.folder / "restored"
    here.env["RULITH_DATA_DIR"] = str(here.home)
    checklist = here.rulith("restore", "saved.zip").stdout
    assert waiting["processInstanceId"] in checklist
    assert here.rulith("rotate-key").returncode == 0
    keys = json.loads((here.home / "keys.json").read_text())
    assert {name for name in keys if keys[name] != first_keys.get(name)} == {"encryption_key"}
    here.up()

    run = Instance(here.api, waiting["processInstanceId"])
    assert (here.api.get("/tasks"), run.job["status"], here.refunds) == ([waiting], "AWAITING_APPROVAL", [])
    assert here.output != first_link
    children_of(here)["rulith.launcher.shared_worker agent"].kill()
    run.decide("approve")
    wait_until(lambda: "restored from a backup" in run.waiting)
    assert ("restored from a backup" in here.output, here.refunds) == (True, [])

    setting, _, *lift = shlex.split(checklist.splitlines()[-1])
    here.env.update([setting.split("=")])
    assert here.rulith(*lift).returncode == 0
    wait_until(lambda: run.status == "COMPLETED")
    assert here.refunds == ["49.90"]
    assert [step["kind"] for step in run.steps].count("MODEL_CALL") == len(run.events("MODEL_CALL_COMPLETED")) == 3

    triage = here.rulith(
        "start",
        "ai_lead_triage",
        "--input",
        '{"company": "Acme", "employees": 80, "message": "Hi"}',
        "--wait",
        "--json",
    )
    assert json.loads(triage.stdout)["variables"]["follow_up"] == {"company": "Acme", "in_days": 2}
    assert "guard it" in here.rulith("backup", "while running.zip").stdout
    assert here.stop(signal.SIGINT) == 0
    assert "Traceback" not in here.output
    assert ("The shared worker stopped" in here.output, here.output.endswith("Stopping.\n")) == (True, True)


def test_a_part_of_the_shared_worker_that_fails_is_started_again(monkeypatch):
    monkeypatch.setattr(shared_worker, "RESTART_SECONDS", 0)
    part = Mock(side_effect=[OSError, None])
    shared_worker.keep_running("part", part).join(30)
    assert part.call_count == 2


@pytest.mark.thorough
def test_with_no_agent_an_instance_says_why_it_waits_and_goes_on_when_a_worker_appears(here):
    (here.folder / "mine.py").write_text('from rulith.worker import handler\nwork = handler("work")(lambda job: {})')
    here.up("--no-agent", "--handlers", "mine.py")
    assert set(children_of(here)) == {"granian", "rulith.launcher.shared_worker", "rulith.roles tasks mine.py"}
    assert not [each.path for each in psutil.Process(here.process.pid).memory_maps() if "psycopg" in each.path]
    run = Instance(here.api, here.api.get("/instances")[0]["id"])
    assert (run.status, run.at) == ("RUNNING", "settle")
    assert "none is polling abada:agent. Start `rulith agent-worker`" in run.waiting

    spawn(here.cleanup, here.folder, [*RULITH, "agent-worker"], here.env)
    wait_until(lambda: run.tasks)
    assert run.tasks[0]["kind"] == "TOOL_APPROVAL"

    here.stop(signal.SIGKILL)  # The launcher alone: its children must not outlive it.


@pytest.mark.thorough
def test_a_child_that_dies_is_started_again_even_the_database(here):
    (here.folder / "mine.py").write_text(
        'from rulith.worker import handler\nwork = handler("work")(lambda job: {"ok": 1})'
    )
    here.up("--no-starter", "--no-agent", "--handlers", "mine.py")
    assert here.api.get("/processes") == []
    assert set(children_of(here)) == {"granian", "rulith.roles sweeper", "rulith.roles tasks mine.py"}
    here.api.deploy(process(task()))

    for child in psutil.Process(here.process.pid).children():
        child.kill()
    wait_until(lambda: here.rulith("start", "flow").returncode == 0)

    wait_until(lambda: here.api.get("/instances?status=COMPLETED"))
    assert "The database stopped" in here.output
    assert here.stop(signal.SIGTERM) == 0


@pytest.mark.thorough
def test_database_url_takes_the_place_of_the_embedded_database(here, database_url):
    with psycopg.connect(database_url, autocommit=True) as admin:
        admin.execute("CREATE DATABASE own")
    here.env["DATABASE_URL"] = make_conninfo(database_url, dbname="own")
    here.up("--no-starter", "--no-agent")
    assert (here.api.get("/instances"), (here.home / "postgres").exists()) == ([], False)
    here.stop(signal.SIGTERM)

    (here.home / "keys.json").unlink()
    assert "encrypted under another key" in one_line(here.rulith("up", "--port", here.port))
    here.env["DATABASE_URL"] = make_conninfo(database_url, dbname="absent")
    assert "cannot be reached" in one_line(here.rulith("up", "--port", here.port))


@pytest.mark.thorough
def test_each_up_on_one_database_has_a_command_line_token_for_as_long_as_it_runs(here, database_url):
    with psycopg.connect(database_url, autocommit=True) as admin:
        admin.execute("CREATE DATABASE shared")
    here.env["DATABASE_URL"] = make_conninfo(database_url, dbname="shared")
    here.start("--no-starter", "--no-agent")
    second = Installation(here.folder, here.cleanup)
    second.home, second.env["DATABASE_URL"] = here.folder / "copy", here.env["DATABASE_URL"]
    shutil.copytree(here.home, second.home)  # For its keys, as a user would.

    def second_token():
        second.start("--no-starter", "--no-agent")
        return Client(here.url, json.loads((second.home / "server.json").read_text())["token"])

    before_a_kill = second_token()
    second.kill()
    after = second_token()
    assert [each.send("GET", "/tokens").status_code for each in (before_a_kill, after)] == [401, 200]
    second.stop(signal.SIGTERM)
    assert after.send("GET", "/tokens").status_code == 401
    assert here.rulith("stop", "project", "--reason", "drill").stdout.startswith("The project is stopped")


def test_a_taken_port_is_one_clear_line(here):
    with socket.create_server(("127.0.0.1", here.port)):
        assert "choose another with --port" in one_line(here.rulith("up", "--port", here.port))
