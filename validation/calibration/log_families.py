"""The families of generated logs, with their sizes and numbers."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from validation.calibration import effects, nulls
from validation.calibration.generated import GeneratedLog, Shape


@dataclass(frozen=True)
class Family:
    """Its `shapes` take turns, and its figures are judged on no fewer than `logs`."""

    name: str
    generate: Callable[[Generator, Shape], GeneratedLog]
    shapes: tuple[Shape, ...]
    logs: int

    def shape(self, index: int) -> Shape:
        return self.shapes[index % len(self.shapes)]

    def log(self, seed: int, index: int) -> GeneratedLog:
        """Log number `index` of the set `seed`. It does not depend on which others are drawn."""
        rng = np.random.default_rng((seed, index, zlib.crc32(self.name.encode())))
        return self.generate(rng, self.shape(index))


def shapes_of(*sizes: tuple[int, int]) -> tuple[Shape, ...]:
    """Each size of rows by knobs twice designed, as most real logs are, and once observed."""
    return tuple(Shape(*size, designed) for designed in (True, False, True) for size in sizes)


NOISE = Family("noise", nulls.pure_noise, shapes_of((10, 3), (30, 8), (60, 20), (200, 50)), 240)
WALKS = Family("walks", nulls.random_walks, shapes_of((30, 3), (60, 6), (100, 10), (200, 6)), 60)
PASTED = Family("pasted", nulls.pasted_rows, shapes_of((30, 3), (60, 6), (90, 10), (180, 6)), 60)
FEW = Family("few", effects.plain, shapes_of((10, 3), (20, 3), (30, 6), (40, 4), (60, 8), (100, 6)), 90)
MANY = Family("many", effects.plain, shapes_of((100, 50), (60, 30), (100, 50), (200, 50)), 60)
WILD = Family("wild", effects.wild_values, shapes_of((30, 3), (60, 6), (100, 8)), 72)
BOUNDED = Family("bounded", effects.bounded, shapes_of((30, 3), (60, 6), (100, 8)), 72)
BINARY = Family("binary", effects.binary, shapes_of((60, 3), (100, 4), (150, 6)), 72)
COUNTS = Family("counts", effects.counts, shapes_of((30, 3), (60, 6), (100, 8)), 72)

NULLS = (NOISE, WALKS, PASTED)
EFFECTS = (FEW, MANY, WILD, BOUNDED, BINARY, COUNTS)
