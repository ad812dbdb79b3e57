"""Once the optimum is found, it stays worth choosing, and the trained policy chooses it."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from core.simulation.evaluation import Outcomes
from validation.gates.arms import Arm
from validation.gates.claims import Claim
from validation.gates.payments import FOUND, return_wins

_WINS = "share of returns to a found optimum that training paid more than a poor alternative"


def optimum_claims(untrained: Arm, alone: Arm, mix: Arm, relative: bool) -> Iterator[Claim]:
    """`alone` was paid for optimization only. What is paid is judged only if returns happened in training."""
    advice = "Look at the optimization reward, and at reward_clip."
    if relative:
        advice = "A relative reward pays nothing for a known optimum; use --optimization-reward continuous."
    if not (wins := _wins(alone)):
        return
    yield Claim("optimum_stays_best_paid", wins, f"With optimization alone, the {_WINS}", advice, 0.95)
    yield Claim(
        "policy_keeps_the_optimum",
        alone.means(_kept) - untrained.means(_kept),
        "Rise over the untrained policy in the share of later trials that stay near a found optimum",
        advice,
    )
    # The other components are there to pay for leaving the optimum at times. A mix blind to it scores a half.
    if mix is not alone and (wins := _wins(mix)):
        advice = advice if relative else "The other components outweigh optimization; lower their weights."
        yield Claim("mix_pays_for_the_optimum", wins, f"With the whole mix, the {_WINS}", advice, 0.5)


def _wins(arm: Arm) -> list[float]:
    """One value for each seed that has any, or none if they are too few for an interval."""
    shares = [float(wins.mean()) for wins in map(return_wins, arm.payments) if len(wins)]
    return shares if len(shares) > 1 else []


def _kept(outcomes: Outcomes) -> NDArray:
    near = outcomes.gains[..., 0] >= FOUND * outcomes.optimum[:, None]
    found = near.cumsum(1) - near > 0
    return np.array([(near & found).sum() / max(found.sum(), 1)])
