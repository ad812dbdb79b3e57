"""Paths, and the sentences that name them."""

import numpy as np
import pytest

from core.analysis.explanation import pathways, summary_of
from core.analysis.records import Effect, Pathway

NAMES = "abcy"


def paths(least, **chances):
    edges = np.zeros((4, 4))
    for (cause, effect), chance in chances.items():
        edges[NAMES.index(cause), NAMES.index(effect)] = chance
    return {path.through: path.probability for path in pathways(edges, NAMES, 0, 3, least)}


def test_a_path_is_as_doubtful_as_all_its_links_together():
    assert paths(0.8, ab=0.95, bc=0.95, cy=0.95, ay=0.9) == pytest.approx({(): 0.9, ("b", "c"): 0.85})
    assert paths(0.85, ab=0.9, by=0.9) == {}


def test_an_edge_of_open_direction_makes_no_path():
    assert paths(0.85, ab=1, by=0.5, yb=0.5) == {}
    assert paths(0.3, ab=1, bc=0.9, cb=0.9) == {}


def test_a_direction_is_said_of_a_path_only_if_there_is_no_other():
    effect = Effect(2, (1, 3), "rises", 9, 1, (Pathway(("biomass",), 0.99),))
    assert summary_of("feed", "titre", effect, True, 0.1) == "feed raises titre through biomass."
    assert summary_of("feed", "titre", effect, False, 0.1) == "feed raises titre. It acts through biomass."


def test_an_effect_that_was_not_found_is_not_called_absent_unless_the_log_bounds_it():
    assert "little, if at all" in summary_of("x", "y", Effect(0, (0, 0.5)), False, 1.0)
    assert "cannot rule one out" in summary_of("x", "y", Effect(0, (0, 5)), False, 1.0)
