"""A model writes a draft. The work is a process like any other, so it is journaled, priced and held to limits."""

import re
from pathlib import Path
from uuid import UUID

from django.db import transaction

from engine import library
from engine.access.models import Principal
from engine.access.permissions import ENGINE, starter
from engine.apl import palette
from engine.apl.process import check_process
from engine.apl.tool_servers import check_tool_server
from engine.board.recipe import Recipe
from engine.cases import recipes
from engine.definitions import deploy, drafts
from engine.library import Draft, Version
from engine.processes import driver
from engine.protocol import exact
from engine.protocol.documents.kinds import AGENT, CAPABILITY, FORM, PROCESS, TOOL_SERVER
from engine.protocol.errors import InvalidRequest, NotFound, Refused
from engine.protocol.exact import Json
from engine.providers.directory import SCRIPTED, Directory

KEY = "rulith_authoring"
MAX_REQUEST, MAX_DOCUMENT, MAX_PROBLEMS = 10_000, 60_000, 20
_FENCED = re.compile(r"^```\w*\n(.*)^```", re.DOTALL | re.MULTILINE)


def available(project_id: UUID) -> Json:
    """What a document of this project can refer to."""
    servers = [library.loaded(each.id, check_tool_server)[1] for each in library.live(project_id, TOOL_SERVER)]
    return {
        "models": Directory().allowed_models,
        "tools": [f"{server.name}/{tool}" for server in servers for tool in server.tools],
        "processes": {each.key: _variables(each.id) for each in library.live(project_id, PROCESS).exclude(key=KEY)},
        "agents": {each.key: _case_inputs(recipes.recipe(each.id)) for each in library.live(project_id, AGENT)},
        "capabilities": list(library.live(project_id, CAPABILITY).values_list("key", flat=True)),
        "forms": list(library.live(project_id, FORM).values_list("key", flat=True)),
    }


def _case_inputs(recipe: Recipe) -> dict[str, list[str]]:
    return {name: list(recipe.program.declarations[case.spec.opens].fields) for name, case in recipe.cases.items()}


def _variables(process_id: UUID) -> list[Json]:
    declared = library.loaded(process_id, check_process)[1].metadata.variables or []
    return [{"name": each.name, "required": each.required} for each in declared]


def palette_names(known: Json, own_key: str = "") -> dict[str, str]:
    """What makes the palette's nodes valid in this project. The process `own_key` cannot call itself."""
    cases = ((agent, *case) for agent, own in known["agents"].items() for case in own.items())
    agent, case, fields = next(cases, ("an-agent", "a_case", []))
    process = next((key for key in known["processes"] if key != own_key), "a_process")
    declared = [each["name"] for each in known["processes"].get(process, [])] or ["item", "result"]
    required = [each["name"] for each in known["processes"].get(process, []) if each["required"]]
    return {
        "AGENT": agent,
        "CASE": case,
        "INPUTS": _passed_on(fields),
        "PROCESS": process,
        "REQUIRED": _passed_on(required),
        "ITEM": declared[0],
        "OTHERS": _passed_on([name for name in required if name != declared[0]]),
        "RESULT": declared[-1],
    }


def _passed_on(names: list[str]) -> str:
    return "{" + ", ".join(f"{name}: {name}" for name in names) + "}"


def why_unavailable() -> str:
    """Empty if the Default model can be asked for a draft."""
    if (Directory().default_model or "").startswith(SCRIPTED):
        return "The Default model is scripted, and cannot write a draft. Choose a real one in Settings, AI Providers."
    return ""


@transaction.atomic
def ask(actor: Principal, project_id: UUID, request: str, source: str = "", base: Version | None = None) -> Draft:
    """Always into a new draft, so that nobody's text is overwritten."""
    request = exact.printable(request.strip())
    draft = drafts.create(actor, project_id, source or palette.BLANK, base, request=request, state=Draft.State.WRITING)
    if not 0 < len(request) <= MAX_REQUEST or len(source) > MAX_DOCUMENT:
        raise InvalidRequest(
            f"Say what you want in up to {MAX_REQUEST:,} characters, of a document of up to {MAX_DOCUMENT:,}."
        )
    if reason := why_unavailable():
        raise Refused(reason)
    deploy.deploy(ENGINE, project_id, Path(__file__).with_name("authoring.apl.yaml").read_bytes())
    known = available(project_id)
    examples = [palette.ready(kind, lines[0], "done", palette_names(known)) for kind, lines in palette.READY.items()]
    variables = {"request": request, "document": draft.source, "problems": [], "examples": examples, "available": known}
    draft.run_id = driver.start(starter(actor.name, actor.id, project_id), project_id, KEY, variables).id
    draft.save()
    return draft


def written_by(run_id: str) -> Draft:
    """The draft that this Run is writing. A user's process that names the authoring topics gets none."""
    draft = Draft.objects.filter(run_id=run_id, state=Draft.State.WRITING).first()
    if draft is None:
        raise NotFound("No draft waits for this Run.")
    return draft


@transaction.atomic
def take(run_id: str, answer: str) -> Json:
    """Keep what the model wrote, and say what is wrong with it."""
    draft, fenced = written_by(run_id), _FENCED.search(answer)
    draft = drafts.get(ENGINE, draft.project_id, draft.id, lock=True)
    drafts.write(draft, (fenced[1] if fenced else answer).strip() + "\n", draft.changed_by)
    document = deploy.validate(ENGINE, draft.project_id, draft.source, draft.title)
    problems = [
        f"Line {each.line}: {each.cause} {each.remedy}" for each in document.problems if each.severity == "ERROR"
    ]
    if not problems and draft.base and (document.kind, document.key) != (draft.base.kind, draft.base.key):
        problems.append(f"It must still be the {draft.base.kind} '{draft.base.key}'.")
    return {"document": draft.source, "problems": problems[:MAX_PROBLEMS]}


def keep_test_results(run_id: str, results: list[Json]) -> None:
    Draft.objects.filter(run_id=run_id, state=Draft.State.WRITING).update(test_results=results)


def finish(run_id: str) -> None:
    Draft.objects.filter(run_id=run_id, state=Draft.State.WRITING).update(state=Draft.State.DRAFT)
