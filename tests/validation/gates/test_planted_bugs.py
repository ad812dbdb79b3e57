"""Edit the engine's source as a careless change would, and see the right check of `sanity-check` name it."""

import inspect
from dataclasses import replace

import pytest
from pyrsistent import pmap

from core.learning import advantages, losses
from core.learning.algorithms import dpo, grpo, population
from core.learning.config import TrainConfig
from core.learning.plugins import Origin, Plugins
from core.learning.types import Algorithm
from core.policy import architectures, features
from core.rewards import components, registry
from core.served import experience, rewards, updates
from core.simulation import episodes
from core.systems import tasks
from tests.support.cli import cbo
from validation.gates import known_answers, sanity
from validation.gates.probes import probes_of
from validation.gates.updates import check_updates

BACKWARDS = "learning backwards"
PAID, DEFINED, WEIGHTED = (
    "paid_action_grows_likelier",
    "advantages_match_definition",
    "rewards_are_weighted_as_set",
)
CLIP, BONUS, PENALTY = "clip_stops_the_gradient", "bonus_raises_entropy", "penalty_pulls_back"
SERVED, STANDARDISED = "the served loop", "grpo with the advantage grpo"


@pytest.fixture
def plant(monkeypatch):
    """Replace text in a function's source, for everything that calls it."""

    def edit(function, right, wrong):
        function = inspect.unwrap(function)
        source = inspect.getsource(function)
        assert source.count(right) == 1, f"The source has changed; plant {wrong!r} anew."
        edited = dict(function.__globals__)
        exec(source.replace(right, wrong), edited)
        monkeypatch.setattr(function, "__code__", inspect.unwrap(edited[function.__name__]).__code__)

    return edit


def named(name, config=TrainConfig()):  # noqa: B008
    return [probe for probe in probes_of(config) if probe.name == name]


def faults(report):
    return {check.name: check.detail for check in report.checks if not check.passed}


# The edit, an algorithm that it breaks, the one check that must fail, and words of its message.
UPDATE_BUGS = {
    "advantage flipped": (
        advantages.group_advantages,
        "relative - jnp.mean(relative, -1, keepdims=True, where=counted)",
        "jnp.mean(relative, -1, keepdims=True) - relative",
        "grpo",
        PAID,
        BACKWARDS,
    ),
    "ratio against itself": (losses.surrogate_loss, "(new - old,", "(new - new,", "grpo", PAID, "as it was"),
    "groups misaligned": (
        grpo.improve,
        "scores.reshape(shape)",
        "scores.T.reshape(shape)",
        "grpo",
        DEFINED,
        "is off by",
    ),
    "variance for std": (
        advantages.group_advantages,
        "jnp.std",
        "jnp.var",
        STANDARDISED,
        DEFINED,
        "advantages.py",
    ),
    "returns run forwards": (
        advantages.discounted,
        "reverse=True",
        "reverse=False",
        "reinforce",
        DEFINED,
        "discount",
    ),
    "lambda dropped": (
        advantages.generalised_advantages,
        "discount * decay",
        "discount",
        "ppo",
        DEFINED,
        "ppo",
    ),
    "preference reversed": (
        dpo.paired_loss,
        "preference_loss(preferred, rejected",
        "preference_loss(rejected, preferred",
        "dpo",
        PAID,
        BACKWARDS,
    ),
    "worst policy kept": (
        population.update,
        "leads.argmax()",
        "leads.argmin()",
        "grpo_population",
        DEFINED,
        "best paid",
    ),
    "disabled reward leaks": (
        components.weigh,
        "jnp.where(weights > 0, rewards * weights, 0)",
        "rewards * weights",
        "grpo",
        WEIGHTED,
        "weight 0",
    ),
    "units multiplied": (
        advantages.contributions,
        "/ hyper.units",
        "* hyper.units",
        "grpo",
        WEIGHTED,
        "`contributions`",
    ),
    "mask ignored": (
        losses.surrogate_loss,
        "objective.mean(where=counted)",
        "objective.mean()",
        "grpo with adaptive groups",
        "masked_members_are_silent",
        "`counted`",
    ),
    "clip on one side": (losses.clipped_objective, "1 - clip", "0", "grpo", CLIP, "`clipped_objective`"),
    "KL reversed": (
        losses.regularised,
        "kl_divergence(old, new)",
        "kl_divergence(new, old)",
        "grpo",
        PENALTY,
        "KL penalty",
    ),
    "served draws evenly": (
        updates._step,
        "log_probs[:, None]",
        "0 * log_probs[:, None]",
        SERVED,
        DEFINED,
        "served/updates.py",
    ),
    "served aim unseen": (
        updates._step,
        "jax.vmap(with_aim)(states, aims)",
        "states",
        SERVED,
        WEIGHTED,
        "the aim",
    ),
}
ANSWER_BUGS = {
    "structure flipped": (
        components.structure,
        "(before - truth).sum(-1) - jnp",
        "(before - truth).sum(-1) * -1 + jnp",
        "rewards",
        BACKWARDS,
    ),
    "only records paid": (
        components.optimization,
        "relative, jnp",
        "~relative, jnp",
        "rewards",
        "optimization reward",
    ),
    "parents counted": (registry.parent, " / candidates.sets.sum(-1)", "", "rewards", "parent reward"),
    "tried knobs paid": (
        registry.exploration,
        "/ (1 + candidates",
        "* (1 + candidates",
        "rewards",
        "exploration reward",
    ),
    "final flipped": (
        components.final,
        "recommended(updated).mean(1) - recommended(mean)",
        "recommended(mean) - recommended(updated).mean(1)",
        "rewards",
        BACKWARDS,
    ),
    "goal ignored": (tasks.true_gains, "task.sign * ", "", "rewards", BACKWARDS),
    "served gain flipped": (
        rewards.candidate_rewards,
        "(payoffs[indices],",
        "(-payoffs[indices],",
        "served_rewards",
        BACKWARDS,
    ),
    "served rows misaligned": (
        experience._scored_decision,
        "name)[indices]",
        "name)[indices[::-1]]",
        "served_rewards",
        "served/experience.py",
    ),
    "padding attended to": (
        architectures._attend,
        "xp.where(state.present, logits, IMPOSSIBLE)",
        "logits",
        "masks",
        "attention network",
    ),
    "padding in the edges": (
        features.describe,
        "xp.where(present & present[:, None], outlook.edges, 0)",
        "outlook.edges",
        "masks",
        "features.py",
    ),
    "target set": (
        episodes._legal,
        "jnp.where(task.knobs, priority, -jnp.inf)",
        "priority",
        "masks",
        "`_legal`",
    ),
}


@pytest.mark.parametrize("bug", UPDATE_BUGS.values(), ids=UPDATE_BUGS)
def test_a_bug_in_the_update_is_located(bug, plant):
    *edit, algorithm, check, words = bug
    plant(*edit)
    found = faults(check_updates(named(algorithm)))
    assert words in found[check]
    assert next(iter(found)) == check


@pytest.mark.parametrize("bug", ANSWER_BUGS.values(), ids=ANSWER_BUGS)
def test_a_bug_in_a_reward_or_a_mask_is_located(bug, plant):
    *edit, part, words = bug
    plant(*edit)
    check = getattr(known_answers, f"check_{part}")()
    assert not check.passed
    assert words in check.detail


def test_three_bugs_at_once_are_each_named_before_any_training(plant, monkeypatch):
    plant(losses.clipped_objective, "jnp.where(clipped, bounded, free)", "free")
    right = "- hyper.entropy * spread + hyper.kl_weight"
    plant(losses.regularised, right, "+ hyper.entropy * spread - hyper.kl_weight")
    monkeypatch.setattr(sanity, "probes_of", lambda config: named(SERVED, config))
    monkeypatch.delattr(sanity, "check_learning")
    result = cbo("sanity-check", "--json")
    found = {check["name"]: check["detail"] for check in result.json["checks"] if not check["passed"]}
    assert result.code == 1
    assert found.keys() == {CLIP, BONUS, PENALTY}
    assert BACKWARDS in found[BONUS] and BACKWARDS in found[PENALTY]


def test_a_plugin_is_judged_on_what_it_reads():
    def upside_down(plan, hyper, learner, batch):
        scores = -advantages.grpo_advantages(plan, hyper, batch)
        return grpo.improve(plan, hyper._replace(entropy=0.0), learner, batch, scores)

    algorithms = pmap({"mine": Algorithm(grpo.init, upside_down)})
    plugins = Plugins(algorithms=algorithms, origins=pmap({"algorithm mine": Origin("mine.py", "")}))
    report = check_updates(named("mine", replace(TrainConfig(), plugins=plugins)))
    assert faults(report) == {
        PAID: f"In mine, {BACKWARDS}: the paid action grew less likely. Look at mine.py."
    }
    assert report.unjudged == (f"{BONUS}: mine does not read entropy.",)
