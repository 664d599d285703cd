"""Forks real Workers and web processes from one process that has done the imports, which take longer than a whole test.

Each line on stdin is an order for one worker. Its process id is printed, and then its exit code.
"""

import importlib
import json
import os
import signal
import sys
import tempfile
import traceback
from collections import Counter, defaultdict
from pathlib import Path

import uvicorn

from engine.protocol import config
from rulith import roles
from workers.http import HttpEngine
from workers.runtime import Options
from workers.tools.inventory import load
from workers.tools.worker import ToolWorker

PRELOADED = [
    "workers.agent.attempt",
    "engine.api.local",
    "engine.api.mcp.route",
    "pydantic_ai.models.openai",
    "workers.tools.adapters.database",
    "openai.resources.chat",
    "celery.apps.worker",
    "celery.worker.consumer",
]


class Doomed:
    """An Engine that names the moments before and after each request, and dies at the one it is given."""

    def __init__(self, engine, fatal, trace):
        self.engine, self.fatal, self.trace, self.done = engine, fatal, Path(trace), Counter()
        self.reports = defaultdict(dict)

    def __getattr__(self, operation):
        def request(*arguments):
            what, earlier = operation, self.done[operation]
            if operation == "step":
                lease, step = arguments
                # A request that brings the ending of the step before is named for that, which is what a kill can lose.
                step = step.after if step.after and step.after.kind == "MODEL_CALL" else step
                what = f"step {step.tool_ref or 'turn ' + str(step.request['turn'])} {step.state}"
                # A spool's own thread repeats a report whenever it happens to look. A repeat keeps the first's name.
                seen = self.reports[what]
                earlier = seen.setdefault((lease.job_id, lease.number, step.sequence), len(seen))
            name = f"{what} #{earlier + 1}" if earlier else what
            self.reach(f"before {name}")
            empty_poll = False
            try:
                answer = getattr(self.engine, operation)(*arguments)
                empty_poll = answer == []  # How many of these there are is a matter of timing.
                return answer
            finally:
                if not empty_poll:
                    self.done[operation] += 1
                    self.reach(f"after {name}")

        return request

    def reach(self, boundary):
        with self.trace.open("a") as trace:
            print(boundary, file=trace)
        if boundary == self.fatal:
            os.kill(os.getpid(), signal.SIGKILL)


def serve_web(doomed, port):
    """Its boundaries are those of a call through the gateway."""
    from engine.sessions import answers, calls, repeats
    from rulith.asgi import application

    def watch(module, function, label, tool_in):
        real = getattr(module, function)

        def watched(*arguments, **options):
            what = f"{label} {tool_in(*arguments)}"
            doomed.done[what] += 1
            name = f"{what} #{doomed.done[what]}" if doomed.done[what] > 1 else what
            doomed.reach(f"before {name}")
            answer = real(*arguments, **options)
            doomed.reach(f"after {name}")
            return answer

        setattr(module, function, watched)

    watch(calls, "accept", "accept", lambda access, incoming: incoming.tool)
    watch(repeats, "remember", "remember", lambda call, fingerprint: call.activity)  # Within that transaction.
    watch(answers, "of", "answer", lambda access, call: call.activity)
    uvicorn.run(application, port=port, lifespan="off", log_config=None)


def work(environment, over_http, fatal, trace, tools, role="agent", port=None):
    os.environ.update(environment)
    config.settings.reload()
    importlib.reload(sys.modules["workers.portal"])  # Its thread did not come through the fork.
    address = environment["RULITH_ENGINE_URL"], environment["RULITH_ENGINE_TOKEN"]
    if tools:
        inventory = load(Path(tools, "worker-tools.json"), Path(tools, "vault.json"))
        engine, options = Doomed(HttpEngine(*address), fatal, trace), Options.from_settings(config.settings.agent)
        roles.serve([ToolWorker(engine, options, inventory, Path(tempfile.mkdtemp(dir=tools)))])  # Lost with its host.
    if role == "web":
        serve_web(Doomed(None, fatal, trace), port)
    engine = HttpEngine(*address) if over_http else roles.local_engine()
    for_loops, for_relays = roles.agent_workers(Doomed(engine, fatal, trace))
    roles.serve([for_relays if role == "sender" else for_loops])


def main():
    roles.setup_django()
    for name in PRELOADED:
        importlib.import_module(name)
    for line in sys.stdin:
        if pid := os.fork():
            print(pid, flush=True)
            print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), flush=True)
            continue
        try:
            work(**json.loads(line))
        except BaseException:
            traceback.print_exc()
        os._exit(1)


if __name__ == "__main__":
    main()
