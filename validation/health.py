"""The signs, in a run's metrics, that its training has broken down."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

Row = Mapping[str, float | None]  # one step's metrics

# Below this, fewer than one member in a group of 64 differs from the rest, so there is nothing to compare.
_LEAST_ENTROPY = 0.05
# In nats. Beyond this, the batch says little about the policy that it leads to.
_MOST_KL = 1.0
_LEAST_GRADIENT = 1e-6  # Nearer to Adam's epsilon of 1e-8, steps start to shrink with the gradient.
_ROUNDING = 1e-5
WINDOW = 5  # One batch may hold only easy states, so a low value must last this many steps.


@dataclass(frozen=True)
class Alarm:
    kind: str
    step: int
    message: str


class _Sign(NamedTuple):
    kind: str
    value: Callable[[Row], float | None]
    shows: Callable[[float], bool]
    steps: int  # in a row
    message: str


def _largest(row: Row, prefix: str) -> float:
    return max(value or 0 for name, value in row.items() if name.startswith(prefix))


def _entropy(row: Row) -> float | None:
    """Return the entropy, or 0 if it is all spent on copies of one setting, as at a knob's bound."""
    return row["entropy"] if _largest(row, "spread_") > _ROUNDING else 0.0


_SIGNS = (
    _Sign(
        "collapsed_entropy",
        _entropy,
        lambda entropy: entropy < _LEAST_ENTROPY,
        WINDOW,
        "The entropy collapsed at step {step}, to {value:.2g}: the policy draws one setting, and "
        "compares it with no other. Raise --entropy, or lower --learning-rate.",
    ),
    _Sign(
        "exploding_kl",
        lambda row: row.get("kl_after", row["kl"]),  # An algorithm with its own optimiser has only `kl`.
        lambda kl: kl > _MOST_KL,
        1,
        "The KL divergence exploded at step {step}, to {value:,.1f}: one update replaced the policy. "
        "Lower --learning-rate or --passes, or raise --kl-weight.",
    ),
    _Sign(
        "dead_gradients",
        lambda row: row["grad_norm"],
        lambda norm: norm < _LEAST_GRADIENT,
        WINDOW,
        "The gradients are dead from step {step}, with a norm of {value:.2g}. Lower --learning-rate if the "
        "entropy has collapsed, and otherwise run `cbo sanity-check` with the same network and algorithm.",
    ),
    _Sign(
        "dead_gradients",
        lambda row: _largest(row, "share_"),
        lambda share: share == 0,
        WINDOW,
        "The rewards' gradients are dead from step {step}: every member of each group earned the same. Give "
        "--weights to a reward that varies between candidates, or raise --entropy if it has collapsed.",
    ),
)


def alarms_in(latest: Sequence[Row]) -> list[Alarm]:
    """Return the signs that the `latest` steps show. The last `WINDOW` of them are enough."""
    found = []
    for sign in _SIGNS:
        rows = latest[-sign.steps :]
        values = np.array([sign.value(row) for row in rows], float)
        if len(rows) == sign.steps and all(map(sign.shows, values)):
            step = int(rows[0]["step"] or 0)
            found.append(Alarm(sign.kind, step, sign.message.format(step=step, value=abs(values[0]))))
    return found
