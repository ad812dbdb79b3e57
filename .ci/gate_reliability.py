"""Run each gate on fresh seeds, as it is and with a learning rate of 0, and count the right verdicts.

Usage: python .ci/gate_reliability.py [FIRST_SEED [SEEDS]]. One process runs them all, so that they share
their compilation. It exits 1 if any verdict is wrong.
"""

# ruff: noqa: T201

import io
import json
import sys
from contextlib import redirect_stderr, redirect_stdout

from cbo_cli.main import run

GATES = (["sanity-check"], ["validate-rewards", "--disable", "structure"], ["compare-weights"])
CASES = (([], 0), (["--learning-rate", "0"], 1))


def is_right(arguments: list[str], expected: int) -> bool:
    with redirect_stdout(io.StringIO()) as output, redirect_stderr(io.StringIO()):
        code = run([*arguments, "--json"])
    failed = [check["name"] for check in json.loads(output.getvalue())["checks"] if not check["passed"]]
    verdict = "right" if code == expected else f"WRONG {failed}"
    print(f"cbo {' '.join(arguments)}: exit {code}, {verdict}", flush=True)
    return code == expected


def main(first: int = 100, seeds: int = 20) -> int:
    verdicts = [
        is_right([*gate, *flags, "--seed", str(seed)], expected)
        for seed in range(first, first + seeds)
        for gate in GATES
        for flags, expected in CASES
    ]
    print(f"{sum(verdicts)} right verdicts in {len(verdicts)} runs.")
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
