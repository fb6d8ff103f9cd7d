"""Does what a block says, as a reader would."""

import os
import re
import runpy
import shlex
import subprocess
import sys
from contextlib import chdir, redirect_stdout
from io import StringIO
from pathlib import Path
from unittest import mock

from decocdr_ray.cli import main as program

from . import exceptions
from .pages import ROOT

_OPTIONAL = re.compile(r"\[(--[^\]]+)\]")
_HARMLESS = ("decocdr ", "curl ", "echo ", "export ", "python examples/")
_ELSEWHERE = re.compile(r"\w+://(?!localhost:8000)")


def is_listed(block):
    return any(block.page == page and block.text.startswith(s) for page, s in exceptions.BLOCKS)


def filled_in(text):
    for pattern, value in exceptions.PLACEHOLDERS.items():
        text = re.sub(pattern, value, text)
    return text


def commands(block):
    """In a block that begins with a prompt, the other lines are output."""
    lines = filled_in(block.text).replace("\\\n", " ").splitlines()
    if block.text.startswith("$ "):
        lines = [line[2:] for line in lines if line.startswith("$ ")]
    return [line for each in lines if (line := re.sub(r"(^|\s)#.*", "", each).strip())]


def runnable(block):
    skipped = tuple(exceptions.COMMANDS)
    return [] if is_listed(block) else [c for c in commands(block) if not c.startswith(skipped)]


def check_harmless(block):
    """A new block must not launch a cluster or reach another host just by being written."""
    lines = runnable(block) if block.language == "sh" else [filled_in(block.text)]
    for line in lines:
        advice = f"{block}: list {line!r} in exceptions.py"
        assert block.language == "python" or line.startswith(_HARMLESS), advice
        assert not _ELSEWHERE.search(line), advice
        assert not line.startswith("curl ") or "localhost:8000/" in line, advice


def parse(command):
    """Exits if the program would refuse the arguments, optional ones included."""
    command = _OPTIONAL.sub(r"\1", command).removesuffix("&")
    for arguments in re.findall(r"(?:^|\$\()decocdr ([^)]*)", command):
        program.make_parser().parse_args(shlex.split(arguments))
    if job := re.search(r"python (jobs/.*)", command):
        script, *arguments = shlex.split(job[1])
        with (
            mock.patch.object(program, "main", program.make_parser().parse_args),
            mock.patch.object(sys, "argv", [script, *arguments]),
        ):
            runpy.run_path(str(ROOT / script))


class Reader:
    """Works in one folder, with `port` in place of 8000.

    `decocdr` runs in this process, to share its imports, Ray and settings. Only `serve` and
    commands inside other shell commands are the installed program.
    """

    def __init__(self, folder, port, server=None):
        self.folder, self.port, self.server, self._exports = folder, port, server, []
        self._environment = {k: v for k, v in os.environ.items() if k != "RAY_ADDRESS"}
        self._environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

    def shell(self, block):
        """Returns what was printed."""
        check_harmless(block)
        return "".join(map(self._command, runnable(block)))

    def python(self, block, names):
        check_harmless(block)
        with chdir(self.folder):
            exec(compile(self._with_port(filled_in(block.text)), str(block), "exec"), names)

    def _with_port(self, text):
        return re.sub(r"(?<=localhost:)8000|(?<=port=)8000", str(self.port), text)

    def _command(self, command):
        command = self._with_port(_OPTIONAL.sub("", command))
        for opening, options in exceptions.ADDED.items():
            command += f" {options}" * command.startswith(f"{opening} ")
        if command.startswith("decocdr serve ") and command.endswith("&"):
            self.server = self.server or self._serve(command)
            return ""
        if command.startswith("decocdr "):
            with chdir(self.folder), redirect_stdout(StringIO()) as printed:
                program.main(shlex.split(command)[1:])
            return printed.getvalue()
        done = subprocess.run(
            ["bash", "-ec", "\n".join([*self._exports, command])],
            cwd=self.folder,
            env=self._environment,
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert done.returncode == 0, f"{command}\n{done.stderr}"
        self._exports += [command] * command.startswith("export ")
        return done.stdout

    def _serve(self, command):
        arguments = [*shlex.split(command.removesuffix("&")), f"--port={self.port}"]
        return subprocess.Popen(arguments, cwd=self.folder, env=self._environment, process_group=0)
