"""The commands of docker-compose.yml, as processes on this machine, with a real broker and identity provider."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import threading
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from secrets import token_hex
from tempfile import mkdtemp
from urllib.parse import urlsplit

import httpx
import pytest
from dotenv import dotenv_values
from ruamel.yaml import YAML

from engine.runs.models import Event, Job, Run
from tests.support.cases import Example
from tests.support.world import Client, free_port, rulith, spawn, wait_until

ROOT = Path(__file__).parents[2]
# The one on Debian's PATH would start the machine's own service, so its real place comes first.
RABBITMQ = shutil.which("rabbitmq-server", path=f"/usr/lib/rabbitmq/bin:{os.environ['PATH']}")
SERVICES = YAML(typ="safe").load(ROOT / "docker-compose.yml")["services"]


def test_docker_compose_accepts_the_file_and_hands_on_your_settings(tmp_path):
    program = shutil.which("docker-compose") or pytest.skip("docker-compose is not on PATH")
    (own := tmp_path / ".env.dev").write_text("ABADA_AGENT_ALLOWED_TOOLS=crm\n")
    for settings, expected in (({}, None), ({"RULITH_ENV_FILE": str(own)}, "crm")):
        checked = subprocess.run([program, "config"], cwd=ROOT, env=os.environ | settings, capture_output=True)
        services = YAML(typ="safe").load(checked.stdout)["services"]
        assert (set(services), checked.stderr) == (set(SERVICES), b"")
        assert services["agent"]["environment"].get("ABADA_AGENT_ALLOWED_TOOLS") == expected


@pytest.mark.parametrize("missing", ["DATABASE_URL", "RULITH_SECRET_KEY"])
def test_a_web_process_names_the_setting_that_it_lacks(tmp_path, missing):
    given = {"DATABASE_URL": "postgresql://127.0.0.1:1/none", "RULITH_SECRET_KEY": token_hex(), missing: ""}
    ended = rulith("web", env=given | {"RULITH_DATA_DIR": str(tmp_path)}, cwd=tmp_path)
    [line] = ended.stderr.splitlines()
    assert ended.returncode == 1
    assert missing in line


class Cluster:
    """Only addresses differ from the file: ports on loopback stand in for its host names."""

    def __init__(self, folder, cleanup):
        self.folder, self.cleanup, self.processes = folder, cleanup, []
        self.env = {
            name: value for name, value in os.environ.items() if "RULITH" not in name or name.endswith("_ENABLED")
        }
        self.env |= {
            "PYTHON_DOTENV_DISABLED": "0",
            "RULITH_DATA_DIR": str(folder / "data"),
            "RULITH_LOG_FORMAT": "json",
        }
        self.env["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"

    def start(self, service, *more, **settings):
        command = shlex.split(SERVICES[service]["command"].replace("/secrets", str(self.folder)))
        where = Path(SERVICES[service].get("working_dir", "/secrets").replace("/secrets", str(self.folder)))
        env = self.env | {f"RULITH_{name}": str(value) for name, value in settings.items()}
        self.processes.append(process := spawn(self.cleanup, where, [*command, *map(str, more)], env))
        self.cleanup.callback(process.wait, 60)
        self.cleanup.callback(process.terminate)
        return process

    def secrets(self, name):
        return dotenv_values(self.folder / name / ".env.dev")

    def redis(self):
        """Like `rabbitmq`, gives the broker's URL and a function that starts it empty."""
        if not shutil.which("redis-server"):
            pytest.skip("redis-server is not on PATH")
        url = self.secrets("rulith")["RULITH_BROKER_URL"].replace("redis:6379", f"127.0.0.1:{(port := free_port())}")
        return url, partial(self.start, "redis", "--bind", "127.0.0.1", "--port", port)

    def rabbitmq(self):
        if not RABBITMQ:
            pytest.skip("rabbitmq-server is not installed")
        port, password = free_port(), token_hex()
        env = self.env | {"ERL_EPMD_ADDRESS": "127.0.0.1", "ERL_EPMD_PORT": str(free_port())}
        spawn(self.cleanup, self.folder, ["epmd"], env)  # Or Erlang would leave one behind.

        def start():
            home = Path(mkdtemp(dir=self.folder))
            (home / "rabbitmq.conf").write_text(
                f"listeners.tcp.1 = 127.0.0.1:{port}\ndefault_user = rulith\ndefault_pass = {password}\n"
                "distribution.listener.interface = 127.0.0.1\n"
            )
            own = {f"RABBITMQ_{name}": str(home / name) for name in ("MNESIA_BASE", "LOG_BASE", "ENABLED_PLUGINS_FILE")}
            own |= {"RABBITMQ_CONFIG_FILE": str(home / "rabbitmq.conf"), "RABBITMQ_DIST_PORT": str(free_port())}
            own |= {"RABBITMQ_NODENAME": f"{home.name}@localhost", "HOME": str(home)}
            own |= {"RUNNING_UNDER_SYSTEMD": "true"}  # No shell then stands between a kill and the server.
            server = spawn(self.cleanup, self.folder, [RABBITMQ], env | own)
            wait_until(lambda: "Starting broker... completed" in server.log.read_text(), 120)
            return server

        return f"amqp://rulith:{password}@127.0.0.1:{port}/", start


def answers(url):
    with suppress(httpx.TransportError):
        return httpx.get(url, verify=False).status_code


@pytest.fixture
def cluster(tmp_path, world):
    (tmp_path / "secrets").mkdir()
    with ExitStack() as cleanup:
        yield Cluster(tmp_path / "secrets", cleanup)


@pytest.mark.thorough
@pytest.mark.parametrize("kind", [Cluster.redis, Cluster.rabbitmq])
def test_s10_cases_finish_though_the_broker_is_emptied_and_down_during_an_approval(
    world, running_provider, cluster, kind
):
    shop, web = Example(world, "refunds"), f"http://127.0.0.1:{free_port()}"
    cluster.env |= {name: value for name, value in os.environ.items() if name.startswith("RULITH_LLM")}
    assert cluster.start("provision").wait() == 0
    broker_url, start_broker = kind(cluster)
    ours, agents = cluster.secrets("rulith"), cluster.secrets("agent")
    realm = json.loads((cluster.folder / "keycloak/rulith-realm.json").read_text())
    running_provider.serve(web, *(client["secret"] for client in realm["clients"]))
    assert ours["RULITH_OIDC_CLIENT_SECRET"] == realm["clients"][0]["secret"]
    addresses = {
        "DATABASE_URL": world.database_url,
        "ENCRYPTION_KEY": os.environ["RULITH_ENCRYPTION_KEY"],  # That database's.
        "BROKER_URL": broker_url,
        "OIDC_ISSUER": running_provider.issuer,
    }
    broker = start_broker()
    assert cluster.start("setup", **addresses).wait() == 0
    ends = [cluster.start("web", **addresses, PORT=web.rpartition(":")[2])]
    ends += [cluster.start(service, **addresses) for service in ("sweeper", "worker", "worker")]
    wait_until(lambda: answers(f"{web}/api/actuator/health/work") == 200)
    api = Client(web, running_provider.token(groups=["rulith-admin", "finance"]))

    api.put(f"{shop.path}/concurrency", {"maxConcurrency": 20})
    for at in range(20):
        shop.sql(f"INSERT INTO orders VALUES ('K{at}', '2999-01-01')")
        shop.sql(f"INSERT INTO items VALUES ('K{at}', 'lamp', '{149 if at == 0 else 9}.00', 1)")
    tools = shop.tool_worker(poll_ms=1000)
    threading.Thread(target=tools.serve, daemon=True).start()
    world.cleanup.callback(tools.stopping.set)
    cases = [shop.open({"order": "K0", "message": "The lamp."})]
    [approval] = wait_until(lambda: api.get("/tasks"), 120)
    cases += [shop.open({"order": f"K{at}", "message": "The lamp."}) for at in range(1, 20)]

    broker.kill()
    api.post(f"/tasks/{approval['id']}/decision", {"outcome": "approve"})
    wait_until(lambda: "149.00" in shop.amounts)
    wait_until(lambda: not Job.objects.filter(state="LOCKED").exists())
    world.advance(61, sweep=False)
    assert answers(f"{web}/api/actuator/health/work") == 503
    start_broker()
    wait_until(lambda: not Run.objects.filter(ended_at=None).exists(), 180)

    assert ({case.outcome for case in cases}, len(shop.posts)) == ({"refunded"}, 20)
    assert answers(f"{web}/api/actuator/health/work") == 200
    claims = Event.objects.filter(type="EXTERNAL_TASK_LOCKED", activity="agent")
    assert len(set(claims.values_list("details__workerId"))) == 2

    assert agents["RULITH_AGENT_OIDC_CLIENT_SECRET"] == realm["clients"][1]["secret"]
    ends.append(cluster.start("agent", ENGINE_URL=web, AGENT_OIDC_TOKEN_URL=f"{running_provider.issuer}/token"))
    wait_until(lambda: "rulith-agent" in [row["principalUsername"] for row in api.get("/workers/health")])
    for process in ends:
        process.terminate()
    assert [process.wait(60) for process in ends] == [0] * 5
    assert "broker did not answer" in json.loads(ends[1].log.read_text().splitlines()[0])["message"]
    assert not any(urlsplit(broker_url).password in process.log.read_text() for process in cluster.processes)
