"""From the rows to posterior samples of whole causal models: the graph, and then its mechanisms."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from core.belief.data import Data
from core.belief.graph.structure import Structure, learn_structure
from core.belief.scm.drawing import Drawn, draw_samples
from core.belief.surrogate import Diagnostics, Inputs

_DRIFT_RUNS = 3  # Noise that is forgotten sooner is autocorrelated, but no drift.


class Learned(NamedTuple):
    drawn: Drawn
    diagnostics: Diagnostics


def learn(inputs: Inputs, generator: np.random.Generator) -> Learned:
    structure, drawn = _draw(inputs, generator)
    if outliers := drawn.outliers:  # The mechanisms discount them, but the scores of the graph cannot.
        structure, drawn = _draw(inputs._replace(data=without(inputs.data, outliers)), generator)
    serial = structure.serial.get(inputs.outputs[0])
    drift = serial.probability if serial and serial.spectrum.length >= _DRIFT_RUNS else 0.0
    return Learned(drawn, Diagnostics(outliers, drift, structure.cautions, serial=drawn.drift is not None))


def without(data: Data, cells: tuple[tuple[int, int], ...]) -> Data:
    """The cells count as not measured, and hold their column's median."""
    if not cells:
        return data
    z, measured = data.z.copy(order="F"), data.measured.copy()
    for row, column in cells:
        z[row, column], measured[row, column] = np.median(data.z[:, column]), False
    return replace(data, z=z, measured=measured)


def _draw(inputs: Inputs, generator: np.random.Generator) -> tuple[Structure, Drawn]:
    data, knobs = inputs.data, inputs.knobs
    structure = learn_structure(data, inputs.knowledge, generator)
    ranges = zip(knobs.columns.tolist(), knobs.low, knobs.span, strict=True)
    reach = {at: (low, low + span) for at, low, span in ranges}
    context = {at: value for at, value in enumerate(inputs.context.tolist()) if not np.isnan(value)}
    return structure, draw_samples(data, structure, reach, inputs.outputs, inputs.detail, generator, context)
