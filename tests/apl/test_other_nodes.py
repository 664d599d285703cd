"""What validation says of forks, tables, waits, calls, schedules and forms; and the schema for editors."""

import json
from pathlib import Path

import jsonschema
import pytest

from tests.support.documents import agent, human, node, process, task
from tests.support.world import rulith

CHILD = process(task(), key="child", variables=[{"name": "amount", "required": True}, {"name": "paid"}])
ROUTES = {name: {"next": "done", "description": name} for name in ("yes", "no")}
ROW = {"when": "a > 1", "then": {"b": 1}}


def call(**fields):
    return node(
        "call", "call-process", **{"process": "child", "inputs": {"amount": "1"}, "outputs": {"x": "paid"}} | fields
    )


def table(*rules, **fields):
    return node("table", "decision-table", inputs={"a": "a"}, rules=rules, **fields)


def scheduled(**schedule):
    return process().replace('"type": "webhook"', f'"type": "webhook", "schedule": {json.dumps(schedule)}')


BROKEN = {
    "engine's own topics": process(task(service="rulith:action-x")),
    "'dome'. Did you mean 'done'?": process(node("fork", "parallel", branches=["dome", "work"]), task()),
    "at least 2": process(node("fork", "parallel", branches=["done"])),
    "such as P2D": process(node("wait", "timer", duration="P1W")),
    "'message'": process(node("wait", "message-catch")),
    "already waits": process(
        node("race", "event-gateway", events=[{"type": "signal", "signal": "s", "next": "done"}] * 2)
    ),
    "'c' is not": process(table({"when": "c > 1", "then": {"b": 1}})),
    "same": process(table(ROW, ROW | {"when": "a>1"}, hitPolicy="UNIQUE")),
    "Did you mean 'paid'?": process(call(outputs={"x": "payd"})),
    "requires 'amount'": process(call(inputs={})),
    "SyntaxError": process(node("js", "script", script="x = = 1")),
    "cannot have a 'next'": process(agent(routes=ROUTES, next="done")),
    "'route'": process(agent(routes=ROUTES, output_schema={"type": "object", "properties": {"route": {}}})),
    "go together": process(agent(delegates=[{"process": "child", "outputs": ["paid"], "approval": "required"}])),
    "Did you mean 'review'?": process(agent(reviewed_by={"node": "reviw", "accept": "ok"}), human()),
    "five fields": scheduled(cron="@daily"),
    "Did you mean 'Europe/Paris'?": scheduled(cron="0 8 * * *", time_zone="Europe/Parris"),
    "Did you mean 'string'?": '{"fields": [{"id": "a", "type": "strng"}]}',
}


def test_one_run_of_validate_gives_every_mistake_its_cause_and_remedy(tmp_path):
    (tmp_path / "child.yaml").write_text(CHILD)
    for index, source in enumerate(BROKEN.values()):
        (tmp_path / f"f{index}.yaml").write_text(source)

    found = {
        Path(each["file"]).stem: each["issues"] for each in json.loads(rulith("validate", tmp_path, "--json").stdout)
    }

    said = {
        words: " ".join(
            f"{e['message']} {e['suggestedResolution']}" for e in found[f"f{at}"] if e["severity"] == "ERROR"
        )
        for at, words in enumerate(BROKEN)
    }
    assert {words: text for words, text in said.items() if words not in text} == {}


@pytest.fixture(scope="module")
def editor():
    return jsonschema.Draft202012Validator(json.loads(rulith("schema").stdout))


def test_the_editors_schema_takes_good_documents_and_points_at_the_wrong_field(editor):
    good = process(call(on_error="done"), table(ROW), human(formKey="f", slaHours=2), agent(routes=ROUTES))

    assert list(editor.iter_errors(json.loads(good))) == []
    [error] = editor.iter_errors(json.loads(process(agent(max_turns=99))))
    assert error.json_path == "$.flow.nodes[1].max_turns"
