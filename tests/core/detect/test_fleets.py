import pytest

from support.fleets import Fleet


@pytest.mark.parametrize("seed", [2, 3])
def test_every_incident_is_caught_in_time_among_the_look_alikes(seed):
    assert Fleet(seed).score() == ([], [])
