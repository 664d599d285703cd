"""What the editor shows of a text: its graph, its problems, its changes, and what deploying it involves."""

from console import diffs, forms, outline
from console.canvas import canvas
from console.pages import Request
from console.workbench import words
from engine import library
from engine.apl import palette
from engine.apl.nodes.script import SWITCH_ON, SWITCHED_OFF
from engine.apl.process import Process
from engine.definitions import dependants, deploy
from engine.library import Version
from engine.protocol import config
from engine.protocol.documents.kinds import CAPABILITY, PROCESS
from engine.protocol.exact import Json

# By the id of the element that each fills.
TEMPLATES = {
    "graph": "parts/graph",
    "problems": "designer/problems",
    "problem-count": "designer/problem_count",
    "changes": "designer/changes",
    "dependants": "designer/dependants",
    "start": "designer/start",
    "node": "designer/node",
}


def of(request: Request, source: str, form_key: str, chosen: str = "") -> Json:
    document = deploy.validate(request.user, request.project_id, source, form_key or "form")
    definition = document.definition
    live = library.every(request.project_id, document.kind, document.key).first() if definition else None
    drawing = None
    if definition and document.kind == PROCESS:
        drawing = canvas(definition, editable=True)
    elif definition and document.kind == CAPABILITY:
        drawing = canvas(outline.as_process(definition.recipe))
    unticked = unticked_dependants(request)
    return {
        "kind": document.kind,
        "key": document.key if definition else "",
        "problems": document.problems,
        "marks": [
            {"row": each.line - 1, "text": f"{each.cause} {each.remedy}", "type": each.severity.lower()}
            for each in document.problems
        ],
        "canvas": drawing,
        "no_canvas": "" if definition else "This is drawn once its text can be read.",
        "selected": {"id": chosen},
        "selectable": True,
        "live": live,
        "diff": diffs.between(live.source, source) if live else None,
        "same": "The text is the same as the live version's.",
        "dependants": [_dependant(each, unticked) for each in (dependants.of(live) if live else [])],
        "start_form": start_form(request, definition) if isinstance(definition, Process) else None,
    }


def _dependant(version: Version, unticked: set[tuple[str, str]]) -> Json:
    is_ticked = (version.kind, version.key) not in unticked
    return {"version": version, "kind": words.type_name(version.kind), "is_ticked": is_ticked}


def unticked_dependants(request: Request) -> set[tuple[str, str]]:
    """The kind and the key of each. One that the page did not list was not unticked, so it is updated."""
    names = set(request.POST.getlist("dependant")) - set(request.POST.getlist("update"))
    return {(kind, key) for kind, _, key in (name.partition(" ") for name in names)}


def start_form(request: Request, process: Process) -> forms.StartForm | None:
    """None for a process that declares no variables."""
    if not process.metadata.variables:
        return None
    form = forms.StartForm(process.metadata.variables, forms.posted(request, "start"))
    form.use_required_attribute = False  # The other buttons of the same form do not need them.
    for field in form.fields.values():
        field.widget.attrs["form"] = "draft"
    return form


def palette_entries(available: Json, own_key: str) -> list[Json]:
    """Each with what the project lacks for it, if anything."""
    lacks: dict[str, str] = {}
    if not available["processes"].keys() - {own_key}:
        lacks |= dict.fromkeys(["call-process", "for-each"], "Deploy another process first.")
    if not any(available["agents"].values()):
        lacks["case"] = "Deploy an Agent first."
    if not config.settings.scripts_enabled:
        lacks["script"] = f"{SWITCHED_OFF} {SWITCH_ON}"
    return [{"type": kind, "name": words.type_name(kind), "lacks": lacks.get(kind)} for kind in palette.READY]
