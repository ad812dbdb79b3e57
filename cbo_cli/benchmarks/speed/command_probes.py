"""Probes that time whole commands, from the start of the process to its end."""

import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from cbo_cli.processes import wait_for_peak, worker_pool
from core.errors import RunError
from validation.speed.checks import Measurement, timed

_REPEATS = 5
_CBO = (sys.executable, "-m", "cbo_cli")


def jax_start(scratch: Path, seed: int) -> Measurement:
    program = "import jax.numpy as jnp; jnp.add(1.0, 1.0).block_until_ready()"
    return _time_command([sys.executable, "-c", program], scratch)


def help_text(scratch: Path, seed: int) -> Measurement:
    return _time_command([*_CBO, "--help"], scratch)


def on_a_log(scratch: Path, seed: int, name: str, designed: bool) -> Measurement:
    """Time the command `name`. The log gains a row before each run, so that no answer can be reused."""
    log, problem = scratch / "log.csv", scratch / "problem.toml"
    with worker_pool(1) as pool:  # Keep this process small: a child's peak memory starts at its size.
        pool.submit(_write_study, log, problem, seed, designed).result()
    lines = log.read_bytes().splitlines(keepends=True)
    lengths = iter(range(len(lines) - _REPEATS, len(lines) + 1))
    command = [*_CBO, name, str(log), "--problem", str(problem)]
    return _time_command(command, scratch, lambda: log.write_bytes(b"".join(lines[: next(lengths)])))


def suggest(scratch: Path, seed: int) -> Measurement:
    return on_a_log(scratch, seed, "suggest", designed=False)


def long_log(scratch: Path, seed: int, designed: bool) -> Measurement:
    log, problem = scratch / "long.csv", scratch / "long.toml"
    with worker_pool(1) as pool:
        pool.submit(_write_long_log, log, problem, seed, designed).result()
    return _time_command([*_CBO, "suggest", str(log), "--problem", str(problem)], scratch, repeats=1)


def _write_long_log(log: Path, problem: Path, seed: int, designed: bool) -> None:
    import numpy as np

    from cbo_cli.problems.problem_file import system_to_toml
    from validation.regret.simulators import Simulation
    from validation.speed.workloads import designed_system, layered_system

    system = designed_system(seed, 14, 5) if designed else layered_system(20, seed)
    history = Simulation(system).observe(100_000, (seed, 0))
    np.savetxt(log, history.values, "%.6g", ",", header=",".join(history.names), comments="")
    problem.write_text(system_to_toml(system), encoding="utf-8")


def _write_study(log: Path, problem: Path, seed: int, designed: bool) -> None:
    from cbo_cli.problems.problem_file import system_to_toml
    from validation.speed.workloads import (
        designed_campaign,
        designed_system,
        layered_system,
        running_campaign,
    )

    system = designed_system(seed) if designed else layered_system(12, seed)
    campaign, size = (designed_campaign, 60) if designed else (running_campaign, 120)
    history = campaign(system, size + _REPEATS, seed)
    rows = [(*history.names, "intervention")]
    for values, was_set in zip(history.values, history.was_set, strict=True):
        chosen = [name for name, flag in zip(history.names, was_set, strict=True) if flag]
        rows.append((*map(str, values), "|".join(chosen)))
    log.write_text("".join(f"{','.join(row)}\n" for row in rows), encoding="utf-8")
    problem.write_text(system_to_toml(system), encoding="utf-8")


def _time_command(
    command: Sequence[str], folder: Path, before: Callable[[], object] | None = None, repeats: int = _REPEATS
) -> Measurement:
    peaks = []

    def launch() -> None:
        if before:
            before()
        answer, errors = folder / "stdout.txt", folder / "stderr.txt"
        with answer.open("wb") as stdout, errors.open("wb") as stderr:
            process = subprocess.Popen(command, cwd=folder, stdout=stdout, stderr=stderr)
        peaks.append(wait_for_peak(process))
        # A check that gives its verdict has done its work, whether or not the log passed.
        if process.returncode and not (process.returncode == 1 and answer.stat().st_size):
            raise RunError(f"`{' '.join(command)}` failed: {errors.read_text(errors='replace').strip()}")

    measurement = timed(launch, repeats, time.perf_counter)
    return replace(measurement, peak_bytes=max(peaks[1:]))
