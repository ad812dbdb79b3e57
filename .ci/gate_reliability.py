"""Run each gate on fresh seeds, as it is and with a learning rate of 0, and count the right verdicts.

Usage: python .ci/gate_reliability.py [FIRST_SEED [SEEDS]] [--gate NAME] [--log FILE]. It exits 1 if any
verdict is wrong.

One process runs them all, so that they share their compilation. At a rate of 0 no step changes the policy, so
one step stands for all of them, and the systems and campaigns of the run before are used again.
"""

# ruff: noqa: T201

import argparse
import io
import json
import sys
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, redirect_stderr, redirect_stdout
from pathlib import Path
from unittest.mock import patch

import jax
import numpy as np

from cbo_cli.main import run
from core.simulation import course, evaluation
from validation.gates import arms

GATES = {
    "sanity-check": [],
    # The weight of 0 spares the arm with the full reward, which feeds the table of costs but no check.
    "validate-rewards": ["--disable", "structure", "--weights", "structure=0"],
    "compare-weights": [],
}
CASES = {"passed": ([], 0), "failed at rate 0": (["--learning-rate", "0", "--steps", "1"], 1)}
PURE = ((evaluation, "_play"), (course, "random_bank"), (arms, "_bank"))


def remembering(function: Callable) -> Callable:
    """Cache the results of a pure function that takes arrays, which `functools.cache` cannot hash."""
    results = {}

    def remembered(*given, **named):
        leaves, layout = jax.tree.flatten((given, named))
        key = (layout, *(np.asarray(x).tobytes() if hasattr(x, "shape") else x for x in leaves))
        if key not in results:
            results[key] = function(*given, **named)
        return results[key]

    return remembered


def is_right(arguments: list[str], expected: int, log: Path | None) -> bool:
    start = time.process_time()
    with redirect_stdout(io.StringIO()) as output, redirect_stderr(io.StringIO()):
        code = run([*arguments, "--json"])
    document = json.loads(output.getvalue())
    if "error" in document:
        sys.exit(f"cbo {' '.join(arguments)}: {document['error']}")
    if log:
        with log.open("a", encoding="utf-8") as file:
            print(json.dumps({"arguments": arguments, **document}), file=file)
    failed = [check["name"] for check in document["checks"] if not check["passed"]]
    verdict = "right" if code == expected else f"WRONG {failed}"
    seconds = time.process_time() - start
    print(f"cbo {' '.join(arguments)}: exit {code}, {verdict}, {seconds:.0f} s of CPU", flush=True)
    return code == expected


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", nargs="?", type=int, default=200, help="the first seed")
    parser.add_argument("seeds", nargs="?", type=int, default=20)
    parser.add_argument("--gate", action="append", choices=GATES, help="repeatable; default: all three")
    parser.add_argument("--log", type=Path, help="append each run's JSON to this file")
    options = parser.parse_args()
    right: Counter[str] = Counter()
    for seed in range(options.first, options.first + options.seeds):
        for gate in options.gate or GATES:
            with ExitStack() as patches:
                for module, name in PURE:
                    patches.enter_context(patch.object(module, name, remembering(getattr(module, name))))
                for case, (flags, expected) in CASES.items():
                    arguments = [gate, *GATES[gate], *flags, "--seed", str(seed)]
                    right[f"{gate} {case}"] += is_right(arguments, expected, options.log)
    for case, count in right.items():
        print(f"{case}: {count} of {options.seeds}")
    return any(count < options.seeds for count in right.values())


if __name__ == "__main__":
    sys.exit(main())
