"""The terms of the policy loss, and the optimiser that minimises it.

Distributions are given as log-probabilities along the last axis.
"""

from collections.abc import Callable

import haiku as hk
import jax
import jax.numpy as jnp
import optax
from jax import Array

from core.learning.types import Hyper, Learner, Metrics
from core.policy import networks
from core.policy.architectures import Network
from core.policy.features import State

Loss = Callable[[hk.Params], tuple[Array, Metrics]]


def clipped_objective(ratio: Array, advantage: Array, clip: Array | float) -> tuple[Array, Array]:
    """Return PPO's min(r A, clip(r) A) (Schulman et al. 2017), and where the clip zeroed the gradient."""
    free, bounded = ratio * advantage, jnp.clip(ratio, 1 - clip, 1 + clip) * advantage
    clipped = bounded < free
    return jnp.where(clipped, bounded, free), clipped


def entropy(log_probs: Array) -> Array:
    return -(jnp.exp(log_probs) * log_probs).sum(-1)


def kl_divergence(old: Array, new: Array) -> Array:
    """Return KL(old || new), summed exactly over all the candidates."""
    return (jnp.exp(old) * (old - new)).sum(-1)


def regularised(hyper: Hyper, objective: Array, old: Array, new: Array) -> tuple[Array, Metrics]:
    """Turn an `objective` to maximise into a loss, with the entropy bonus and the penalty on excess KL."""
    spread, drift = entropy(new).mean(), kl_divergence(old, new).mean()
    loss = -objective - hyper.entropy * spread + hyper.kl_weight * jnp.maximum(drift - hyper.kl_target, 0)
    return loss, {"entropy": spread, "kl": drift}


def surrogate_loss(
    hyper: Hyper, old: Array, new: Array, actions: Array, advantages: Array, counted: Array | None = None
) -> tuple[Array, Metrics]:
    """Return the clipped loss with its regularisers, and its metrics.

    The `actions` `[states, actions]` were sampled from the distributions `old` `[states, candidates]`.
    """
    ratio = jnp.exp(jnp.take_along_axis(new - old, actions, -1))
    objective, clipped = clipped_objective(ratio, advantages, hyper.clip)
    loss, metrics = regularised(hyper, objective.mean(where=counted), old, new)
    return loss, {**metrics, "clip_fraction": clipped.mean(dtype=float, where=counted)}


def reinforce_objective(log_probs: Array, returns: Array) -> Array:
    """Return the mean of log p(a) G, whose gradient is the policy gradient (Williams 1992)."""
    return (log_probs * jax.lax.stop_gradient(returns)).mean()


def value_loss(values: Array, targets: Array) -> Array:
    return 0.5 * ((values - jax.lax.stop_gradient(targets)) ** 2).mean()


def preference_loss(preferred: Array, rejected: Array, beta: Array | float) -> Array:
    """Return the DPO loss (Rafailov et al. 2023) of each pair of actions.

    Each action is given as its log-probability minus that under the reference policy.
    """
    return -jax.nn.log_sigmoid(beta * (preferred - rejected))


def optimiser(learning_rate: Array | float, max_grad_norm: Array | float) -> optax.GradientTransformation:
    """Return Adam, preceded by clipping of the gradient's global norm."""
    return optax.chain(
        optax.clip_by_global_norm(max_grad_norm), optax.scale_by_adam(), optax.scale(-learning_rate)
    )


def fresh_learner(params: hk.Params) -> Learner:
    return Learner(params, optimiser(0.0, 1.0).init(params))


def log_policy(network: Network, params: hk.Params, states: State) -> Array:
    """Return the policy's log-probabilities `[states, candidates]`."""
    return jax.nn.log_softmax(jax.vmap(lambda state: networks.logits(network, params, state))(states))


def descend(hyper: Hyper, learner: Learner, loss: Loss) -> tuple[Learner, Metrics]:
    """Take `hyper.passes` gradient steps on `loss`.

    The metrics are means over those steps, each taken before its step, and `grad_norm` is measured before
    clipping. So `kl` is 0 for a single pass; `kl_after` is how far the whole update moved the policy.
    """
    transform = optimiser(hyper.learning_rate, hyper.max_grad_norm)

    def one_pass(_: Array, carry: tuple[Learner, Metrics]) -> tuple[Learner, Metrics]:
        learner, means = carry
        (value, metrics), grads = jax.value_and_grad(loss, has_aux=True)(learner.params)
        updates, opt_state = transform.update(grads, learner.opt_state)
        metrics = {**metrics, "loss": value, "grad_norm": optax.tree.norm(grads)}
        return (
            learner._replace(params=optax.apply_updates(learner.params, updates), opt_state=opt_state),
            {name: mean + metrics[name] / hyper.passes for name, mean in means.items()},
        )

    report = jax.jit(lambda params: loss(params)[1])  # It is traced once, for its shapes and for its values.
    means = dict.fromkeys((*jax.eval_shape(report, learner.params), "loss", "grad_norm"), jnp.zeros(()))
    learner, means = jax.lax.fori_loop(0, hyper.passes, one_pass, (learner, means))
    return learner, means | ({"kl_after": report(learner.params)["kl"]} if "kl" in means else {})
