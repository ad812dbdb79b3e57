"""The methods of the regret benchmark: which ones a command line asks for, and how each is built."""

import hashlib
import inspect
import json
import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from difflib import get_close_matches
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

import core
from core.errors import InputError
from core.learning.plugins import NO_PLUGINS, Plugins
from core.policy.aims import Aim
from core.policy.architectures import HaikuNetwork
from core.policy.policies import Policy, UpperBound, is_rule, usual_spelling
from core.priors import PRIORS, Priors
from validation.regret.campaign import Method
from validation.regret.gaussian_networks import RegressionBaseline
from validation.regret.suites import (
    AIMED,
    INFORMED_BOTORCH,
    OURS,
    PEERS,
    REGRESSION,
    RULES,
    STOCK_BOTORCH,
    TRIALS_ONLY,
    VARIED,
    Suite,
    is_ours,
)
from validation.regret.tables.protocol import AFRESH, SHUFFLED, TABLE_METHODS, TableTask

_ORDER = (
    OURS,
    VARIED,
    *sorted(AIMED),
    TRIALS_ONLY,
    AFRESH,
    SHUFFLED,
    *RULES,
    INFORMED_BOTORCH,
    STOCK_BOTORCH,
    *PEERS,
    REGRESSION,
    *TABLE_METHODS,
)


@dataclass(frozen=True)
class Lineup:
    """The methods to run: those `named`, or else each suite's usual ones, plus `added` and less `barred`."""

    named: tuple[str, ...] = ()
    added: tuple[str, ...] = ()
    barred: tuple[str, ...] = ()
    peers_everywhere: bool = False

    def on(self, suite: Suite | TableTask) -> tuple[str, ...]:
        names = (*(self.named or suite.usual_methods), *self.added)
        return in_order(name for name in names if suite.admits(name) and name not in self.barred)

    def reaches(self, method: str, suite: Suite, number: int) -> bool:
        """Whether the method plays system `number` of the suite. By default peers play only the first few."""
        return self.peers_everywhere or is_ours(method) or number < (suite.peer_systems or math.inf)


def lineup(given: Iterable[str], aim: Aim, *, varies: bool, peers_everywhere: bool) -> Lineup:
    """Build the lineup from `--method`, `--aim`, and whether `--vary` was given."""
    # The campaigns of `pretrained` are also those of `trials-only`.
    names = tuple(OURS if name == TRIALS_ONLY else usual_spelling(name) for name in given)
    barred = () if aim == "balanced" else tuple(AIMED)  # They are compared with a balanced `pretrained`.
    for name in names:
        if name not in _ORDER and not is_rule(name):
            raise InputError(
                f"--method {name} is unknown. Use one of {', '.join(dict.fromkeys(_ORDER))}, ucb:K."
            )
        if name in barred:
            raise InputError(f"--method {name} has an aim of its own. Leave out --aim.")
        if name == VARIED and not varies:
            raise InputError(f"--method {VARIED} needs other priors. Give them with --vary NAME=VALUE.")
    return Lineup(names, (VARIED,) * varies, barred, peers_everywhere)


def ucb_coefficient(name: str) -> float | None:
    """The K of a rule that maximises the mean plus K standard deviations, or None for other methods."""
    return float(name.removeprefix("ucb:")) if name.startswith("ucb:") else {"greedy": 0, "ucb": 2}.get(name)


def in_order(names: Iterable[str]) -> tuple[str, ...]:
    """Sort methods for display: ours, then the rules by their UCB coefficient, then the peers."""

    def place(name: str) -> tuple[int, float, str]:
        if (coefficient := ucb_coefficient(name)) is not None:
            return _ORDER.index("ucb"), coefficient, name
        return _ORDER.index(name), 0, name

    return tuple(sorted(set(names), key=place))


def varied_priors(changes: Iterable[str], priors: Priors = PRIORS) -> Priors:
    """Apply the changes of `--vary`. Each is `group.name=value`, with a number or comma-separated numbers."""
    known = [f"{group}.{name}" for group, names in asdict(PRIORS).items() for name in names]
    for change in changes:
        key, _, text = (part.strip() for part in change.partition("="))
        if key not in known:
            hint = "".join(f" Did you mean {name}?" for name in get_close_matches(key, known, 1))
            raise InputError(f"--vary {change}: write NAME=VALUE, with a name from core/priors.py.{hint}")
        group, name = key.split(".")
        usual = getattr(getattr(PRIORS, group), name)
        try:
            value = _like(usual, json.loads(f"[{text}]" if isinstance(usual, tuple) else text))
        except (ValueError, TypeError, OverflowError) as error:
            example = json.dumps(usual).removeprefix("[").removesuffix("]").replace(" ", "")
            raise InputError(f"--vary {change}: give a value of the same form as {key}={example}.") from error
        priors = replace(priors, **{group: replace(getattr(priors, group), **{name: value})})
    return priors


def _like(usual: Any, given: Any) -> Any:
    """Convert `given` to the type and length of `usual`."""
    if isinstance(usual, tuple):
        parts = [_like(*pair) for pair in zip(usual, given, strict=True)]
        return type(usual)(*parts) if hasattr(usual, "_fields") else tuple(parts)
    if not math.isfinite(given):
        raise ValueError(given)
    return int(given) if isinstance(usual, int) and given == int(given) else float(given)


@dataclass(frozen=True)
class Entrant:
    """A named method. `version` is part of its cache key, and changes whenever its results could."""

    name: str
    method: Method
    version: str
    informed: bool = False  # Whether it is told the target's true ancestors.


def entrant(
    name: str,
    policy: str = OURS,
    aim: Aim = "balanced",
    warn: Callable[[str], object] | None = None,
    priors: Priors = PRIORS,
    plugins: Plugins = NO_PLUGINS,
) -> Entrant:
    """Build the method `name`.

    `policy` is what runs as `pretrained`, and `warn` receives any warning about it. `priors` are used by
    `varied`.
    """
    if name == REGRESSION:
        return Entrant(name, RegressionBaseline, _digest([Path(inspect.getfile(RegressionBaseline))]))
    if not is_ours(name):
        return _peer(name)
    from validation.regret.campaign import Causal

    return Entrant(name, *our_method(name, Causal, policy, aim, warn, priors, plugins))


def our_method(
    name: str,
    adapter: type,
    policy: str,
    aim: Aim,
    warn: Callable[[str], object] | None,
    priors: Priors,
    plugins: Plugins,
) -> tuple[Callable[..., Any], str]:
    """Return the method that runs this product through the class `adapter`, and its version."""
    from cbo_cli.storage.stored_policies import aim_cautions, load_policy

    loaded, aim = load_policy(name if is_rule(name) else policy, warn, plugins), AIMED.get(name, aim)
    if warn and not is_rule(name):
        for caution in aim_cautions(loaded, aim):
            warn(caution)
    sources = [Path(inspect.getfile(adapter)), *sorted(Path(core.__file__).parent.rglob("*.py"))]
    method, version = (
        partial(adapter, policy=loaded, aim=aim),
        f"{aim} {_digest(sources)} {policy_digest(loaded)}",
    )
    return (partial(method, priors=priors), f"{version} {priors}") if name == VARIED else (method, version)


def policy_digest(policy: Policy) -> str:
    """A rule's name, or a digest of a network's weights, since a run directory changes during training."""
    if inspect.isfunction(policy):
        return policy.__name__
    if isinstance(policy, UpperBound):
        return policy.name
    import jax

    # A plugin's network prints with the digest of its file.
    leaves = [
        repr(leaf) if isinstance(leaf, HaikuNetwork) else leaf for leaf in jax.tree.leaves(vars(policy))
    ]
    return hashlib.sha256(b"".join(np.asarray(leaf).tobytes() for leaf in leaves)).hexdigest()


def _digest(files: Iterable[Path]) -> str:
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()


def _peer(name: str) -> Entrant:
    """Build a peer. Its version is its library's alone, so its cached results survive changes to `core`."""
    with peer_imports(name):
        if name == "tpe":
            from cbo_cli.benchmarks.peers.tpe_peer import Tpe

            return Entrant(name, Tpe, metadata.version("optuna"))
        from cbo_cli.benchmarks.peers.botorch_peer import ECONOMICAL, STOCK, BoTorch

        effort = STOCK if name in (STOCK_BOTORCH, INFORMED_BOTORCH) else ECONOMICAL
        method = partial(BoTorch, observations=name != "botorch-no-obs", effort=effort)
        return Entrant(name, method, metadata.version("botorch"), informed=name == INFORMED_BOTORCH)


@contextmanager
def peer_imports(name: str) -> Iterator[None]:
    """Report a peer's missing library as bad input, with the remedy."""
    try:
        yield
    except ImportError as error:
        raise InputError(
            f"The peer {name!r} cannot run ({error}). Install the `peers` extra, as in "
            '`pip install ".[peers]"`, or leave the peer out by naming the other methods with --method.'
        ) from error
