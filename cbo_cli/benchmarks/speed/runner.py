"""The parts of the speed benchmark. Each probe runs in a new process, so that its peak memory is its own.

A child's peak memory starts at its parent's size, so this module must not import NumPy or JAX.
"""

import os
from collections.abc import Sequence
from concurrent.futures import BrokenExecutor
from dataclasses import dataclass, replace
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from cbo_cli.processes import peak_bytes, worker_pool
from core.errors import InputError, RunError
from validation.speed.checks import LONG_LOGS, NETWORKS, QUESTIONS, SHORT_LOGS, Measurement


@dataclass(frozen=True)
class Probe:
    """One measurement. `function` is "module:name" within `cbo_cli.benchmarks`.

    That function takes a scratch folder, a seed and the `arguments`.
    """

    name: str
    work: str
    function: str
    arguments: tuple[object, ...] = ()
    needs: str | None = None  # a package of the `peers` extra


_STEP = Probe("step", "Training step: basic network, 6 variables", "speed.training_probes:step", (6,))
_DECISION = Probe("decision", "Decision: 12 variables, 120 rows", "speed.decision_probes:ours", (12, 120))
_BOTORCH = "speed.decision_probes:botorch"

PARTS = {
    "throughput": (
        _STEP,
        Probe("matmul", "Product of two 2,048 x 2,048 matrices", "speed.training_probes:matmul"),
    ),
    "decision": (
        _DECISION,
        Probe("botorch", "The same by BoTorch, at its usual effort", _BOTORCH, (True,), "botorch"),
        Probe("botorch-economical", "The same, refitted and searched briefly", _BOTORCH, (False,), "botorch"),
    ),
    "designed": (
        Probe(
            "designed", "Designed decision: 12 columns, 60 rows", "speed.decision_probes:designed", (False,)
        ),
        Probe(
            "designed-botorch",
            "The same by BoTorch, at its usual effort",
            "speed.decision_probes:designed",
            (True,),
            "botorch",
        ),
    ),
    "long": tuple(
        Probe(
            name,
            f"cbo suggest on 100,000 {kind} rows of 20 columns",
            "speed.command_probes:long_log",
            (kind == "designed",),
        )
        for kind, name in LONG_LOGS.items()
    ),
    "update": tuple(
        probe
        for net in NETWORKS
        for probe in (
            Probe(f"update-{net}", f"GRPO update: {net} network", "speed.training_probes:update", (net,)),
            Probe(f"pytorch-{net}", "The same in PyTorch", "peers.torch_peer:update", (net,), "torch"),
        )
    ),
    "startup": (
        Probe("jax-start", "Starting JAX and running one operation", "speed.command_probes:jax_start"),
        Probe("help", "cbo --help", "speed.command_probes:help_text"),
        Probe("suggest", "cbo suggest on a log that has gained a row", "speed.command_probes:suggest"),
    ),
    "commands": tuple(
        Probe(
            f"{name}-{kind}",
            f"cbo {name} on {rows} {kind} rows",
            "speed.command_probes:on_a_log",
            (name, kind == "designed"),
        )
        for kind, rows in SHORT_LOGS.items()
        for name in ("suggest", *QUESTIONS)
    ),
    "scaling": (
        _DECISION,
        Probe(
            "decision-1200-rows",
            "Decision: 12 variables, 1,200 rows",
            "speed.decision_probes:ours",
            (12, 1200),
        ),
        _STEP,
        Probe("step-group-640", "Training step: groups of 640", "speed.training_probes:step", (6, 640)),
        Probe("train-30-steps", "Run of 30 steps, with its files", "speed.training_probes:run", (30, 5)),
        Probe("train-300-steps", "Run of 300 steps, with its files", "speed.training_probes:run", (300, 1)),
    ),
    "growth": (
        *(
            Probe(
                f"decision-{n}-variables",
                f"Decision: {n} variables, 120 rows",
                "speed.decision_probes:ours",
                (n, 120),
            )
            for n in (10, 30, 100)
        ),
        *(
            Probe(
                f"step-{n}-variables",
                f"Training step: {n} variables, 4 states",
                "speed.training_probes:step",
                (n, 64, 4),
            )
            for n in (10, 100)
        ),
    ),
}


def probes_of(parts: Sequence[str]) -> tuple[Probe, ...]:
    for part in parts:
        if part not in PARTS:
            raise InputError(f"--only {part} is unknown. Use one of {', '.join(PARTS)}.")
    return tuple(dict.fromkeys(probe for part in PARTS if part in parts for probe in PARTS[part]))


def unavailable(probes: Sequence[Probe]) -> dict[str, str]:
    """The probes whose library is not installed, each with a message that says so."""
    return {
        probe.name: f"{probe.needs} is not installed. Install the `peers` extra."
        for probe in probes
        if probe.needs and find_spec(probe.needs) is None
    }


def measure(probe: Probe, scratch: Path, seed: int) -> Measurement:
    try:
        with worker_pool(1) as pool:
            return pool.submit(_measure, probe, scratch, seed).result()
    except BrokenExecutor as error:
        raise RunError(f"Measuring {probe.name} was cut short, perhaps for lack of memory.") from error


def _measure(probe: Probe, scratch: Path, seed: int) -> Measurement:
    os.environ["CBO_CACHE_DIR"] = str(scratch)  # Empty at first, so that compile times are real.
    module, _, name = probe.function.partition(":")
    result = getattr(import_module(f"cbo_cli.benchmarks.{module}"), name)(scratch, seed, *probe.arguments)
    return result if result.peak_bytes else replace(result, peak_bytes=peak_bytes())
