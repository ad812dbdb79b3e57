"""Importing this module registers `cbo/Campaign-v0` with Gymnasium. docs/environment.md describes it."""

from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from cbo_cli.environment import make_environment
from core.errors import InputError
from core.learning.environment import EnvState, TimeStep

try:
    import gymnasium
    from gymnasium import spaces
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        'cbo_cli.gym needs the `gym` extra, as in `pip install ".[gym]"` in cbo\'s folder.', name=error.name
    ) from error

Observation = dict[str, NDArray[np.float32]]

_LARGEST = float(np.finfo(np.float32).max)


class CampaignEnv(gymnasium.Env):
    """One simulated campaign an episode. The keyword arguments are those of `make_environment`."""

    def __init__(self, render_mode: None = None, **settings: Any) -> None:
        if render_mode is not None:
            raise InputError("A campaign cannot be rendered. Leave render_mode out.")
        self.environment = make_environment(**settings)
        self._state: EnvState | None = None
        example = self.environment.reset(jax.random.key(0))[1].observation
        self.action_space = spaces.Discrete(self.environment.actions)
        self.observation_space = spaces.Dict(
            {
                name: spaces.Box(0, 1, leaf.shape)
                if leaf.dtype == bool
                else spaces.Box(-_LARGEST, _LARGEST, leaf.shape)
                for name, leaf in example._asdict().items()
            }
        )

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, float]]:
        super().reset(seed=seed)
        self._state, time_step = self.environment.reset(
            jax.random.key(self.np_random.integers(2**32, dtype=np.uint32))
        )
        return _seen(time_step)

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict[str, float]]:
        if self._state is None:
            raise gymnasium.error.ResetNeeded("Call reset() before step().")
        if not self.action_space.contains(action):
            last = self.environment.actions - 1
            raise InputError(f"An action is the index of a candidate, from 0 to {last}, not {action!r}.")
        self._state, time_step = self.environment.step(self._state, np.int32(action))
        observation, info = _seen(time_step)
        return observation, float(time_step.reward), bool(time_step.done), False, info


def _seen(time_step: TimeStep) -> tuple[Observation, dict[str, float]]:
    observation = {name: np.array(leaf, np.float32) for name, leaf in time_step.observation._asdict().items()}
    return observation, {name: float(value) for name, value in time_step.info.items()}


gymnasium.register("cbo/Campaign-v0", entry_point="cbo_cli.gym:CampaignEnv")
