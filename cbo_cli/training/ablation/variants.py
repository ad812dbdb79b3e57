"""Reading `--vary SETTING=A,B,...` into the recipe that `cbo train` would have for each value."""

import difflib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from cbo_cli.storage.plugin_files import load_plugins
from cbo_cli.training.config_file import Recipe, configure
from core.errors import InputError
from core.learning.config import Safeguards, TrainConfig

_SWITCHES = {"true": True, "on": True, "false": False, "off": False}
_WEIGHT = "weights."


@dataclass(frozen=True)
class Variant:
    """One value of the setting."""

    name: str  # SETTING=VALUE
    value: Any
    recipe: Recipe

    def seeded(self, seed: int) -> Recipe:
        return replace(self.recipe, config=replace(self.recipe.config, seed=seed))


def variants_of(vary: str, flags: Mapping[str, Any]) -> tuple[str, list[Variant]]:
    """Return the setting's usual name, and its variants in the order given."""
    given, _, listed = (part.strip() for part in vary.partition("="))
    texts = [text.strip() for text in listed.split(",")]
    if len(texts) < 2 or not all(texts):
        raise InputError(f"--vary {vary}: give a setting and two or more values, such as entropy=0.01,0.2.")
    usual = TrainConfig().with_plugins(load_plugins(flags.get("plugin")))
    setting = _known(given, usual)
    if flags.get(setting) is not None and setting != "weights":
        raise InputError(
            f"--vary {setting} and --{setting.replace('_', '-')} set the same. Drop one of them."
        )
    variants: list[Variant] = []
    for text in texts:
        try:
            value = _value(setting, text, usual)
            own = {**flags, **_as_flag(setting, value, flags.get("weights"))}
            variant = Variant(f"{setting}={text}", value, configure(Recipe(), own, choose_loop=True))
        except InputError as error:
            raise InputError(f"--vary {setting}={text}: {error}") from error
        if twins := [other.name for other in variants if other.recipe == variant.recipe]:
            raise InputError(f"--vary: {twins[0]} and {variant.name} are the same. Give each value once.")
        variants.append(variant)
    return setting, variants


def _known(given: str, usual: TrainConfig) -> str:
    """Accept a setting as a config file or a flag spells it, and a reward's name for its weight."""
    weights = [_WEIGHT + name for name in usual.weights]
    known = ["system", *usual.settings(), *weights]
    name = given.removeprefix("--").replace("-", "_")
    if name == "seed":
        raise InputError(
            "--vary seed: every value is already trained on several seeds. Use --seeds and --seed."
        )
    if name in vars(Safeguards()):
        raise InputError(f"--vary {given}: that only protects a run. Vary a setting that changes its result.")
    if found := [each for each in (name, given, _WEIGHT + given) if each in known]:
        return found[0]
    close = difflib.get_close_matches(name, known, 1)
    remedy = f"Did you mean {close[0]}?" if close else "`cbo train --help` lists them."
    raise InputError(
        f"--vary: {given!r} is no setting. {remedy} For a plugin's reward, add --plugin FILE.py."
    )


def _value(setting: str, text: str, usual: TrainConfig) -> Any:
    kind: type = float if setting.startswith(_WEIGHT) else type(usual.settings().get(setting))
    try:
        return _SWITCHES[text.lower()] if kind is bool else kind(text) if kind in (int, float) else text
    except (KeyError, ValueError) as error:
        wanted = {bool: "true or false", int: "a whole number", float: "a number"}[kind]
        raise InputError(f"The value must be {wanted}.") from error


def _as_flag(setting: str, value: Any, weights: str | None) -> dict[str, Any]:
    """Return the flag that sets `value`. A weight joins the `weights` that all the variants have."""
    if setting == "weights" or setting.startswith(_WEIGHT):
        own = value if setting == "weights" else f"{setting.removeprefix(_WEIGHT)}={value!r}"
        return {"weights": own if weights is None else f"{weights},{own}"}
    return {setting: [value] if setting == "system" else value}
