"""Describes what programs can see of `cbo`: its flags, its JSON keys and the signatures of its Public API.

interface.json is that description as the releases gave it. To renew it at a release, run this file in a copy
of stored/.
"""

import inspect
import io
import json
import sys
from contextlib import redirect_stdout
from importlib import import_module

import typer

from cbo_cli import main

# The names of the Public API in docs/python.md whose signatures are pinned.
CALLABLES = {
    "cbo_cli": "Study",
    "cbo_cli.logs.load": "Flags RowCounts load_log",
    "core.campaign.advice": "Estimate Option",
    "core.history": "History",
    "core.learning.types": "Algorithm Batch Hyper Learner Plan",
    "core.problem": "Knob Limit Mixture Problem",
}
# A short use of each command, to be run in a copy of stored/.
USES = {
    "example": "example demo",
    "init": "init appended.csv --target titre --maximize --out new.toml",
    "suggest": "suggest appended.csv --problem limited.toml --policy greedy --append --report new.html",
    "optimize": "optimize --system toy --observations 12 --trials 1 --policy greedy",
    "doctor": "doctor",
    "train": "train --out interrupted --resume --unseen 32",
    "evaluate": "evaluate interrupted --against interrupted --campaigns 32",
    "sanity-check": "sanity-check --learning-rate 0 --steps 2",
    "validate-rewards": "validate-rewards --learning-rate 0 --steps 2 --only exploration",
    "compare-weights": "compare-weights --learning-rate 0 --steps 2 --plot new.png",
    "compare-algorithms": "compare-algorithms --config start.toml --option dr_grpo --seeds 2 --unseen 32 "
    "--interventions 256 --plot new.png",
    "tune": "tune --out tuning --config start.toml --variables 5 --group-size 16 --unseen 32 --trials 2 "
    "--seeds 2",
    "benchmark regret": "benchmark regret --suite standard --systems 1 --seeds 1 --method tpe --cache regret",
    "benchmark speed": "benchmark speed --only decision",
}


def flags(command=None, path="cbo"):
    """Each command's flags and arguments, with how many values each takes."""
    command = command or typer.main.get_command(main.build_app())
    found = {path: {}}
    for parameter in command.params:
        kind = "switch" if getattr(parameter, "is_flag", False) else "value"
        need = "required" if parameter.required else "optional"
        form = f"{need} {'values' if parameter.multiple else kind}"
        found[path] |= dict.fromkeys((*parameter.opts, *parameter.secondary_opts), form)
    for name, child in getattr(command, "commands", {}).items():
        found |= flags(child, f"{path} {name}")
    return found


def parameters(function):
    """The parameters in order. An optional one ends in "=", and a keyword-only one starts with "*"."""
    return [
        "*" * (each.kind is each.KEYWORD_ONLY) + name + "=" * (each.default is not each.empty)
        for name, each in inspect.signature(function).parameters.items()
    ]


def members(place):
    """The parameters of "module:name" and of its public methods. Any other public member has none."""
    module, name = place.split(":")
    owner = getattr(import_module(module), name)
    own = {key: getattr(owner, key) for key in dir(owner) if key[0] != "_" and not hasattr(tuple, key)}
    return {"()": parameters(owner)} | {
        key: parameters(value) if inspect.isroutine(value) else [] for key, value in own.items()
    }


def keys(document, path=""):
    """The path of every key. Which knobs a `set` names is an answer, and no part of the format."""
    if isinstance(document, list):
        return {found for item in document for found in keys(item, f"{path}[]")}
    if isinstance(document, dict) and not path.endswith(".set"):
        below = (keys(value, f"{path}.{key}") | {f"{path}.{key}"} for key, value in document.items())
        return set().union(*below)
    return set()


def _printed(line):
    with redirect_stdout(io.StringIO()) as stdout:
        main.run([*line.split(), "--json"])
    return json.loads(stdout.getvalue())


if __name__ == "__main__":
    places = [f"{module}:{name}" for module, names in CALLABLES.items() for name in names.split()]
    description = {
        "flags": flags(),
        "callables": {place: members(place) for place in places},
        "json": {command: sorted(keys(_printed(line))) for command, line in USES.items()},
    }
    json.dump(description, sys.stdout, indent=1)
