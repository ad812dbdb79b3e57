"""The constants that affect a window."""

from dataclasses import dataclass


@dataclass(frozen=True)
class WindowPriors:
    """How sure an operating window is, and how experiments are chosen to widen one."""

    # With the posterior probability `assurance`, the true chance at a window's worst point falls short of the
    # stated one by no more than `shortfall` times its distance from 0 or 1. So for 0.9 it is at least 0.85.
    assurance: float = 0.95
    shortfall: float = 0.5
    uncorrelated_rows: float = 2.0  # the weight of the prior that the outputs' noises are independent
    # Experiments aim at the window that there would be if every forecast were better by this many standard
    # deviations. They take the first of these that leaves some room.
    optimism: tuple[float, ...] = (0.5, 1.0, 1.5, 2.0, 2.5)


WINDOW = WindowPriors()
