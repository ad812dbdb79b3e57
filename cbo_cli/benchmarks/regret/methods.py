"""The methods that the regret benchmark compares, and what identifies an edition of each."""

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
from core.policy.aims import Aim
from core.policy.policies import Policy, UpperBound, is_rule, usual_spelling
from core.priors import PRIORS, Priors
from validation.regret.campaign import Method
from validation.regret.gaussian_networks import Regression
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
from validation.regret.tables.protocol import AFRESH, TABLE_METHODS, TableTask

# MERGED Which methods a command line asks for, and the order in which they are shown.


_ORDER = (
    OURS,
    VARIED,
    *sorted(AIMED),
    TRIALS_ONLY,
    AFRESH,
    *RULES,
    INFORMED_BOTORCH,
    STOCK_BOTORCH,
    *PEERS,
    REGRESSION,
    *TABLE_METHODS,
)


@dataclass(frozen=True)
class Lineup:
    """The methods `named`, or else each suite's usual ones, with those `added` and not those `barred`."""

    named: tuple[str, ...] = ()
    added: tuple[str, ...] = ()
    barred: tuple[str, ...] = ()
    peers_everywhere: bool = False

    def on(self, suite: Suite | TableTask) -> tuple[str, ...]:
        names = (*(self.named or suite.usual_methods), *self.added)
        return in_order(name for name in names if suite.admits(name) and name not in self.barred)

    def reaches(self, method: str, suite: Suite, number: int) -> bool:
        """Whether the method plays the suite's system of that `number`."""
        return self.peers_everywhere or is_ours(method) or number < (suite.peer_systems or math.inf)


def lineup(given: Iterable[str], aim: Aim, *, varies: bool, peers_everywhere: bool) -> Lineup:
    """From `--method`, `--aim` and whether `--vary` was given."""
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


def optimism_of(name: str) -> float | None:
    """The K of a rule that adds K standard deviations to the mean."""
    return float(name.removeprefix("ucb:")) if name.startswith("ucb:") else {"greedy": 0, "ucb": 2}.get(name)


def in_order(names: Iterable[str]) -> tuple[str, ...]:
    """Ours, then the rules by their optimism, then the peers."""

    def place(name: str) -> tuple[int, float, str]:
        if (optimism := optimism_of(name)) is not None:
            return _ORDER.index("ucb"), optimism, name
        return _ORDER.index(name), 0, name

    return tuple(sorted(set(names), key=place))


# MERGED The priors that `--vary` asks for.


def varied_priors(changes: Iterable[str]) -> Priors:
    """Each change is `group.name=value`, where the value is a number, or numbers with commas between."""
    priors, known = PRIORS, [f"{group}.{name}" for group, names in asdict(PRIORS).items() for name in names]
    for change in changes:
        key, _, text = (part.strip() for part in change.partition("="))
        if key not in known:
            hint = "".join(f" Did you mean {name}?" for name in get_close_matches(key, known, 1))
            raise InputError(f"--vary {change}: write NAME=VALUE, with a name from docs/model.md.{hint}")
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
    if isinstance(usual, tuple):
        parts = [_like(*pair) for pair in zip(usual, given, strict=True)]
        return type(usual)(*parts) if hasattr(usual, "_fields") else tuple(parts)
    if not math.isfinite(given):
        raise ValueError(given)
    return int(given) if isinstance(usual, int) and given == int(given) else float(given)


# MERGED The methods that the regret benchmark compares, and what identifies an edition of each.


@dataclass(frozen=True)
class Entrant:
    """A method under its name. `edition` changes whenever its results could."""

    name: str
    method: Method
    edition: str
    informed: bool = False  # Whether it is told the target's true ancestors.


def entrant(
    name: str,
    policy: str = OURS,
    aim: Aim = "balanced",
    warn: Callable[[str], object] | None = None,
    priors: Priors = PRIORS,
) -> Entrant:
    """`policy` runs as `pretrained`, and `warn` hears of its faults. The `priors` are those of `varied`."""
    if name == REGRESSION:
        return Entrant(name, Regression, _digest([Path(inspect.getfile(Regression))]))
    if not is_ours(name):
        return _peer(name)
    from validation.regret.campaign import Causal

    return Entrant(name, *our_method(name, Causal, policy, aim, warn, priors))


def our_method(
    name: str, adapter: type, policy: str, aim: Aim, warn: Callable[[str], object] | None, priors: Priors
) -> tuple[Callable[..., Any], str]:
    """The method that runs this product through the class `adapter`, and its edition."""
    from cbo_cli.storage.stored_policies import aim_cautions, load_policy

    loaded, aim = load_policy(name if is_rule(name) else policy, warn), AIMED.get(name, aim)
    if warn and not is_rule(name):
        for caution in aim_cautions(loaded, aim):
            warn(caution)
    sources = [Path(inspect.getfile(adapter)), *sorted(Path(core.__file__).parent.rglob("*.py"))]
    method, edition = (
        partial(adapter, policy=loaded, aim=aim),
        f"{aim} {_digest(sources)} {policy_digest(loaded)}",
    )
    return (partial(method, priors=priors), f"{edition} {priors}") if name == VARIED else (method, edition)


def policy_digest(policy: Policy) -> str:
    """A rule's name, or a digest of a network's weights: a run directory changes as training goes on."""
    if inspect.isfunction(policy):
        return policy.__name__
    if isinstance(policy, UpperBound):
        return policy.name
    import jax

    leaves = jax.tree.leaves(vars(policy))
    return hashlib.sha256(b"".join(np.asarray(leaf).tobytes() for leaf in leaves)).hexdigest()


def _digest(files: Iterable[Path]) -> str:
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()


def _peer(name: str) -> Entrant:
    """A peer's edition is its library's version alone, so that its results outlive changes to `core`."""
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
    """Turn a missing library into advice."""
    try:
        yield
    except ImportError as error:
        raise InputError(
            f"The peer {name!r} cannot run ({error}). Install the `peers` extra, as in "
            '`pip install ".[peers]"`, or leave the peer out by naming the other methods with --method.'
        ) from error
