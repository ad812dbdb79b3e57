"""A trained network as a policy for real campaigns. It runs on NumPy, which spares importing JAX."""

from dataclasses import dataclass

import numpy as np

from core.arrays import Array, softmax
from core.policy.architectures import (
    ARCHITECTURES,
    HaikuNetwork,
    Layers,
    Linear,
    Network,
    Params,
    architecture_of,
    template_state,
)
from core.policy.features import State
from core.policy.policies import Policy
from core.systems.system import System


@dataclass(frozen=True, eq=False)
class TrainedPolicy:
    """Trained weights, with the network that they belong to."""

    network: Network
    params: Params
    knows_aims: bool = False  # whether training varied the aim
    family: System | None = None  # if it was trained on one; it then sees that family's forecasts

    @property
    def knows_causes(self) -> bool:
        """Whether it was trained for the aim `causes`. Input format 1 reads that aim as `explore`."""
        return self.knows_aims and "causes" in architecture_of(self.network).format.aims

    def __call__(self, state: State) -> Array:
        if isinstance(self.network, HaikuNetwork):
            from core.policy.networks import logits_in_use  # Only a plugin's network needs JAX.

            return logits_in_use(self.network, self.params, state)

        def linear(
            name: str, inputs: Array, size: int, bias: bool = True, start: float | None = None
        ) -> Array:
            layer = self.params[name]
            return inputs @ np.asarray(layer["w"]) + (np.asarray(layer["b"]) if bias else 0)

        with np.errstate(over="ignore", invalid="ignore"):  # The caller checks that the scores are finite.
            return _run(self.network, linear, state)


def family_of(policy: Policy) -> System | None:
    """Return the family of systems that a policy was trained on, if there is one."""
    return policy.family if isinstance(policy, TrainedPolicy) else None


def blank_params(network: Network) -> Params:
    """Return arrays of zeros with the names, shapes and type of a network's parameters."""
    if isinstance(network, HaikuNetwork):
        from core.policy.networks import zero_params

        return zero_params(network)
    params: dict[str, dict[str, Array]] = {}

    def linear(name: str, inputs: Array, size: int, bias: bool = True, start: float | None = None) -> Array:
        shapes = {"w": (inputs.shape[-1], size)} | ({"b": (size,)} if bias else {})
        params[name] = {part: np.zeros(shape, np.float32) for part, shape in shapes.items()}
        return inputs @ params[name]["w"]

    _run(network, linear, template_state())
    return params


def _run(network: str, linear: Linear, state: State) -> Array:
    layers = Layers(np, linear, lambda values: np.maximum(values, 0), softmax)
    return ARCHITECTURES[network](layers, state)
