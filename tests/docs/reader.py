"""Follows a page of the manual as its reader would, in a real shell.

- A block with a file name after its language is saved. A file that has the block's first line is replaced from there.
- Each line of an `sh` block is run.
- Each `$` line of a `console` block is run, and must print what follows it. `…` is any text, and `RUN_ID` a new id.
- A word in bold is something that the reader does or waits for, if the test gives a function for it.
"""

import os
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

from tests.support.world import RULITH, spawn, wait_until

ROOT = Path(__file__).parents[2]
PARTS = re.compile(r"\*\*(?P<bold>[\w-]+)\*\*|^```(?P<kind>\w*) ?(?P<file>\S*)\n(?P<body>.*?)^```", re.M | re.S)


def commands_in(kind, body):
    """Each with the output that the page shows, which may be none."""
    if kind == "console":
        return re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", body, re.M)
    return [(line.partition("  #")[0].strip(), "") for line in body.splitlines()] if kind == "sh" else []


class Reader:
    """Works in the installation's folder, which is made to look like a checkout after `make install`."""

    def __init__(self, installation):
        self.site, self.folder = installation, installation.folder
        self.stand_ins = {"127.0.0.1:5601": f"127.0.0.1:{installation.port}"}
        self.printed, self.run_id, self.is_running = "", "RUN_ID", False
        self.bin = self.folder / ".venv/bin"
        self.bin.mkdir(parents=True)
        (self.bin / "activate").touch()
        (self.folder / "examples").symlink_to(ROOT / "examples")
        self.install("rulith", f'exec {shlex.join(RULITH)} "$@"')
        self.install("python", f'exec {shlex.quote(sys.executable)} "$@"')
        self.site.env["PATH"] = f"{self.bin}{os.pathsep}{os.environ['PATH']}"
        del self.site.env["PYTHON_DOTENV_DISABLED"]  # The only .env.dev in this folder is the one that a page writes.

    def install(self, program, script):
        (self.bin / program).write_text(f"#!/bin/sh\n{script}\n")
        (self.bin / program).chmod(0o755)

    def follow(self, page, *, bold=None, left_out=()):
        text = (ROOT / page).read_text()
        for written, stand_in in self.stand_ins.items():
            text = text.replace(written, stand_in)
        unused = {*(bold or {}), *left_out}
        for part in PARTS.finditer(text):
            if bold and (word := (part["bold"] or "").lower()) in bold:
                unused.discard(word)
                bold[word]()
            elif part["file"]:
                self.save(part["file"], part["body"])
            for command, shown in commands_in(part["kind"], part["body"]):
                unused.discard(command)
                if command not in left_out:
                    self.enter(command.replace("RUN_ID", self.run_id), shown)
        assert not unused, f"{page} no longer has these."

    def save(self, name, body):
        file, first_line = self.folder / name, body.splitlines(keepends=True)[0]
        lines = file.read_text().splitlines(keepends=True) if file.exists() else []
        kept = lines[: lines.index(first_line)] if first_line in lines else []
        file.write_text("".join(kept) + body)

    def stop_rulith(self):
        if self.is_running:
            assert self.site.stop(signal.SIGINT) == 0
            assert "Traceback" not in self.site.output
        self.is_running = False

    def enter(self, command, shown=""):
        if command == "make run" or command.startswith("rulith up"):
            self.stop_rulith()
            self.site.start(*command.split()[2:])
            self.is_running = True
        elif command.endswith(" &"):
            spawn(self.site.cleanup, self.folder, ["bash", "-c", f"exec {command[:-2]}"], self.site.env)
        else:
            self.check(command, shown)

    def check(self, command, shown):
        status = self.run(command)
        if shown and "NOT done" in self.printed and "NOT done" not in shown:
            # On a busy machine the gateway's hold ends first, and its answer says to make the same call again.
            wait_until(lambda: self.run(command) or "NOT done" not in self.printed)
        said = f"$ {command}\n{self.printed}"
        assert status == 0 or re.search(r"error:|fault:|^failed ", shown, re.M), said
        if shown == "RUN_ID\n":
            self.run_id = self.printed.strip()
        elif shown:
            pattern = ".*".join(map(re.escape, shown.rstrip("\n").split("…")))
            assert re.fullmatch(pattern, self.printed.rstrip("\n"), re.S), said

    def run(self, command):
        """Each command has a shell of its own, so the variables that it sets are carried to the next."""
        variables = self.folder / ".variables"
        done = subprocess.run(
            ["bash", "-c", f"trap 'env -0 > {variables.name}' EXIT; set -a; {command}"],
            cwd=self.folder,
            env=self.site.env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=120,
        )
        self.site.env.update(each.split("=", 1) for each in variables.read_text().split("\0") if each)
        self.printed = done.stdout
        return done.returncode
