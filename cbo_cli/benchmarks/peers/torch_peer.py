"""The GRPO update written again in PyTorch, as a peer for its speed and a check of its arithmetic.

It shares no code with `core`, and reads every layer's size from the parameters that it is given.
"""

import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from validation.speed.checks import Measurement, timed

Tensors = Mapping[str, Tensor]


class Case:
    """The arrays of `training_probes.update_case`, as tensors."""

    def __init__(self, arrays: Mapping[str, NDArray]) -> None:
        def under(prefix: str) -> dict[str, Tensor]:
            return {
                k.removeprefix(prefix): torch.tensor(v) for k, v in arrays.items() if k.startswith(prefix)
            }

        self.hyper, self.batch, self.states = under("hyper/"), under("batch/"), under("batch/states/")
        self.params = {name: value.requires_grad_() for name, value in under("params/").items()}
        self.their_gradient, self.their_loss = under("gradient/"), float(arrays["loss"])


def update(scratch: Path, seed: int, network: str) -> Measurement:
    with np.load(scratch / f"update-{network}.npz") as arrays:
        case = Case(arrays)
    facts = disagreement(case)
    adam = torch.optim.Adam(case.params.values(), lr=float(case.hyper["learning_rate"]), fused=True)

    def passes() -> None:
        scores = advantages(case)
        for _ in range(int(case.hyper["passes"])):
            adam.zero_grad()
            loss(case, scores).backward()
            torch.nn.utils.clip_grad_norm_(
                case.params.values(), float(case.hyper["max_grad_norm"]), foreach=True
            )
            adam.step()

    return replace(timed(passes, 30, time.perf_counter), facts=facts)


def disagreement(case: Case) -> dict[str, float]:
    """Relative differences between our loss and gradient and PyTorch's."""
    value = loss(case, advantages(case))
    gradient = torch.cat([part.ravel() for part in torch.autograd.grad(value, list(case.params.values()))])
    theirs = torch.cat([case.their_gradient[name].ravel() for name in case.params])
    return {
        "loss_error": abs(value.item() - case.their_loss) / abs(value.item()),
        "gradient_error": ((gradient - theirs).norm() / gradient.norm()).item(),
    }


def advantages(case: Case) -> Tensor:
    rewards = (case.batch["rewards"] / case.hyper["units"] * case.hyper["weights"]).sum(-1)
    rewards = rewards - rewards[:, :1]
    return (rewards - rewards.mean(1, keepdim=True)) / (rewards.std(1, correction=0, keepdim=True) + 1e-8)


def loss(case: Case, scores: Tensor) -> Tensor:
    hyper, old = case.hyper, case.batch["log_probs"]
    new = logits(case.params, case.states).log_softmax(-1)
    ratio = (new - old).gather(1, case.batch["actions"].long()).exp()
    gain = torch.minimum(ratio * scores, ratio.clamp(1 - hyper["clip"], 1 + hyper["clip"]) * scores).mean()
    entropy = -(new.exp() * new).sum(-1).mean()
    kl = functional.kl_div(new, old, reduction="batchmean", log_target=True)
    return -gain - hyper["entropy"] * entropy + hyper["kl_weight"] * (kl - hyper["kl_target"]).relu()


def logits(params: Tensors, states: Tensors) -> Tensor:
    """The policy's logits, `[states, candidates]`, by whichever network's layers are in `params`."""
    present = states["present"][..., None]
    tokens = states["variables"] * present
    if "embed/w" in params:
        tokens = _linear(params, "embed", tokens)
        for name in sorted({name.partition("_")[0] for name in params if name.startswith("block")}):
            tokens = tokens + _attend(params, name, tokens, states)
        tokens = tokens * present
    sets, candidates, context = states["sets"].float(), states["candidates"], states["context"]
    size = sets.sum(-1, keepdim=True).clamp(min=1)
    pooled = [(sets / size) @ tokens, (states["values"].abs() / size) @ tokens]
    setting = _linear(params, "context", context) + _linear(params, "summary", tokens.sum(1) / present.sum(1))
    hidden = _linear(params, "candidate", torch.cat([candidates, *pooled], -1)) + setting[:, None]
    hidden = _linear(params, "hidden", hidden.relu()).relu()
    conditions = torch.cat([context, setting.tanh() / 4], -1)
    features = torch.cat([candidates, _bounds(0.5 + _linear(params, "optimism", conditions), states)], -1)
    modulated = (features * _linear(params, "film", conditions)[:, None]).sum(-1)
    return 4 * _linear(params, "head", torch.cat([hidden, features], -1))[..., 0] + 2 * modulated


def _bounds(coefficient: Tensor, states: Tensors) -> Tensor:
    """How far each candidate's upper confidence bound is behind the highest, on two scales."""
    scores, real = states["mean"] + coefficient * states["spread"], states["candidates"].any(-1)
    gaps = (scores - scores.masked_fill(~real, -torch.inf).amax(-1, keepdim=True)) * real
    return torch.stack([gaps / 0.02, gaps / 0.3], -1).asinh()


def _attend(params: Tensors, name: str, tokens: Tensor, states: Tensors) -> Tensor:
    present = states["present"]
    edges = states["edges"] * (present[:, :, None] & present[:, None])
    links = _linear(params, f"{name}_edges", torch.stack([edges, edges.mT], -1)).permute(0, 3, 1, 2)
    mixed = _linear(params, f"{name}_inputs", tokens).unflatten(-1, (3, links.shape[1], -1))
    bias = links.masked_fill(~present[:, None, None], -torch.inf)
    query, key, value = mixed.permute(2, 0, 3, 1, 4)
    heard = functional.scaled_dot_product_attention(query, key, value, attn_mask=bias)
    return _linear(params, f"{name}_output", torch.cat([tokens, heard.transpose(1, 2).flatten(2)], -1)).tanh()


def _linear(params: Tensors, name: str, inputs: Tensor) -> Tensor:
    return functional.linear(inputs, params[f"{name}/w"].T, params.get(f"{name}/b"))
