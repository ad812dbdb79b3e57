"""Proximal policy optimisation (Schulman et al. 2017) with a value network and GAE."""

import haiku as hk
import jax
import jax.numpy as jnp
from jax import Array
from pyrsistent import pmap

from core.learning import advantages, losses
from core.learning.algorithms import grpo
from core.learning.types import Algorithm, Batch, Hyper, Learner, Metrics, Plan
from core.policy.architectures import architecture_of, template_state
from core.policy.features import State

_HIDDEN = 64
# The critic's learning rate, as a multiple of the policy's. It must keep up, and needs no trust region.
_CRITIC_RATE = 3


def _value(state: State) -> Array:
    """The critic network, which predicts the mean reward of the remaining trials."""
    variables = jnp.where(state.present[:, None], state.variables, 0)
    gains = jnp.arcsinh(
        jnp.stack([state.mean.max(), state.mean.mean(), state.mean.std(), state.spread.mean()])
    )
    pooled = [variables.sum(0) / state.present.sum(), variables.max(0), state.candidates.mean(0)]
    return hk.nets.MLP([_HIDDEN, _HIDDEN, 1], name="critic")(
        jnp.concatenate([state.context, gains, *pooled])
    )[0]


_critic: hk.Transformed = hk.without_apply_rng(hk.transform(_value))


def init(plan: Plan, key: Array) -> Learner:
    """Give the critic its own optimiser, so that its large gradients do not get the policy's clipped."""
    template = architecture_of(plan.network).format.inputs(template_state(jnp))
    critic = losses.fresh_learner(_critic.init(jax.random.fold_in(key, 1), template))
    return grpo.init(plan, key)._replace(extra=critic)


def update(plan: Plan, hyper: Hyper, learner: Learner, batch: Batch) -> tuple[Learner, Metrics]:
    rewards = advantages.by_trial(plan, advantages.contributions(hyper, batch).sum(-1))
    states = jax.vmap(architecture_of(plan.network).format.inputs)(batch.states)
    horizon = advantages.discounted(jnp.ones_like(rewards), hyper.discount)

    def per_trial(params: hk.Params) -> Array:
        return advantages.by_trial(plan, jax.vmap(_critic.apply, (None, 0))(params, states))

    values = horizon * per_trial(learner.extra.params)
    gaps = advantages.generalised_advantages(rewards, values, hyper.discount, hyper.gae_lambda)
    scores = advantages.group_advantages(advantages.by_state(plan, gaps).ravel())
    learner, metrics = grpo.improve(plan, hyper, learner, batch, scores)
    critic, fit = losses.descend(
        hyper._replace(learning_rate=_CRITIC_RATE * hyper.learning_rate),
        learner.extra,
        lambda params: (losses.value_loss(per_trial(params), (values + gaps) / horizon), {}),
    )
    return learner._replace(extra=critic), metrics | {"value_loss": fit["loss"]}


ALGORITHM = Algorithm(
    init, update, groups=("campaigns",), defaults=pmap({"passes": 4}), options=("clip", "gae_lambda")
)
