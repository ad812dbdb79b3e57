"""Builds the tasks that a command line asks for, reading the networks and the screen from their files."""

import csv
import io
import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from pyrsistent import pmap

from cbo_cli.storage.files import read_bytes
from core.errors import InputError
from core.problem import Value
from validation.regret.gaussian_networks import TARGETS, Network, Node, network_task
from validation.regret.simulators import Screen, build_screen
from validation.regret.suites import (
    ARYLATION,
    HIDDEN,
    NETWORKS,
    PROCESSES,
    RANDOM,
    REPORTED_SEED,
    STANDARD,
    Task,
    hidden_tasks,
    process_tasks,
    random_tasks,
    screen_task,
    standard_tasks,
)

_MAX_BYTES = 2**24
_LABELS = ("Base_SMILES", "Ligand_SMILES", "Solvent_SMILES")
_AMOUNTS = ("Concentration", "Temp_C")
_YIELD = "yield"
_NETWORK_LAYOUT = '{"variables": {NAME: {"intercept": a, "parents": {PARENT: b}, "noise": s}}}'


@dataclass(frozen=True)
class Selection:
    """The tasks asked for. Empty `suites` means those that need no file, and those whose file is given."""

    suites: tuple[str, ...] = ()
    systems: int | None = None
    generator_seed: int = REPORTED_SEED
    networks: Path | None = None
    targets: tuple[str, ...] = ()
    arylation: Path | None = None

    def tasks(self) -> tuple[Task, ...]:
        paths = {NETWORKS.name: self.networks, ARYLATION.name: self.arylation}
        at_hand = (
            RANDOM.name,
            STANDARD.name,
            PROCESSES.name,
            HIDDEN.name,
            *(name for name, path in paths.items() if path),
        )
        suites = self.suites or at_hand
        for name, path in paths.items():
            if name in suites and path is None:
                raise InputError(f"The {name} suite needs its data. Give the path with --{name}.")
        if self.targets and self.networks is None:
            raise InputError("--target names a variable of a network. Give the networks with --networks.")
        tasks: list[Task] = []
        if RANDOM.name in suites:
            tasks += random_tasks(self.systems or RANDOM.systems, self.generator_seed)
        if STANDARD.name in suites:
            tasks += standard_tasks()[: self.systems]
        if PROCESSES.name in suites:
            tasks += process_tasks(self.systems or PROCESSES.systems, self.generator_seed)
        if HIDDEN.name in suites:
            tasks += hidden_tasks(self.systems or HIDDEN.systems, self.generator_seed)
        if NETWORKS.name in suites and self.networks:
            tasks += list(_network_tasks(self.networks, self.targets))[: self.systems]
        if ARYLATION.name in suites and self.arylation:
            tasks.append(screen_task(read_screen(self.arylation)))
        return tuple(tasks)


def _network_tasks(path: Path, flags: Sequence[str]) -> Iterator[Task]:
    files = {file.stem: file for file in (sorted(path.glob("*.json")) if path.is_dir() else [path])}
    for label, targets in _targets(path, tuple(files), flags).items():
        network = read_network(files[label])
        try:
            yield from (network_task(label, network, target) for target in targets)
        except InputError as error:
            raise InputError(f"{files[label]}: {error}.") from error


def _targets(path: Path, labels: Sequence[str], flags: Sequence[str]) -> dict[str, Sequence[str]]:
    """The targets named by --target, or else the usual ones of every file."""
    if not labels:
        raise InputError(f"{path} holds no .json file. Give --networks the folder of the networks.")
    if not flags:
        if unknown := [label for label in labels if label not in TARGETS]:
            raise InputError(
                f"{unknown[0]} in {path} has no default targets. Use --target {unknown[0]}=NAME."
            )
        return {label: TARGETS[label] for label in labels}
    chosen: dict[str, Sequence[str]] = {}
    for flag in dict.fromkeys(flags):
        label, _, target = flag.partition("=")
        if label not in labels or not target:
            raise InputError(f"--target {flag}: write NETWORK=NAME, with NETWORK one of {', '.join(labels)}.")
        chosen[label] = (*chosen.get(label, ()), target)
    return chosen


def read_network(path: Path) -> Network:
    content = read_bytes(path, _MAX_BYTES)
    try:
        nodes = tuple((name, _node(**node)) for name, node in json.loads(content)["variables"].items())
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise InputError(f"{path} is not a network ({error!r}). Lay it out as {_NETWORK_LAYOUT}.") from error
    try:
        return Network(nodes)
    except InputError as error:
        raise InputError(f"{path}: {error}.") from error


def _node(intercept: float, parents: dict[str, float], noise: float) -> Node:
    return Node(
        float(intercept), pmap({name: float(weight) for name, weight in parents.items()}), float(noise)
    )


def read_screen(path: Path) -> Screen:
    content = read_bytes(path, _MAX_BYTES)
    try:
        reader = csv.DictReader(io.StringIO(content.decode("utf-8-sig"), newline=""), restval="")
        rows = list(reader)
        if absent := [name for name in (*_LABELS, *_AMOUNTS, _YIELD) if not rows or name not in rows[0]]:
            raise InputError(
                f"no values in a column {absent[0]!r}; give --arylation the direct arylation screen"
            )
        factors: dict[str, Sequence[Value]] = {name: [row[name] for row in rows] for name in _LABELS}
        factors |= {name: list(_numbers(rows, name)) for name in _AMOUNTS}
        return build_screen(_YIELD, factors, list(_numbers(rows, _YIELD)))
    except (UnicodeDecodeError, csv.Error) as error:
        raise InputError(f"{path} cannot be read ({error}). Save it as CSV in UTF-8.") from error
    except InputError as error:
        raise InputError(f"{path}: {error}.") from error


def _numbers(rows: Sequence[dict[str, str]], column: str) -> Iterator[float]:
    for line, row in enumerate(rows, start=2):
        complaint = InputError(f"row {line}, column {column!r} holds {row[column]!r}; write a number there")
        try:
            value = float(row[column])
        except ValueError as error:
            raise complaint from error
        if not math.isfinite(value):
            raise complaint
        yield value
