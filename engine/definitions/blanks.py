"""The text that a new document of each kind begins with."""

from uuid import UUID

from engine import library
from engine.apl import palette
from engine.apl.flow_edits import unused
from engine.definitions import drafts
from engine.library import Draft
from engine.protocol.documents.kinds import AGENT, CAPABILITY, FORM, PROCESS, TOOL_SERVER

_CAPABILITY = """format: rulith.capability/v1
name: KEY
version: 1

sources:
  shop: { type: http, access: write }

facts:
  request: { from: input, key: [], fields: { order: text, amount: number } }
  paid: { from: shop, key: [order], fields: { order: text } }

actions:
  pay:
    tool: shop.pay@1
    source: shop
    effect: write
    idempotency: key
    when: 'request(order: O, amount: A)'
    args: { order: O, amount: A }
    once_per: [O]
    match: folded
    returns: 'paid(order: O).'

constitution:
  - id: large-payment
    text: Finance approves a large payment.
    action: pay
    require: 'pay(amount: A), A <= 100'
    else: { review: [finance] }

cases:
  payment:
    goal: Pay for the order.
    opens: request
    outcomes: { done: 'request(order: Order), paid(order: Order)' }
"""

_AGENT = """format: rulith.agent/v1
name: KEY
capabilities: [CAPABILITY]
instructions: Do what the goal asks, and no more.
"""

_TOOL_SERVER = """name: KEY
transport: streamable-http
url: https://tools.example.com/mcp
tools:
  look_up: { policy: read }
"""

_FORM = """title: New form
fields:
  - { id: note, type: string, label: Note }
"""

_TEXTS = {CAPABILITY: _CAPABILITY, AGENT: _AGENT, TOOL_SERVER: _TOOL_SERVER, FORM: _FORM}


def of(project_id: UUID, kind: str) -> tuple[str, str]:
    """A key that no deployed document and no open draft has, and a text with that key."""
    deployed = library.live(project_id, kind).values_list("key", flat=True)
    drafted = Draft.objects.filter(project=project_id, state__in=drafts.OPEN).values_list("title", flat=True)
    taken = {key.partition("@")[0] for key in [*deployed, *drafted]}
    if kind == PROCESS:
        # It has no `key`, so that the key follows the name that its author gives it.
        key = unused("new_process", taken, "_")
        return key, palette.BLANK.replace("New process", key.replace("_", " ").capitalize())
    key = unused(f"new-{kind}", taken)
    capability = library.live(project_id, CAPABILITY).values_list("key", flat=True).first() or "new-capability@1"
    return key, _TEXTS[kind].replace("KEY", key).replace("CAPABILITY", capability)
