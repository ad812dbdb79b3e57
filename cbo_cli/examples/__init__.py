"""The files that `cbo example` copies out, and the recipe for their log."""

from collections.abc import Mapping
from importlib.resources import files

FILES = ("log.csv", "problem.toml", "system.toml", "simulator.py")
COUPLING_FILES = ("coupling/first.csv", "coupling/ligands.csv", "coupling/problem.toml", "coupling/lab.py")

_COLUMNS = ("temperature", "feed", "stirring", "biomass", "viscosity", "titre")
_OBSERVATIONS = 48
_EXPERIMENTS: tuple[Mapping[str, float], ...] = (
    {"temperature": 28},
    {"temperature": 31},
    {"feed": 1.5},
    {"feed": 8},
    {"stirring": 250},
    {"stirring": 750},
    {"temperature": 33, "feed": 6.5},
    {"temperature": 38, "feed": 3},
)


def read(name: str) -> bytes:
    """Return the contents of one of `FILES` or `COUPLING_FILES`."""
    return files(__name__).joinpath(name).read_bytes()


def simulate_log() -> str:
    """Generate the text of log.csv: routine batches of system.toml, then a few experiments."""
    from cbo_cli.problems.problem_file import system_from_toml
    from core.systems.system import sample

    system = system_from_toml(read("system.toml").decode())
    lines = [",".join((*_COLUMNS, "intervention"))]
    for row, setting in enumerate(({},) * _OBSERVATIONS + _EXPERIMENTS):
        draw = sample(system, setting, (0, row), 1)
        lines.append(",".join((*(f"{draw[name][0]:.2f}" for name in _COLUMNS), "|".join(setting))))
    return "\n".join(lines) + "\n"
