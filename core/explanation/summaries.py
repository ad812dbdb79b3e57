"""An effect in a sentence, which claims only the shape and the paths that are sure."""

from collections.abc import Sequence

from core.explanation.records import Effect, Pathway
from core.problem import Value


def summary_of(knob: str, output: str, effect: Effect, sole_path: bool, noise: float) -> str:
    """A direction belongs to the total effect, so it is said of a path only if that is the `sole_path`."""
    if effect.shape == "unclear":
        if effect.interval[1] <= noise:
            return f"{knob} moves {output} by less than the noise of one run, if at all."
        if effect.size > effect.interval[1] / 4:
            return f"{knob} may well move {output}, but the log does not establish it."
        return f"{knob} has no clear effect on {output}, though the log cannot rule one out."
    highest, lowest, paths = _shown(effect.highest), _shown(effect.lowest), effect.paths
    doubt = (
        "which label is best is not sure" if isinstance(effect.highest, str) else "no one direction is sure"
    )
    predicate = {
        "rises": f"raises {output}",
        "falls": f"lowers {output}",
        "peaks": f"raises {output} up to about {knob} = {highest}, and then lowers it",
        "dips": f"lowers {output} up to about {knob} = {lowest}, and then raises it",
        "labels": f"moves {output}, expected highest with {highest} and lowest with {lowest}",
        "varies": f"moves {output}, but {doubt}",
    }[effect.shape]
    claim = f"{knob} {predicate}" if effect.interval[0] else f"{knob} probably {predicate}"
    if not paths:
        return f"{claim}."
    if sole_path and effect.shape in ("rises", "falls"):
        return f"{claim}{',' * paths[0].apparent} {_route(paths[0])}."
    return f"{claim}. It acts {_joined([_route(path) for path in paths])}."


def _route(path: Pathway) -> str:
    if not path.through:
        return "directly"
    return f"{'apparently ' * path.apparent}through {', then '.join(path.through)}"


def _joined(routes: Sequence[str]) -> str:
    return ("; and " if any("," in route for route in routes) else " and ").join(routes)


def _shown(value: Value | None) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)
