"""The `cbo` program: its table of commands, and how each kind of failure becomes an exit code."""

import inspect
import io
import os
import sys
from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import Annotated

import typer

from cbo_cli.storage.files import any_error
from cbo_cli.terminal import output
from core.errors import InputError, RunError

# Command name -> "module:function" in cbo_cli.commands. Those modules import their heavy libraries
# inside the function, so that `cbo --help` stays quick.
COMMANDS = {
    "suggest": "suggest:suggest",
    "predict": "predict:predict",
    "validate-model": "validate_model:validate_model",
    "explain": "explain:explain",
    "window": "window:window",
    "optimize": "optimize:optimize",
    "example": "example:example",
    "init": "init:init",
    "train": "train:train",
    "sanity-check": "sanity_check:sanity_check",
    "validate-rewards": "validate_rewards:validate_rewards",
    "compare-weights": "compare_weights:compare_weights",
    "evaluate": "evaluate:evaluate",
    "compare-algorithms": "compare_algorithms:compare_algorithms",
    "ablate": "ablate:ablate",
    "tune": "tune:tune",
    "doctor": "doctor:doctor",
}
BENCHMARKS = {
    "regret": "benchmark_regret:regret",
    "calibration": "benchmark_calibration:calibration",
    "stopping": "benchmark_stopping:stopping",
    "priors": "benchmark_priors:priors",
    "families": "benchmark_families:families",
    "speed": "benchmark_speed:speed",
}

_FAILED, _BAD_INPUT, _INTERRUPTED = 1, 2, 130


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"cbo {version('cbo')}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Choose the next experiment from a log of past ones, by causal Bayesian optimisation.

    Example:
        cbo example demo
        cbo suggest demo/log.csv --problem demo/problem.toml
    """


def _benchmark() -> None:
    """Measure regret and speed beside other optimisers, and whether intervals and advice can be believed.

    Example:
        cbo benchmark speed
    """


def _help(function: object) -> str:
    """Turn a docstring into help text. The backspace keeps the lines of an example from being rewrapped."""
    return (inspect.getdoc(function) or "").replace("\n\nExample", "\n\n\b\nExample")


def _group(description: str, commands: Mapping[str, str]) -> typer.Typer:
    # Plain help and errors: rich's panels would read `[knobs]` as markup and break paths across lines.
    group = typer.Typer(
        help=description,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    for name, place in commands.items():
        module, _, attribute = place.partition(":")
        function = getattr(import_module(f"cbo_cli.commands.{module}"), attribute)
        text = _help(function)
        group.command(name, help=text, short_help=text.partition("\n\n")[0])(function)
    return group


def build_app() -> typer.Typer:
    """Build the tree of all commands."""
    app = _group(_help(_root), COMMANDS)
    app.callback(help=_help(_root))(_root)
    app.add_typer(_group(_help(_benchmark), BENCHMARKS), name="benchmark")
    return app


def _dispatch(arguments: Sequence[str]) -> tuple[int, str | None]:
    """Run a command, and return its exit code and any error message. A bug keeps its traceback."""
    command = typer.main.get_command(build_app())
    try:
        code = command.main(arguments or ["--help"], prog_name="cbo", standalone_mode=False) or 0
    except typer.TyperException as error:
        path = getattr(getattr(error, "ctx", None), "command_path", "cbo")
        return _BAD_INPUT, f"{error.format_message()}\nSee `{path} --help`."
    except InputError as error:
        return _BAD_INPUT, str(error)
    except RunError as error:
        return _FAILED, str(error)
    except OSError as error:
        meaning = any_error(error)
        return _BAD_INPUT if isinstance(meaning, InputError) else _FAILED, str(meaning)
    except MemoryError:
        return _FAILED, "Out of memory. Close other programs, or give the command less data."
    return code, "Interrupted." if code == _INTERRUPTED else None


def run(arguments: Sequence[str]) -> int:
    """Run one command line and return its exit code."""
    as_json = "--json" in arguments
    with output.session(as_json):
        code, message = _dispatch(arguments)
        if message is not None:
            output.fail(as_json, message)
    return code


def _reserve_stdout() -> None:
    """Send to stderr whatever native libraries and child processes write to descriptor 1."""
    sys.stdout = os.fdopen(os.dup(1), "w", encoding="utf-8")
    os.dup2(2, 1)


def main() -> None:
    """The entry point of the `cbo` script."""
    if "--json" in sys.argv:
        _reserve_stdout()
    elif isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        code = run(sys.argv[1:])
    except KeyboardInterrupt:  # Before a command has started.
        code = _INTERRUPTED
    finally:
        sys.stdout = sys.stderr  # A simulator's exit hooks may still print.
    sys.exit(code)
