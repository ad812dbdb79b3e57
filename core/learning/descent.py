"""Adam with a clipped gradient, over several passes on one batch."""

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
