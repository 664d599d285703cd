"""JavaScript in a sandbox: no files, network or modules, and limits on time and memory."""

import json
import re
import threading
from typing import Any

import quickjs

from engine.apl.doubles import Doubles, Inexact
from engine.apl.expressions import EvaluationFailed
from engine.protocol import exact

CPU_SECONDS = 1
MEMORY_BYTES = 64 << 20

# QuickJS counts the whole process's CPU time, so scripts that ran together would use up each other's.
_one_at_a_time = threading.Lock()

_HARNESS = """
(function (input, source) {
  const stringify = JSON.stringify, keys = Object.keys, now = Date.now, began = now();
  const variables = JSON.parse(input), globals = JSON.parse(input), before = Object.create(null);
  const define = (on, key, value, enumerable) =>
    Object.defineProperty(on, key, {value, enumerable, writable: true, configurable: true});
  for (const key of keys(globalThis)) define(globalThis, key, globalThis[key], false);
  for (const key of keys(variables)) before[key] = stringify(variables[key]);
  if (!("get" in before)) define(variables, "get", key => key in variables ? variables[key] : null, false);
  if (!("put" in before)) define(variables, "put", (key, value) => { define(variables, key, value, true); }, false);
  for (const key of keys(globals)) try { define(globalThis, key, globals[key], true); } catch (fixed) {}
  define(globalThis, "variables", variables, false);
  (0, eval)(source);
  const finite = (key, value) => {
    if (typeof value === "number" && !isFinite(value)) throw new RangeError(`'${key}' is ${value}`);
    return value;
  };
  const changed = Object.create(null);
  for (const holder of [variables, globalThis])
    for (const key of keys(holder)) {
      const text = stringify({[key]: holder[key]}, finite);
      if (text !== "{}" && text !== `{${stringify(key)}:${before[key]}}`) changed[key] = holder[key];
    }
  return stringify([changed, now() - began]);
})
"""


def _call(function: str, *arguments: str) -> Any:
    with _one_at_a_time:
        context = quickjs.Context()
        context.set_time_limit(CPU_SECONDS)
        context.set_memory_limit(MEMORY_BYTES)
        return context.eval(function)(*arguments)


def _complaint(error: Exception) -> str:
    text = exact.printable(str(error))
    what, line = text.partition("\n")[0][:300], re.search(r"<input>:(\d+)", text)
    if what == "InternalError: interrupted":
        return f"it ran for more than {CPU_SECONDS} s"
    if what in ("InternalError: out of memory", "null"):
        return f"it needed more than {MEMORY_BYTES >> 20} MiB"
    return f"{what} (line {line[1]} of the script)" if line else what


def syntax_fault(source: str) -> str | None:
    try:
        # The whole text is parsed before any of it runs, and the first thing that runs is the throw.
        _call("source => { try { (0, eval)('throw 0; ' + source) } catch (error) { if (error) throw error } }", source)
    except quickjs.JSException as error:
        return _complaint(error)
    return None


def run(source: str, variables: exact.Json) -> tuple[exact.Json, int]:
    """The variables that the script changed or added, and the milliseconds that it took."""
    doubles = Doubles(variables, integer_bits=53)
    try:
        output = _call(_HARNESS, json.dumps(doubles.copy), source)
        if len(output) > exact.MAX_BYTES:
            raise Inexact("it set more than 10 MiB of variables")
        exact.parse(output)  # For the limits that any other input meets.
        changed, milliseconds = json.loads(output)
        return doubles.restore(changed, variables), int(milliseconds)
    except quickjs.JSException as error:
        raise EvaluationFailed(f"The script failed: {_complaint(error)}.") from None
    except (Inexact, ValueError, TypeError) as error:
        raise EvaluationFailed(f"The script failed: {error}.") from None
