"""Logs that the model does not fit, and logs that it does."""

import numpy as np
import pytest

from cbo_cli.benchmarks.calibration import answer_edges, read_petshop, read_sachs
from core.priors import PRIORS
from tests.support.beliefs import belief_of, edge, maximise_y, normals

NAMES = "ABCDY"


def chain(noise, uneven=False):
    """A -> B -> C -> D -> Y."""
    columns = [noise[0]]
    for shocks in noise[1:]:
        last = columns[-1] / columns[-1].std()
        columns.append(
            last + np.tanh(2 * last) + 0.7 * shocks * (np.exp(0.6 * last.clip(-2, 2)) if uneven else 1)
        )
    return dict(zip(NAMES, columns, strict=True))


@pytest.mark.parametrize(("tails", "uneven"), [("normal", False), ("laplace", False), ("normal", True)])
def test_a_chain_shows_its_links_but_not_their_directions(tails, uneven):
    noise = getattr(np.random.default_rng(0), tails)(size=(5, 1500))
    belief = belief_of(maximise_y("A"), chain(noise, uneven))
    for first, second in ("AB", "BC", "CD", "DY"):
        assert edge(belief, first, second) + edge(belief, second, first) > 0.8
    assert 0.02 < edge(belief, "A", "Y") < 0.2


@pytest.mark.parametrize("backwards", [False, True])
def test_no_edge_of_a_chain_is_certain(backwards):
    columns = chain(normals(0, 5, 1500), uneven=True)
    columns = dict(zip(NAMES[::-1] if backwards else NAMES, columns.values(), strict=True))
    assert belief_of(maximise_y("A"), columns).edges.max() < 0.9


def test_what_is_known_still_holds_when_the_model_fits_badly():
    problem = maximise_y("B", context=("A",), required=(("C", "D"),), forbidden=(("Y", "D"),))
    belief = belief_of(problem, chain(normals(0, 5, 1500), uneven=True))
    assert min(edge(belief, *pair) for pair in ("AB", "CD", "DY")) > 0.9
    assert edge(belief, "Y", "D") == edge(belief, "B", "A") == edge(belief, "D", "C") == 0


def test_a_hidden_cause_of_everything_gives_no_certain_cause():
    hidden, *noise = normals(1, 9, 2500)
    belief = belief_of(
        maximise_y("A"), {name: hidden + own for name, own in zip("ABCDEFGY", noise, strict=True)}
    )
    assert belief.confounded()["A"] > PRIORS.confounding.spurious + PRIORS.confounding.biased
    assert belief.edges.max() < 0.9


@pytest.mark.parametrize(("name", "read"), [("sachs", read_sachs), ("petshop", read_petshop)])
def test_edges_on_real_data_beat_a_constant_forecast(shared_data, name, read):
    mark = answer_edges(read(shared_data / name), seed=1)
    assert mark.brier < mark.constant
