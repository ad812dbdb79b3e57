"""Checks of the rewards and the masks of both loops, on cases that can be worked out by hand. None trains."""

from collections.abc import Iterator
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from core.learning import losses
from core.policy import features
from core.policy.architectures import NETWORKS
from core.policy.policies import RULES
from core.policy.trained import TrainedPolicy, blank_params
from core.problem import Knob, Problem
from core.rewards import components
from core.rewards.registry import REWARDS, Candidates
from core.served import experience, rewards
from core.served.scenarios import Scenario
from core.served.system import from_equations
from core.simulation import episodes
from core.systems.families import ParametricSimulator
from core.systems.system import build_system
from core.systems.tasks import Actions, take, true_gains
from validation.gates.claims import BACKWARDS
from validation.gates.known_tasks import REACH, SLOPE, known_tasks
from validation.verdicts import Check

_PADDED = 5
_LINE = build_system(
    Problem("Y", "minimize", (Knob("A", -2, 2), Knob("B", -2, 2))),
    {"A": "normal(0, 1)", "B": "normal(0, 1)", "Y": "normal(-2 * A, 1)"},
)


def check_rewards() -> Check:
    claim = "Each reward, and its scale, is as worked out by hand"
    return verdict("rewards_match_known_answers", claim, _rewards())


def check_served_rewards() -> Check:
    claim = "A real campaign stores each candidate with its own rewards"
    return verdict("served_rewards_match_the_system", claim, _served())


def check_masks() -> Check:
    return verdict("masks_hide_what_is_absent", "Padding changes no choice, and only knobs are set", _masks())


def verdict(name: str, claim: str, findings: Iterator[str]) -> Check:
    """Make a check from findings, each of which is a fault, or "" for a case that held."""
    found = list(findings)
    faults = [fault for fault in found if fault]
    share = 1 - len(faults) / len(found)
    return Check(name, not faults, share, (share, share), " ".join(faults) or f"{claim}.")


def compared(what: str, seen: ArrayLike, expected: ArrayLike, source: str, tolerance: float = 1e-3) -> str:
    """Return "" if the two agree, and otherwise say how they differ and where to look."""
    seen, expected = np.asarray(seen, float).ravel(), np.asarray(expected, float).ravel()
    wrong = np.flatnonzero(~np.isclose(seen, expected, tolerance, tolerance))
    if not wrong.size:
        return ""
    flipped = np.allclose(seen, -expected, tolerance, tolerance)
    how = f"has the wrong sign, which means {BACKWARDS}" if flipped else "is wrong"
    return f"{what} {how}: expected {expected[wrong[0]]:.3g}, saw {seen[wrong[0]]:.3g}. Look at {source}."


def _rewards() -> Iterator[str]:
    formulas, registry = "core/rewards/components.py", "core/rewards/registry.py"
    sets, truth = np.array([[1, 0, 0], [1, 1, 0], [0, 1, 1]], bool), np.array([True, False, False])
    gains, unused = np.array([-1, 0.5, 2]), np.full(3, 0.37)
    # From a Brier score of 1/2, an outcome may settle the parents, change nothing, or make it 2.
    before, right, wrong = np.array([0.5, 0.5, 0]), 1.0 * truth, np.array([0.0, 1, 0])
    after = np.array([[right, right], [before, before], [right, wrong]])
    candidates = Candidates(
        sets=sets,
        values=0.5 * sets,
        mean=unused,
        spread=unused,
        gains=components.optimization(jnp.asarray(gains), jnp.ones(()), jnp.asarray(False)),
        information=components.structure(*map(jnp.asarray, (before, after, truth))),
        parents=truth,
        parent_probabilities=before,
        tried=np.array([0.0, 1, 3]),
        trials_left=np.ones(()),
    )
    known: dict[str, ArrayLike] = {
        "optimization": gains,
        "structure": [1 / 2, 0, -1 / 2],
        "parent": [1, 1 / 2, 0],
        "exploration": [1, (1 + 1 / 2) / 2, (1 / 2 + 1 / 4) / 2],
    }
    paid = dict(zip(REWARDS, components.of_candidates(tuple(REWARDS.items()), candidates).T, strict=True))
    for name, expected in known.items():
        yield compared(f"The {name} reward", paid[name], expected, f"`{name}` in {registry} and {formulas}")

    # The first candidate is known to give 1. The second is believed to give 0 +- 2, but gives 3. Measuring it
    # changes the recommendation, and so gains 2.
    believed, actual = np.array([[1.0, 1], [-2, 2]]), np.array([1.0, 3])
    final = jax.jit(partial(components.final))(believed, 0.5, actual[:, None], actual)
    yield compared("The final reward", final, [0, 2], f"`final` in {formulas}")
    final = rewards.true_knowledge_gradients(
        believed, 0.5, actual, actual, np.arange(2), 0.0, repeatable=True
    )
    yield compared("The served loop's final reward", final, [0, 2], "core/served/rewards.py")

    feature = np.tile([-1.0, 1.0], (4, 1))[..., None]
    units = components.calibrate(feature * [2, 0.3, 5] + np.arange(4)[:, None, None], feature)
    yield compared("The rewards' scale", units, [2, 0.3, 2], f"`calibrate` in {formulas}")

    # The target follows the first variable with a known slope. The goal is to lower it.
    task = known_tasks("variable")[0]._replace(sign=-1.0, spread=2.0)
    one_each = jnp.asarray(np.eye(len(task.knobs), dtype=bool)[task.knobs])
    seen = jax.jit(partial(true_gains, ParametricSimulator()))(task, Actions(one_each, REACH * one_each))
    yield compared(
        "The true gain", seen, [-SLOPE * REACH / 2, 0, 0, 0], "`true_gains` in core/systems/tasks.py"
    )


def _served() -> Iterator[str]:
    """Play two trials on a line, where lowering Y means raising A, and B does nothing."""
    source = "core/served/experience.py and rewards.py"
    played = Scenario(from_equations(_LINE), seed=0, rows=12, trials=2, batch=1, budget=None, aim="balanced")
    stored = experience.collect(played, RULES["greedy"], _PADDED, tuple(REWARDS.items()))
    assert stored is not None
    first, second = take(stored.states, 0), take(stored.states, 1)
    paid = dict(zip(REWARDS, np.moveaxis(stored.rewards, -1, 0), strict=False))
    sets_a = first.sets[:, 0] > 0
    with np.errstate(all="ignore"):
        follows = np.corrcoef(paid["optimization"][0, sets_a], np.arctanh(first.values[sets_a, 0]))[0, 1]
    yield compared("The optimization reward's correlation with the true gain", follows, 1, source, 0.01)
    # Observations cannot tell whether A causes Y or Y causes A.
    lead = np.sign(paid["structure"][0, sets_a].mean() - paid["structure"][0, ~sets_a].mean())
    yield compared("The structure reward for setting the doubtful cause", lead, 1, source)
    share = second.sets / second.sets.sum(1, keepdims=True)
    yield compared("The parent reward", paid["parent"][1], share[:, 0], source)
    tried = first.sets[first.mean.argmax()]
    yield compared("The exploration reward", paid["exploration"][1], share @ (1 / (1 + tried)), source)
    yield compared("The mask of padded variables", first.present, np.arange(_PADDED) < 3, source)


def _outlook(size: int) -> features.Outlook:
    """Return three variables, padded with noise up to `size`."""
    generator, each = np.random.default_rng(0), np.arange(size)
    edges, rows = generator.random((_PADDED, _PADDED)), generator.random((6, _PADDED))
    return features.Outlook(
        gains=generator.normal(size=(4, 8)),
        noise=np.array(0.5),
        sets=(rows[:4, :size] > 0.5) & (each != 2) | (each == 0),
        values=generator.normal(size=(4, _PADDED))[:, :size],
        fresh=np.ones(4, bool),
        edges=edges[:size, :size],
        ancestors=rows[4, :size],
        present=each < 3,
        knobs=each != 2,
        target=each == 2,
        tried=3 * rows[5, :size],
        rows=np.array(20.0),
        trials_done=np.array(3.0),
        trials_left=np.array(5.0),
        aim=np.array(0.5),
    )


def _masks() -> Iterator[str]:
    plain, padded = features.describe(_outlook(3)), features.describe(_outlook(_PADDED))
    seen, expected = (np.append(state.candidates, state.context) for state in (padded, plain))
    yield compared(
        "A padded state's feature", seen, expected, "the mask `present` in core/policy/features.py"
    )
    generator, source = np.random.default_rng(1), "core/policy/architectures.py"
    for network in sorted(NETWORKS):
        params = jax.tree.map(lambda leaf: generator.normal(0, 0.3, leaf.shape), blank_params(network))
        policy = TrainedPolicy(network, params)
        what = f"The {network} network's logit"
        yield compared(
            f"{what} with padding", policy(padded), policy(plain), f"the mask `present` in {source}"
        )
        states = jax.tree.map(lambda leaf: leaf[None], padded)
        in_training = jax.jit(partial(losses.log_policy, network))(params, states)[0]
        in_use = policy(padded) - np.logaddexp.reduce(policy(padded))
        yield compared(f"{what} in use", in_use, in_training, "core/policy/trained.py and networks.py", 0.01)

    task = known_tasks("state")[0]
    pool = jax.jit(lambda key, task: episodes.propose(key, task, episodes.no_actions(task), 64))
    sets, values = jax.device_get(pool(jax.random.key(0), task))
    legal = (sets.sum(1) == task.most) & (sets <= task.knobs).all(1) & (np.abs(values) <= REACH).all(1)
    source = "`_legal` in core/simulation/episodes.py"
    yield compared(
        "The share of candidates that set only knobs, within their bounds,", legal.mean(), 1, source
    )
