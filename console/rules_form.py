"""A tool server's rules as a form. What it has no field for stays in the document as it is written."""

from typing import Any

from console.rule_rows import GroupsField, LimitRow, Row, RuleRow, ThresholdRow, ToolRow
from engine.apl import discovery
from engine.apl.discovery import Listed, ListedTool
from engine.protocol.documents.governance import listed
from engine.protocol.errors import InvalidRequest
from engine.protocol.exact import Json

MAX_ROWS = 20  # Of thresholds, and of limits. With 200 tools, the form then has fewer fields than Django takes.


def first_document(name: str, found: Listed) -> Json:
    tools = {
        tool: discovery.first_policy(each.claims_to_read, discovery.DEFAULT_APPROVERS)
        | ({"description": each.summary} if each.summary else {})
        for tool, each in found.tools.items()
    }
    credential = {"credential": found.credential} if found.credential else {}
    return {"name": name, "transport": "streamable-http", "url": found.url, **credential, "tools": tools}


class CallersRow(Row):
    callers = GroupsField("Groups that may call it")


class RulesForm:
    def __init__(self, data: Any, document: Json, known: dict[str, ListedTool]) -> None:
        self.document, declared = document, document["tools"]
        tools = {name: ToolRow(data, name, declared.get(name), known.get(name)) for name in {**declared, **known}}
        self.tools = list(tools.values())
        self.thresholds = self._rows(ThresholdRow, data, tools)
        self.limits = self._rows(LimitRow, data, tools)
        callers = listed((document.get("gateway") or {}).get("callers", []))
        self.gateway = CallersRow(data, "gateway", {"callers": ", ".join(callers)})

    def _written(self, section: str) -> list[Json]:
        return list(self.document.get(section) or [])

    def _rows(self, kind: type[RuleRow], data: Any, tools: dict[str, ToolRow]) -> list[RuleRow]:
        """The document's own, and those that were added on the page. A blank one comes first, or when asked for."""
        own = [rule for rule in self._written(kind.SECTION) if kind.blanks(rule)][:MAX_ROWS]
        rows = [kind(data, number, rule, tools) for number, rule in enumerate(own)]
        while len(rows) < MAX_ROWS:
            row = kind(data, len(rows), None, tools)
            if row.is_bound or not rows or (data and data.get("do") == kind.ADD):
                rows.append(row)
            if not row.is_bound:
                break
        return rows

    @property
    def other_rules(self) -> list[Json]:
        """The clauses and limits that have no row."""
        shown = [row.written for row in (*self.thresholds, *self.limits)]
        return [rule for kind in (ThresholdRow, LimitRow) for rule in self._written(kind.SECTION) if rule not in shown]

    @property
    def always_asking(self) -> list[str]:
        """The tools whose threshold was just set, although their policy asks about every call."""
        rows = (row for row in self.thresholds if isinstance(row, ThresholdRow) and row.is_changed)
        return sorted({row.asks_anyway for row in rows if row.asks_anyway and not row["remove"].value()})

    def changed_document(self) -> Json:
        rows = [*self.tools, *self.thresholds, *self.limits, self.gateway]
        if any(row.errors for row in rows):
            raise InvalidRequest("Nothing was changed. Correct the marked fields.")
        tools = {row.name: tool for row in self.tools if (tool := row.result())}
        if not tools:
            raise InvalidRequest("No tool is offered. Give at least one a policy.")
        changed = self.document | {"tools": tools}
        if self.gateway.is_changed and (callers := self.gateway.cleaned_data["callers"]):
            changed["gateway"] = (changed.get("gateway") or {}) | {"callers": callers}
        elif self.gateway.is_changed:
            changed.pop("gateway", None)
        for section, of_section in ((ThresholdRow.SECTION, self.thresholds), (LimitRow.SECTION, self.limits)):
            if (rules := self._changed_rules(section, of_section)) != self._written(section):
                changed[section] = rules
            for rule in rules:
                if gone := [tool for tool in listed(rule["action"]) if tool not in tools]:
                    raise InvalidRequest(
                        f"“{rule['text']}” is about {gone[0]}. Remove that rule too, or offer the tool."
                    )
        return changed

    def _changed_rules(self, section: str, rows: list[RuleRow]) -> list[Json]:
        rules: dict[str, Json | None] = {rule["id"]: rule for rule in self._written(section)}
        added, taken = [], set(rules)
        for row in rows:
            result = row.result(self.document["name"], taken)
            if row.written:
                rules[row.written["id"]] = result
            else:
                added.append(result)
        return [rule for rule in (*rules.values(), *added) if rule]
