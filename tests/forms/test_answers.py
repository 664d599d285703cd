"""Forms as the API enforces them, and what else a Task asks of people."""

from decimal import Decimal

import pytest

from tests.support.documents import human

CASES = [
    ({"type": "string", "required": True}, "a", {None: "required", 5: "type", " ": "required"}),
    ({"type": "string", "minLength": 2, "maxLength": 3}, "éé", {"a": "minLength", "abcd": "maxLength"}),
    ({"type": "textarea", "pattern": "(a+)+b"}, "aab", {"a" * 5000: "pattern", "aab!": "pattern"}),
    ({"type": "email"}, "a@example.com", {"a@": "format"}),
    ({"type": "url"}, "https://example.com", {"javascript:alert(1)": "format"}),
    ({"type": "number", "min": 1, "max": 10**20}, 9007199254740993, {0: "min", 10**21: "max", "5": "type"}),
    ({"type": "currency", "currency": "EUR"}, Decimal("19.90"), {Decimal("1.999"): "currency"}),
    ({"type": "currency", "currency": "JPY"}, 500, {Decimal("1.5"): "currency"}),
    ({"type": "select", "options": ["a", {"value": "b", "label": "B"}]}, "b", {"B": "options"}),
    ({"type": "multiselect", "options": ["a", "b"], "max": 1}, ["a"], {("a", "b"): "max", ("a", "a"): "options"}),
    ({"type": "boolean", "required": True}, True, {False: "required", "yes": "type"}),
    ({"type": "date", "min": "2027-01-01"}, "2027-03-04", {"03/04/2027": "format", "2026-12-31": "min"}),
    ({"type": "datetime"}, "2027-01-31T09:00:00+01:00", {"2027-01-31T09:00:00": "format"}),
]


def complete(client, run, **variables):
    return client.send("POST", f"/tasks/{run.tasks[0]['id']}/complete", variables)


@pytest.mark.parametrize(("field", "good", "bad"), CASES, ids=[case[0]["type"] for case in CASES])
def test_each_rule_is_enforced_and_a_good_value_is_kept_as_given(world, field, good, bad):
    world.form({"id": "x", **field})
    run = world.run(human(formKey="details"))

    for value, rule in bad.items():
        refusal = complete(world.api, run, x=value)
        assert (refusal.status_code, [each["rule"] for each in refusal.json()["details"]["violations"]]) == (
            422,
            [rule],
        )
    complete(world.api, run, x=good, extra=1)

    assert (run.status, repr(run.variables)) == ("COMPLETED", repr({"x": good, "extra": 1}))


def test_what_is_kept_is_the_text_that_was_checked(world):
    kinds = {"code": {"type": "string", "maxLength": 3}, "day": {"type": "date"}, "note": {"type": "textarea"}}
    world.form(*({"id": name, **field} for name, field in kinds.items()))
    run = world.run(human(formKey="details"))

    complete(world.api, run, code="\n EUR   ", day=" 2027-1-5", note="a\r\nb")

    assert run.variables == {"code": "EUR", "day": "2027-01-05", "note": "a\nb"}


def test_a_hidden_field_is_dropped_and_an_existing_value_satisfies_required(world):
    why = {"id": "why", "type": "string", "required": True, "visible_when": "ok == false"}
    world.form({"id": "name", "type": "string", "required": True}, {"id": "ok", "type": "boolean"}, why)
    run = world.run(human(formKey="details"), name="given")

    assert complete(world.api, run, ok=False).json()["details"]["violations"][0]["field"] == "why"
    complete(world.api, run, ok=True, why="unseen")

    assert run.variables == {"name": "given", "ok": True}


def test_a_task_keeps_the_form_that_its_process_was_deployed_with(world):
    world.form({"id": "old", "type": "string"})
    run = world.run(human(formKey="details"))

    world.form({"id": "new", "type": "string", "required": True})

    assert world.api.get(f"/tasks/{run.tasks[0]['id']}/form")["fields"][0]["id"] == "old"
    assert world.api.get("/forms/details")["fields"][0]["id"] == "new"
    assert complete(world.api, run).is_success


def test_double_sign_off_takes_the_same_answer_from_two_people(world):
    first, second = (world.client(name, "rulith-task-user", "finance") for name in ("first", "second"))
    run = world.run(human(requireDoubleSignOff=True))

    assert complete(first, run, amount=5).json()["status"] == "Signed"
    assert complete(first, run, amount=5).status_code == 403
    assert complete(second, run, amount=50).json()["status"] == "Signed"
    assert run.variables == {}
    complete(first, run)

    assert (run.status, run.variables) == ("COMPLETED", {"amount": 50})
