import re
import shlex
from pathlib import Path

import pytest

from tests.support.world import Client, Instance, wait_until

TUTORIAL = Path(__file__).parents[2] / "docs/governance-tutorial.md"


@pytest.mark.thorough
def test_the_tutorial_prints_what_it_shows(here, cli, monkeypatch):
    """In its output, … stands for any text. Words in bold are what the reader does, or waits for."""
    here.up()
    monkeypatch.setenv("RULITH_DATA_DIR", str(here.home))
    run_id = ""
    for done, kind, name, body in re.findall(
        r"\*\*(approve|completed)\*\*|^```(\w+) ?(\S*)\n(.*?)^```", TUTORIAL.read_text(), re.M | re.S
    ):
        run = Instance(here.api, run_id)
        if done == "approve":
            [task] = wait_until(lambda run=run: run.tasks)
            for person in ("first", "second"):
                token = here.api.post("/tokens", {"name": person, "groups": ["rulith-task-user", "finance"]})["token"]
                Client(f"http://127.0.0.1:{here.port}", token).post(
                    f"/tasks/{task['id']}/decision", {"outcome": "approve"}
                )
            wait_until(lambda run=run: "Checking with the bank." in run.waiting)
            assert here.refunds == ["49.90"]
        elif done:
            wait_until(lambda run=run: run.status == "COMPLETED")
        elif name:
            Path(name).write_text(Path(name).read_text().partition("tools:")[0] + body)
        for command, shown in (
            re.findall(r"^\$ rulith (.*)\n((?:(?!\$ ).*\n)*)", body, re.M) if kind == "console" else []
        ):
            command, _, target = command.replace("RUN_ID", run_id).partition(" > ")
            status, printed, complaint = cli(*shlex.split(command))
            assert status == 0, complaint
            if target:
                Path(target).write_text(printed)
            elif shown == "RUN_ID\n":
                run_id = printed.strip()
            else:
                assert re.fullmatch(".*".join(map(re.escape, shown.split("…"))), printed, re.S), printed
    assert here.refunds == ["49.90", "119.99"]
