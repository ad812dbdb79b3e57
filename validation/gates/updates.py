"""Checks of the update that really runs, for each algorithm and both loops. None trains.

Every algorithm, a plugin's too, must move the policy the right way. A built-in one must also have the loss
and the gradient of its definition. Each check switches on one part, so that a failure names it.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import jax
import numpy as np
import optax
from numpy.typing import NDArray
from scipy.special import log_softmax

from core.errors import InputError
from core.learning.training import DivergedError
from core.learning.types import Learner
from core.policy.aims import AIMS
from core.policy.features import with_aim
from core.rewards.weights import Weights
from core.systems.tasks import take
from validation.gates import definitions
from validation.gates.claims import BACKWARDS
from validation.gates.probes import CANDIDATES, Case, Probe, states_of
from validation.verdicts import Check, Report

_PAY = 10.0  # It outweighs an untrained critic's errors, and any diversity weight.
_DOMINANT = 100.0  # a coefficient at which its term decides the update
_PASSES = 20
_ADAM_SHARE = 0.1  # of the first gradient, in Adam's running mean
_TOLERANCE = 2e-3  # relative, for float32 against finite differences
_SAMPLING_TOLERANCE = 0.06  # relative; several standard errors of the served probe's 16,384 draws
_ADVANTAGES = "core/learning/advantages.py"
_LOSSES = "core/learning/losses.py"


class _Fault(Exception):
    """What a check found wrong with one algorithm."""


class _Moot(Exception):
    """The check does not apply to this algorithm. Any message says why the user should know."""


def _expect(holds: Any, fault: str) -> None:
    if not holds:
        raise _Fault(fault)


def _same_direction(seen: NDArray, expected: NDArray, term: str, tolerance: float = _TOLERANCE) -> None:
    """Compare two gradients, and say how they differ."""
    size = np.linalg.norm(expected)
    if np.linalg.norm(seen - expected) <= tolerance * size + 1e-6:
        return
    _expect(size > 1e-6, f"{term} has a gradient where it should have none")
    factor = np.vdot(seen, expected) / size**2
    _expect(np.linalg.norm(seen) > 1e-6, f"{term} has no gradient")
    _expect(factor > -0.5 * np.linalg.norm(seen) / size, f"{BACKWARDS}: {term} has the wrong sign")
    parallel = np.linalg.norm(seen - factor * expected) <= tolerance * size
    _expect(not parallel, f"the gradient of {term} is {factor:.3g} times what it should be")
    raise _Fault(f"the gradient of {term} is off by {np.linalg.norm(seen - expected) / size:.0%}")


class _Slope(NamedTuple):
    """A loss and its gradient `[policies, states, candidates]`."""

    loss: float
    gradient: NDArray

    def less(self, other: "_Slope") -> "_Slope":
        return _Slope(self.loss - other.loss, self.gradient - other.gradient)

    def must_match(self, expected: "_Slope", term: str) -> None:
        _same_direction(self.gradient, expected.gradient, term)
        close = abs(self.loss - expected.loss) <= _TOLERANCE * (0.1 + abs(expected.loss))
        _expect(close, f"{term} gives a loss of {self.loss:.4g}, not {expected.loss:.4g}")


class _Trial:
    """The checks of one probe. Each raises `_Fault` or `_Moot`, or passes."""

    def __init__(self, probe: Probe) -> None:
        self.probe, self.start = probe, probe.start()
        self.exact = probe.built_in and not probe.served

    # How the policy moves, which can be seen for any algorithm.

    @cached_property
    def paying(self) -> Case:
        """A case that pays one candidate in each state, and not the same one in all."""
        paid = np.arange(self.probe.count) // (CANDIDATES if self.probe.config.groups == "campaigns" else 1)
        return self.probe.case(self.start, _PAY * np.eye(CANDIDATES)[2 * paid % 3])

    def after(self, case: Case, **settings: Any) -> NDArray:
        """Return the log-probabilities after an update. Campaigns get no credit for later trials."""
        settings |= {} if self.probe.served else {"discount": 0.0}
        return self.probe.log_probs(self.probe.update(self.start, case, **settings)[0])

    def drift(self, **settings: Any) -> float:
        """Return the KL divergence after many passes over one batch."""
        old, loose = self.paying.old, {"clip": 1.0} if self.probe.reads("clip") else {}
        new = self.after(self.paying, **{"passes": _PASSES, "kl_target": 0.0, **loose, **settings})
        return float((np.exp(old) * (old - new)).sum(-1).mean())

    def must_matter(self, matters: Any, setting: str) -> None:
        if not matters and not self.probe.built_in:
            raise _Moot(f"{self.probe.name} does not read {setting}")
        _expect(matters, f"the setting {setting} changes nothing")

    # The loss and its gradient, which are known for the built-in algorithms.

    @cached_property
    def learner(self) -> Learner:
        """A learner that one update has moved from its start, with Adam's memory wiped."""
        learner = self.probe.update(self.start, self.paying, learning_rate=0.3)[0]
        if self.probe.config.algorithm == "ppo":
            constant = jax.tree.map(np.zeros_like, learner.extra.params)
            constant[max(constant)]["b"] += definitions.CRITIC
            learner = learner._replace(extra=learner.extra._replace(params=constant))
        return learner._replace(opt_state=self.start.opt_state)

    @cached_property
    def noisy(self) -> Case:
        """An on-policy case with uneven groups, a level for each state, and ties in the first."""
        generator, count = np.random.default_rng(1), self.probe.count
        paid = generator.normal(size=(count, CANDIDATES)) * np.arange(count)[:, None] / count
        case = self.probe.case(self.learner, paid + np.arange(1, count + 1)[:, None] % 3)
        return case._replace(actions=generator.integers(CANDIDATES, size=case.actions.shape))

    @cached_property
    def stale(self) -> Case:
        """The same, drawn by another policy, so that ratios fall on both sides of the clip."""
        noise = np.random.default_rng(2).normal(0, 0.5, self.noisy.old.shape)
        return self.noisy._replace(old=log_softmax(self.noisy.old + noise, -1))

    def measured(self, case: Case, **settings: Any) -> tuple[_Slope, Learner, dict[str, float]]:
        """Take one pass, and read its gradient from the optimiser's state."""
        after, metrics = self.probe.update(self.learner, case, **settings)
        gradient = self.probe.table(optax.tree.get(after.opt_state, "mu")) / _ADAM_SHARE
        return _Slope(metrics["loss"], gradient.reshape(-1, *gradient.shape[-2:])), after, metrics

    def tables(self, learner: Learner) -> NDArray:
        config = self.probe.config
        tables = self.probe.table(config.plugins.algorithm(config.algorithm).actors(learner))
        return tables.reshape(-1, *tables.shape[-2:])

    def defined(self, case: Case, **settings: Any) -> _Slope:
        config, tables = replace(self.probe.config, **settings), self.tables(self.learner)
        losses, gradients = [], []
        for at, logits in enumerate(tables):
            # Each policy of a population learns from its own draws, against its own old self.
            own = case._replace(old=log_softmax(logits, -1)) if len(tables) > 1 else case
            loss = definitions.loss_of(config, own, self.paying.old, slice(at, None, len(tables)))
            losses.append(loss(logits))
            gradients.append(definitions.gradient(loss, logits))
        return _Slope(float(np.mean(losses)), np.array(gradients))

    def must_match(self, term: str, case: Case, **settings: Any) -> None:
        self.measured(case, **settings)[0].must_match(self.defined(case, **settings), term)

    def must_add(self, term: str, **settings: Any) -> None:
        """Compare what `settings` add to the loss, whatever may be wrong with the rest of it."""
        seen = self.measured(self.stale, **settings)[0].less(self.measured(self.stale)[0])
        seen.must_match(self.defined(self.stale, **settings).less(self.defined(self.stale)), term)

    # The checks.

    def paid_action(self) -> None:
        case = self.paying
        paid = case.rewards[..., 0] > 0
        drawn = (case.actions[..., None] == np.arange(CANDIDATES)).any(1)
        rises = (self.after(case) - case.old)[paid & drawn]
        _expect(rises.any(), "the update leaves the policy as it was")
        backwards = rises.mean() < 0 and (not self.probe.built_in or (rises < 0).all())
        _expect(not backwards, f"{BACKWARDS}: the paid action grew less likely")
        everywhere = (rises > 0).all() or not self.probe.built_in
        _expect(
            everywhere,
            "the paid action grew likelier in only some states, so rewards reach the wrong actions",
        )

    def advantages(self) -> None:
        config = self.probe.config
        if not self.probe.built_in:
            raise _Moot
        if self.probe.served:
            return self._expected_gradient()
        settings: dict[str, Any] = {"discount": 0.7}
        settings |= {"gae_lambda": 0.6} if self.probe.reads("gae_lambda") else {}
        self.must_match("the advantage term", self.noisy, **settings)
        _, after, metrics = self.measured(self.noisy, **settings)
        if config.algorithm == "ppo":
            gaps, horizons = definitions.critic_errors(replace(config, **settings), self.noisy)
            seen, wanted = metrics["value_loss"], np.mean((gaps / horizons) ** 2) / 2
            _expect(
                np.isclose(seen, wanted, _TOLERANCE), f"the critic's loss is {seen:.4g}, not {wanted:.4g}"
            )
        if config.algorithm == "grpo_population":
            # The last policy alone draws the paid action.
            actions = np.argsort(self.paying.rewards[..., 0])[:, np.resize([0, -1], config.group_size)]
            after = self.probe.update(self.start, self.paying._replace(actions=actions))[0]
            kept = np.array_equal(self.probe.table(after.params), self.tables(after)[-1])
            _expect(kept, "the policy that is kept is not the best paid one")

    def _expected_gradient(self) -> None:
        """The served loop draws its own groups, so its gradient is known in expectation: -p (r - E r)."""
        paid = np.array([[3.0, 1, 0, 2]])
        case = self.probe.case(self.learner, paid)
        chances = np.exp(case.old[0])
        seen, _, metrics = self.measured(case)
        _expect(
            abs(metrics["kl"]) < 1e-5, "its ratios are taken against another policy than the one that drew"
        )
        expected = -chances * (paid[0] - chances @ paid[0])
        _same_direction(seen.gradient[0, 0], expected, "the advantage term", _SAMPLING_TOLERANCE)

    def weighting(self) -> None:
        weights = Weights(
            dict.fromkeys(self.probe.config.weights, 0.4), optimization=1.3, structure=0, parent=2
        )
        generator, channels = np.random.default_rng(3), len(weights.channels)
        case = self.noisy._replace(
            rewards=generator.normal(size=self.noisy.rewards.shape), units=np.linspace(0.5, 2, channels)
        )
        spoilt = case._replace(
            rewards=np.where(np.array(weights.channels) == "structure", np.nan, case.rewards)
        )
        try:
            silent = np.array_equal(self.after(case, weights=weights), self.after(spoilt, weights=weights))
        except DivergedError:
            silent = False
        _expect(silent, "a component with the weight 0 changes the update")
        if self.probe.served:
            self._aims()
        elif self.exact:
            self.must_match("the weighted reward", case, weights=weights)
            self.must_match("the clipped reward", case, weights=weights, reward_clip=0.8)
            groups = self.probe.config.batch_size
            aims = np.resize([AIMS["exploit"], AIMS["causes"], AIMS["explore"]], groups)
            aims = aims.repeat(self.probe.count // groups)
            self.must_match(
                "the reward under an aim", case._replace(aims=aims), weights=weights, final_weight=0.7
            )

    def _aims(self) -> None:
        """A candidate that is paid for its trial must gain most under `exploit`, and vice versa."""
        state = take(states_of(1), 0)
        contrast = with_aim(state, AIMS["exploit"]).context - with_aim(state, AIMS["explore"]).context
        for_trial = self.probe.case(self.start, _PAY * np.eye(CANDIDATES)[:1])
        for_final = for_trial._replace(rewards=for_trial.rewards[..., ::-1])
        trial, final = (
            contrast @ self.probe.update(self.start, case, final_weight=1.0)[0].params["~"]["slopes"][:, 0]
            for case in (for_trial, for_final)
        )
        _expect(trial > 0 > final, "the aim that the policy sees is not the one that weights its rewards")

    def masks(self) -> None:
        if not self.probe.config.adaptive_groups or not self.exact:
            raise _Moot
        self.must_match("a group with masked members", self.noisy._replace(members=5))

    def clip(self) -> None:
        if not self.probe.reads("clip"):
            raise _Moot
        fault = "a ratio beyond the clip still has a gradient"
        _expect(self.drift(clip=0.02) < 0.9 * self.drift(), fault)
        if self.exact:
            self.must_match("the clipped ratio", self.stale, clip=0.15)

    def entropy(self) -> None:
        unpaid = self.paying._replace(rewards=0 * self.paying.rewards)
        without, given = self.after(unpaid), self.after(unpaid, entropy=_DOMINANT)
        self.must_matter((without != given).any(), "entropy")
        before, after = (-(np.exp(part) * part).sum() for part in (unpaid.old, given))
        _expect(after > before, f"{BACKWARDS}: the bonus lowers the entropy")
        if self.exact:
            self.must_add("the entropy bonus", entropy=0.7)

    def penalty(self) -> None:
        without, given = self.drift(), self.drift(kl_weight=_DOMINANT * _PAY)
        self.must_matter(without != given, "kl_weight")
        _expect(given < without / 2, f"{BACKWARDS}: the penalty does not pull the policy back")
        if self.exact:
            self.must_add("the KL penalty", kl_weight=0.7, kl_target=0.02)
            self.must_add("a KL below its target", kl_weight=0.7, kl_target=5.0)

    def optimiser(self) -> None:
        if not self.probe.built_in:
            raise _Moot
        case, rate, norm = self.paying._replace(old=self.noisy.old), 0.02, 1e-3
        slope, after, _ = self.measured(case, learning_rate=rate, max_grad_norm=norm)
        if not slope.gradient.any():
            raise _Moot  # Another check names what stopped the gradient.
        # Adam's first step is the rate, whatever the size of the gradient.
        clear = np.abs(slope.gradient) > 0.01 * norm
        moved = (self.tables(self.learner) - self.tables(after))[clear]
        _same_direction(moved, rate * np.sign(slope.gradient[clear]), "the optimiser's step")
        size = np.linalg.norm(slope.gradient[0])
        _expect(
            size < norm * (1 + _TOLERANCE), f"a gradient of norm {size:.3g} passed a max_grad_norm of {norm}"
        )
        taken = np.max(optax.tree.get(self.measured(case, passes=3)[1].opt_state, "count"))
        _expect(taken == 3, f"it takes {taken} gradient steps for 3 passes")


class _Part(NamedTuple):
    name: str
    check: Callable[[_Trial], None]
    claim: str
    source: str
    needs: tuple[str, ...] = ()  # If one of these failed, this part would only repeat the fault.


_PAID, _DEFINED = "paid_action_grows_likelier", "advantages_match_definition"
_PARTS = (
    _Part(
        _PAID,
        _Trial.paid_action,
        "An update makes the one paid action likelier",
        f"the sign and order of the advantages in {_ADVANTAGES}, the objective and optimiser in {_LOSSES}",
    ),
    _Part(
        _DEFINED,
        _Trial.advantages,
        "The loss and its gradient are those of the algorithm's definition",
        f"the baseline, scale and discount in {_ADVANTAGES}, the objective in {_LOSSES}",
        (_PAID,),
    ),
    _Part(
        "rewards_are_weighted_as_set",
        _Trial.weighting,
        "Units, clipping, weights and aims apply as set, and a weight of 0 silences its component",
        f"`contributions` in {_ADVANTAGES}, `weigh` in core/rewards/components.py",
        (_PAID, _DEFINED),
    ),
    _Part(
        "masked_members_are_silent",
        _Trial.masks,
        "The masked members of an adaptive group count for nothing",
        f"the mask `counted` in {_ADVANTAGES} and {_LOSSES}",
        (_PAID, _DEFINED),
    ),
    _Part(
        "clip_stops_the_gradient",
        _Trial.clip,
        "A ratio that has passed the clip has no gradient, and any other keeps its own",
        f"the ratio and `clipped_objective` in {_LOSSES}",
        (_PAID, _DEFINED),
    ),
    _Part(
        "bonus_raises_entropy",
        _Trial.entropy,
        "The entropy bonus raises the entropy",
        f"the entropy in {_LOSSES}",
    ),
    _Part(
        "penalty_pulls_back",
        _Trial.penalty,
        "The KL penalty pulls the policy back, and only above its target",
        f"the KL penalty in {_LOSSES}",
        (_PAID,),
    ),
    _Part(
        "optimiser_steps_as_set",
        _Trial.optimiser,
        "The optimiser descends at the set rate, norm and number of passes",
        f"`optimiser` and `descend` in {_LOSSES}",
    ),
)


def check_updates(probes: Iterable[Probe]) -> Report:
    """Make one check of each part, over all the probes that it applies to."""
    findings: dict[str, dict[Probe, str]] = {part.name: {} for part in _PARTS}
    unjudged: list[str] = []
    for probe in probes:
        try:
            trial = _Trial(probe)
            for part in _PARTS:
                if not any(findings[other].get(probe) for other in part.needs):
                    unjudged += _judge(part, trial, findings[part.name])
        except InputError as error:
            if probe.built_in:
                raise
            unjudged.append(f"the update of {probe.name}: it cannot train a table of logits. {error}")
    checks = (_check(part, findings[part.name]) for part in _PARTS if findings[part.name])
    return Report(tuple(checks), unjudged=tuple(unjudged))


def _judge(part: _Part, trial: _Trial, findings: dict[Probe, str]) -> Sequence[str]:
    """Add the probe's fault, or "" for none, to `findings`. Return any reason why it was not judged."""
    try:
        part.check(trial)
        findings[trial.probe] = ""
    except _Fault as fault:
        findings[trial.probe] = str(fault)
    except DivergedError:
        findings[trial.probe] = "the loss or its gradient is NaN or infinite"
    except _Moot as moot:
        return [f"{part.name}: {reason}." for reason in moot.args]
    return []


def _check(part: _Part, findings: dict[Probe, str]) -> Check:
    failed = {probe: fault for probe, fault in findings.items() if fault}
    share = 1 - len(failed) / len(findings)
    detail = f"{part.claim}: in {', '.join(probe.name for probe in findings)}."
    if failed:
        first, *others = failed
        rest = f" It also fails in {', '.join(probe.name for probe in others)}." if others else ""
        places = dict.fromkeys(
            [*([part.source] if first.built_in else []), *(probe.source for probe in failed)]
        )
        detail = f"In {first.name}, {failed[first]}.{rest} Look at {', and '.join(places)}."
    return Check(part.name, not failed, share, (share, share), detail)
