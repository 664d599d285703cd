"""`receipt` and `verify`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from uuid import UUID

import typer

from engine.protocol import exact
from engine.protocol.errors import InvalidRequest
from rulith.cli import connecting
from rulith.cli.documents import AsJson
from rulith.cli.files import opened, say

if TYPE_CHECKING:
    from engine.evidence.verifying import Findings

MAX_RECEIPT_BYTES = 1 << 28


def receipt(
    run_id: Annotated[UUID | None, typer.Argument()] = None,
    public_key: Annotated[bool, typer.Option("--public-key", help="Print the key that verifies receipts.")] = False,
) -> None:
    """Print the signed receipt of an ended Run, as JSON."""
    if public_key == (run_id is not None):
        raise InvalidRequest("Give either a Run's id or --public-key.")
    if public_key:
        print(connecting.client().request("GET", "/receipts/public-key")["pem"], end="")
    else:
        print(exact.readable(connecting.client().request("GET", f"/instances/{run_id}/receipt"), 1))


def verify(
    file: Annotated[Path, typer.Argument(metavar="RECEIPT_FILE")],
    key: Annotated[Path, typer.Option(metavar="KEY_FILE", help="What `rulith receipt --public-key` printed.")],
    as_json: AsJson = False,
) -> None:
    """Check a receipt, derive its outcome and verdicts again, and say who approved what. It needs no server."""
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
    from cryptography.hazmat.primitives.serialization import load_pem_public_key

    from engine.evidence import verifying
    from engine.protocol.receipts import Broken

    with opened(key) as pem, opened(file) as stored:
        try:
            public = load_pem_public_key(pem.read(4096).decode("utf-8-sig").encode())
        except (ValueError, UnsupportedAlgorithm):
            public = None
        if not isinstance(public, Ed25519PublicKey):
            raise InvalidRequest(
                f"{key}: this is not an Ed25519 public key in UTF-8. Save `rulith receipt --public-key`."
            )
        try:
            parsed = exact.parse(stored.read(MAX_RECEIPT_BYTES), exact.MAX_DEPTH + 8)  # Payloads stand some way down.
            findings = verifying.verify(parsed, public)
        except (exact.InvalidJson, Broken) as fault:
            say(f"{file}: NOT VERIFIED. {str(fault).rstrip('.')}.", sys.stderr)
            raise typer.Exit(1) from None
    if as_json:
        print(exact.readable(vars(findings), 2))
    else:
        _print(findings)


def _print(findings: "Findings") -> None:
    run = findings.run
    say(f"Verified: the chain of {findings.entries} entries is whole, and this key signed it.")
    say(f"The Run {run['id']} of {run['definition']}, started by {run['startedBy']}, is {run['status']}.")
    for each in findings.documents:
        say(f"Under the {each['kind']} {each['key']}, version {each['version']}, deployed by {each['deployedBy']}.")
    for each in findings.decisions:
        say(_decision(each))
    if outcome := findings.outcome:
        say(f"Its rules and evidence give the outcome again: {outcome['name']} {exact.readable(outcome['result'])}")
    if count := len(findings.verdicts):
        say(f"Its rules and evidence give the verdicts again, on {count} call{'' if count == 1 else 's'}.")
    for call in findings.verdicts:
        for each in call["objections"]:
            say(f"  Call {call['number']}, {call['tool']}: {_objection(each)}.")
    for gap in findings.gaps:
        say(gap)


def _objection(objection: exact.Json) -> str:
    return f"{objection['effect']} by {objection['clause']}{', which only observes' if objection['observed'] else ''}"


def _decision(made: exact.Json) -> str:
    what = (made["tool"] or made["name"]) + (f" {exact.readable(made['arguments'])}" if made["arguments"] else "")
    what += f" for the clause {made['clause']}" if made.get("clause") else ""
    answer = (made["outcome"] or "complete") + ("" if made["status"] == "COMPLETED" else ", short of the quorum")
    then = f" The call is {made['callState']}." if made["callState"] else ""
    for edit in made.get("edits", []):
        then += f" {edit['by']} changed it from {exact.readable(edit['before'])}."
    return f"{' and '.join(made['signers'])} decided on {what}: {answer}.{then}"
