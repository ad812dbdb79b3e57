"""Counts a JAX program's matrix arithmetic. XLA's own estimate counts a loop's body only once."""

import math

from jax.extend import core


def matmul_flops(jaxpr: core.Jaxpr, while_trips: int) -> int:
    """The multiplications and additions in matrix products, if each while loop runs `while_trips` times."""
    return sum(_flops(equation, while_trips) for equation in jaxpr.eqns)


def _flops(equation: core.JaxprEqn, while_trips: int) -> int:
    name = equation.primitive.name
    if name == "dot_general":
        (summed, _), _ = equation.params["dimension_numbers"]
        left, result = equation.invars[0].aval.shape, equation.outvars[0].aval.shape  # type: ignore[attr-defined]
        return 2 * math.prod(result) * math.prod(left[axis] for axis in summed)
    inner = [matmul_flops(body, while_trips) for body in core.jaxprs_in_params(equation.params)]
    if name == "cond":
        return max(inner)
    return sum(inner) * (
        equation.params["length"] if name == "scan" else while_trips if name == "while" else 1
    )
