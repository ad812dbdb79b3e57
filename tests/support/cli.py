"""Run `cbo` as a user would, in this process or in a new one."""

import io
import json
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass

from cbo_cli.main import run

PROGRAM = (sys.executable, "-m", "cbo_cli")


def _refuse_constant(name):
    raise AssertionError(f"{name} is not strict JSON")


@dataclass(frozen=True)
class Result:
    code: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout, parse_constant=_refuse_constant)


def cbo(*arguments):
    """Run a command in this process. An exception that would give a traceback fails the test."""
    stdout, stderr = io.StringIO(), io.StringIO()
    with redirect_stdout(stdout), redirect_stderr(stderr):
        code = run([str(argument) for argument in arguments])
    return Result(code, stdout.getvalue(), stderr.getvalue())


def cbo_json(*arguments):
    """The JSON document of a command that must succeed."""
    result = cbo(*arguments, "--json")
    assert result.code == 0, result.stderr
    return result.json


def cbo_process(*arguments, **options):
    """Run a command in a new process; `options` go to `subprocess.run`."""
    done = subprocess.run([*PROGRAM, *map(str, arguments)], capture_output=True, text=True, **options)
    return Result(done.returncode, done.stdout, done.stderr)
