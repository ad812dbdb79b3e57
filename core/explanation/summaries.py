"""An effect in a sentence, which claims only the shape and the paths that are sure."""

from collections.abc import Sequence

from core.explanation.records import Effect, Pathway
from core.problem import Value


def summary_of(knob: str, output: str, effect: Effect, sole_path: bool, slight: float) -> str:
    """A direction belongs to the total effect, so it is said of a path only if that is the `sole_path`.

    An effect that is surely below `slight` is called so.
    """
    if effect.shape == "unclear":
        if effect.interval[1] < slight:
            return f"{knob} moves {output} little, if at all."
        if effect.size > effect.interval[1] / 4:
            return f"{knob} may well move {output}, but the log does not establish it."
        return f"{knob} has no clear effect on {output}, though the log cannot rule one out."
    claim = f"{knob} {'probably ' * (not effect.interval[0])}{_predicate(knob, output, effect)}"
    paths = sorted(effect.paths, key=lambda path: bool(path.through))
    if not paths:
        return f"{claim}."
    if sole_path and effect.shape in ("rises", "falls"):
        return f"{claim}{',' * paths[0].apparent} {_route(paths[0])}."
    return f"{claim}. It acts {_joined([_route(path) for path in paths])}."


def _predicate(knob: str, output: str, effect: Effect) -> str:
    highest, lowest = _shown(effect.highest), _shown(effect.lowest)
    at = "with" if isinstance(effect.highest, str) else "near"
    extremes = f"highest {at} {highest} and lowest {at} {lowest}"
    on_average = f"; on average {output} is {extremes}" * (effect.highest is not None)
    return {
        "rises": f"raises {output}",
        "falls": f"lowers {output}",
        "peaks": f"raises {output} up to about {knob} = {highest}, and then lowers it",
        "dips": f"lowers {output} up to about {knob} = {lowest}, and then raises it",
        "labels": f"moves {output}, expected {extremes}",
        "uneven": f"moves {output}, expected {extremes}",
        "depends": f"moves {output} in a way that seems to depend on the other knobs{on_average}",
        "varies": f"moves {output}, but it is not sure which way",
    }[effect.shape]


def _route(path: Pathway) -> str:
    if not path.through:
        return "directly"
    return f"{'apparently ' * path.apparent}through {', then '.join(path.through)}"


def _joined(routes: Sequence[str]) -> str:
    return ("; and " if any("," in route for route in routes) else " and ").join(routes)


def _shown(value: Value | None) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)
