"""How long `rulith validate` takes, and `rulith up` on a folder that it has run on before."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from rulith import starter

RULITH = [sys.executable, "-m", "rulith"]


def validate() -> float:
    began = time.perf_counter()
    subprocess.run(
        [*RULITH, "validate", Path(starter.__file__).with_name("documents")], check=True, capture_output=True
    )
    return time.perf_counter() - began


def up(home: str) -> float:
    quiet = {"RULITH_MODEL_DISCOVERY_ENABLED": "false", "RULITH_PRICE_CATALOG_ENABLED": "false"}
    with socket.create_server(("127.0.0.1", 0)) as probe:
        command = [*RULITH, "up", "--port", str(probe.getsockname()[1])]
    began = time.perf_counter()
    with subprocess.Popen(
        command, env=os.environ | quiet | {"RULITH_DATA_DIR": home}, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as running:
        next(line for line in running.stdout if b"is running" in line)
        seconds = time.perf_counter() - began
        running.terminate()
    return seconds


if __name__ == "__main__":
    print(f"rulith validate: {median(validate() for _ in range(7)):.2f} s. The target is 1.")
    with tempfile.TemporaryDirectory() as folder:
        first, *warm = (up(folder) for _ in range(4))
    print(f"rulith up: {first:.1f} s the first time, then {median(warm):.1f} s. The target for that is 8.")
