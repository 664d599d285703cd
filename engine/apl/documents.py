"""The one way in for documents of every kind: tell the kind, read, and check."""

from dataclasses import dataclass, field

from engine.apl import yaml_text
from engine.apl.checking import Checker, Surroundings
from engine.apl.problems import Problem, Unreadable, has_errors
from engine.apl.process import Process, check_process
from engine.apl.tool_servers import ToolServer, check_tool_server

PROCESS, TOOL_SERVER = "process", "tool-server"
DEPLOY_ORDER = (TOOL_SERVER, PROCESS)  # A kind refers only to kinds before it.


@dataclass
class Document:
    source: str = ""
    kind: str = PROCESS
    tree: yaml_text.Tree | None = None
    problems: list[Problem] = field(default_factory=list)
    definition: Process | ToolServer | None = None

    @property
    def valid(self) -> bool:
        return not has_errors(self.problems)

    @property
    def rank(self) -> int:
        return DEPLOY_ORDER.index(self.kind)


def read(source: str | bytes) -> Document:
    document = Document()
    try:
        # Line ends are not content: the same file saved on Windows is the same version.
        document.source = yaml_text.decode(source).replace("\r\n", "\n").replace("\r", "\n")
        tree = yaml_text.read(document.source)
        document.kind, document.tree = _kind_of(tree), tree
    except Unreadable as unreadable:
        document.problems.append(unreadable.problem)
    return document


def _kind_of(tree: yaml_text.Tree) -> str:
    keys = tree.value.keys() if isinstance(tree.value, dict) else set()
    if keys & {"flow", "metadata"}:
        return PROCESS
    if keys & {"transport", "tools", "url"}:
        return TOOL_SERVER
    if "version" in keys:
        return PROCESS
    raise Unreadable(
        *tree.place(()),
        "The file is empty." if tree.value is None else "This is neither a process nor a tool server.",
        "A process starts with 'version: abada.io/v1'; a tool server has 'name', 'transport', 'url' and 'tools'.",
    )


def check(document: Document, surroundings: Surroundings) -> Document:
    """Fill in the document's problems and, as far as it can be built, its definition."""
    if document.tree is not None:
        if document.kind == PROCESS:
            checker = Checker(document.tree, surroundings)
            document.definition = check_process(checker)
        else:
            checker = Checker(document.tree, surroundings, unknown_fields="ERROR")
            document.definition = check_tool_server(checker)
        document.problems = sorted(set(checker.problems), key=lambda each: (each.line, each.column, each.cause))
    return document


def load(source: str) -> Process | ToolServer:
    """Read a stored document. It passed the checks of its day, and is not held to newer ones."""
    definition = check(read(source), Surroundings()).definition
    assert definition is not None
    return definition
