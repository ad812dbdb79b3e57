"""Probes that time one decision of a running campaign: from the rows to the next experiment."""

import time
from dataclasses import replace
from pathlib import Path

from threadpoolctl import threadpool_limits

from cbo_cli.storage.stored_policies import load_policy
from core.history import History
from core.systems.system import System
from validation.regret.campaign import Causal, Optimiser
from validation.speed.checks import Measurement, timed
from validation.speed.workloads import (
    EXPERIMENTS,
    designed_campaign,
    designed_system,
    layered_system,
    running_campaign,
)

_DESIGNED_DECISIONS = 5
_TRIALS_LEFT = 10


def ours(scratch: Path, seed: int, variables: int, rows: int) -> Measurement:
    system = layered_system(variables, seed)
    return _time_decisions(_ours(system, seed), running_campaign(system, rows, seed), EXPERIMENTS)


def botorch(scratch: Path, seed: int, stock: bool) -> Measurement:
    system = layered_system(12, seed)
    return _time_decisions(_botorch(system, seed, stock), running_campaign(system, 120, seed), EXPERIMENTS)


def designed(scratch: Path, seed: int, peer: bool) -> Measurement:
    system = designed_system(seed)
    optimiser = _botorch(system, seed, stock=True) if peer else _ours(system, seed)
    return _time_decisions(optimiser, designed_campaign(system, 60, seed), _DESIGNED_DECISIONS)


def _ours(system: System, seed: int) -> Optimiser:
    return Causal(system.problem, seed, load_policy("pretrained"))


def _botorch(system: System, seed: int, stock: bool) -> Optimiser:
    from cbo_cli.benchmarks.peers.botorch_peer import ECONOMICAL, STOCK, BoTorch

    return BoTorch(system.problem, seed, observations=True, effort=STOCK if stock else ECONOMICAL)


def _time_decisions(optimiser: Optimiser, history: History, decisions: int) -> Measurement:
    """Time decisions on one thread. Each sees one more row than the last, and the final one sees all."""
    rows = len(history)
    growing = (
        replace(history, values=history.values[:count], was_set=history.was_set[:count])
        for count in range(rows - decisions, rows + 1)
    )
    with threadpool_limits(1):
        found = timed(lambda: optimiser.propose(next(growing), _TRIALS_LEFT), decisions, time.perf_counter)
    return replace(found, uneven=True)
