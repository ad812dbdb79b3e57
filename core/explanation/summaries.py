"""An effect in a sentence, which claims only the shape and the paths that are sure."""

from collections.abc import Sequence

from core.explanation.records import Effect, Pathway
from core.problem import Value


def summary_of(knob: str, output: str, effect: Effect, sole_path: bool, noise: float) -> str:
    """A direction belongs to the total effect, so it is said of a path only if that is the `sole_path`."""
    if effect.shape == "unclear":
        if effect.interval[1] <= noise:
            return f"{knob} moves {output} by less than the noise of one run, if at all."
        return f"{knob} has no clear effect on {output}, though the log cannot rule one out."
    highest, lowest, paths = _shown(effect.highest), _shown(effect.lowest), effect.paths
    claim = {
        "rises": f"{knob} raises {output}",
        "falls": f"{knob} lowers {output}",
        "peaks": f"{knob} raises {output} up to about {knob} = {highest}, and then lowers it",
        "dips": f"{knob} lowers {output} up to about {knob} = {lowest}, and then raises it",
        "labels": f"{knob} moves {output}, expected highest with {highest} and lowest with {lowest}",
        "varies": f"{knob} moves {output}, but no single direction is sure",
    }[effect.shape]
    if not paths:
        return f"{claim}."
    if sole_path and effect.shape in ("rises", "falls"):
        return f"{claim} {_route(paths[0])}."
    return f"{claim}. It acts {_joined([_route(path) for path in paths])}."


def _route(path: Pathway) -> str:
    return f"through {', then '.join(path.through)}" if path.through else "directly"


def _joined(routes: Sequence[str]) -> str:
    return ("; and " if any("," in route for route in routes) else " and ").join(routes)


def _shown(value: Value | None) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)
