"""The terms of the policy loss. Distributions are log-probabilities along the last axis."""

import math
from collections.abc import Callable

import haiku as hk
import jax
import jax.numpy as jnp
import optax
from jax import Array

from core.learning.types import Hyper, Learner, Metrics
from core.policy import networks
from core.policy.features import State

# MERGED Adam with a clipped gradient, over several passes on one batch.


Loss = Callable[[hk.Params], tuple[Array, Metrics]]


def optimiser(learning_rate: Array | float, max_grad_norm: Array | float) -> optax.GradientTransformation:
    return optax.chain(
        optax.clip_by_global_norm(max_grad_norm), optax.scale_by_adam(), optax.scale(-learning_rate)
    )


def fresh_learner(params: hk.Params) -> Learner:
    return Learner(params, optimiser(0.0, 1.0).init(params))


def log_policy(network: str, params: hk.Params, states: State) -> Array:
    """Log-probabilities `[states, candidates]`."""
    return jax.nn.log_softmax(jax.vmap(lambda state: networks.logits(network, params, state))(states))


def descend(hyper: Hyper, learner: Learner, loss: Loss) -> tuple[Learner, Metrics]:
    """Take `hyper.passes` steps. The metrics are means over the passes; `grad_norm` is before clipping."""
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

    names = (*jax.eval_shape(loss, learner.params)[1], "loss", "grad_norm")
    return jax.lax.fori_loop(0, hyper.passes, one_pass, (learner, dict.fromkeys(names, jnp.zeros(()))))


def scheduled_power(schedule: str, first: float, last: float, step: int, steps: int) -> float:
    """The diversity weights' power at `step`, counted from 0. Only "constant" does not end at `last`."""
    done = step / max(steps - 1, 1)
    moved = {"constant": 0.0, "linear": done, "cosine": (1 - math.cos(math.pi * done)) / 2}[schedule]
    return first + moved * (last - first)


def scheduled_rate(schedule: str, step: int, steps: int) -> float:
    """The share of the peak learning rate at `step`, counted from 0.

    "cosine" warms up over the first twentieth of the run and then falls to a tenth.
    """
    if schedule == "constant":
        return 1.0
    return min(1.0, (step + 1) / (steps / 20)) * (0.55 + 0.45 * math.cos(math.pi * step / steps))


# MERGED The terms of the policy loss. Distributions are log-probabilities along the last axis.


def clipped_objective(ratio: Array, advantage: Array, clip: Array | float) -> tuple[Array, Array]:
    """min(r A, clip(r) A) (Schulman et al. 2017), and whether the clip cut the gradient off."""
    free, bounded = ratio * advantage, jnp.clip(ratio, 1 - clip, 1 + clip) * advantage
    clipped = bounded < free
    return jnp.where(clipped, bounded, free), clipped


def entropy(log_probs: Array) -> Array:
    return -(jnp.exp(log_probs) * log_probs).sum(-1)


def kl_divergence(old: Array, new: Array) -> Array:
    """KL(old || new), exactly."""
    return (jnp.exp(old) * (old - new)).sum(-1)


def regularised(hyper: Hyper, objective: Array, old: Array, new: Array) -> tuple[Array, Metrics]:
    """The loss for `objective`, with the entropy bonus and the penalty on KL beyond its target."""
    spread, drift = entropy(new).mean(), kl_divergence(old, new).mean()
    loss = -objective - hyper.entropy * spread + hyper.kl_weight * jnp.maximum(drift - hyper.kl_target, 0)
    return loss, {"entropy": spread, "kl": drift}


def surrogate_loss(
    hyper: Hyper, old: Array, new: Array, actions: Array, advantages: Array, counted: Array | None = None
) -> tuple[Array, Metrics]:
    """The whole clipped loss for `actions` `[states, actions]` drawn from `old` `[states, candidates]`."""
    ratio = jnp.exp(jnp.take_along_axis(new - old, actions, -1))
    objective, clipped = clipped_objective(ratio, advantages, hyper.clip)
    loss, metrics = regularised(hyper, objective.mean(where=counted), old, new)
    return loss, {**metrics, "clip_fraction": clipped.mean(dtype=float, where=counted)}


def reinforce_objective(log_probs: Array, returns: Array) -> Array:
    """The mean of log p(a) G, whose gradient is the policy gradient (Williams 1992)."""
    return (log_probs * jax.lax.stop_gradient(returns)).mean()


def value_loss(values: Array, targets: Array) -> Array:
    return 0.5 * ((values - jax.lax.stop_gradient(targets)) ** 2).mean()


def preference_loss(preferred: Array, rejected: Array, beta: Array | float) -> Array:
    """DPO (Rafailov et al. 2023), from each action's log-probability less that under the reference."""
    return -jax.nn.log_sigmoid(beta * (preferred - rejected))
