import pytest

from core.errors import InputError
from core.rewards.weights import Weights, parse_weights

BALANCED = Weights(structure=1)


def listed(weights):
    return list(weights.values())


def test_named_weights_change_and_the_rest_keep_their_defaults():
    assert dict(Weights()) == {"optimization": 1, "structure": 0.5, "parent": 0.3, "exploration": 0.1}
    assert (
        listed(parse_weights("optimization=1,structure=1", Weights())) == listed(BALANCED) == [1, 1, 0.3, 0.1]
    )
    assert listed(parse_weights(" exploration = 2e-1 , parent=0", BALANCED)) == [1, 1, 0, 0.2]


def test_weights_read_back_as_they_print():
    weights = Weights(optimization=2, structure=0, parent=0.125, exploration=1e-5)
    assert parse_weights(str(weights), Weights()) == weights


def test_other_components_follow_the_built_in_ones_in_one_order():
    first, second = Weights(z=1, a=2), Weights(a=2, z=1)
    assert first.channels == ("optimization", "structure", "parent", "exploration", "a", "z", "final")
    assert {first} == {second}


def test_components_can_be_switched_off():
    assert Weights().without(["structure", "parent"]).enabled == ("optimization", "exploration")
    assert listed(Weights().only("parent")) == [0, 0, 1, 0]
    with pytest.raises(InputError, match="Every reward component is disabled"):
        Weights().only("parent").without(["parent"])
    with pytest.raises(InputError, match="Unknown reward component 'final'"):
        Weights().only("final")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("speed=1", "Unknown reward component 'speed'"),
        ("", "Unknown reward component"),
        ("structure", "NAME=NUMBER"),
        ("structure=high", "NAME=NUMBER"),
        ("structure=1,structure=2", "twice"),
        ("parent=-1", "parent must be a finite number"),
        ("parent=nan", "parent must be a finite number"),
        ("parent=inf", "parent must be a finite number"),
        ("optimization=0,structure=0,parent=0,exploration=0", "Every reward component is disabled"),
    ],
)
def test_bad_weights_are_refused(text, message):
    with pytest.raises(InputError, match=message):
        parse_weights(text, Weights())
