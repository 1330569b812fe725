import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from prefect_triage.core.store.events import packing


@given(st.integers(1, 62).flatmap(lambda bits: st.lists(st.integers(-(2**bits), 2**bits - 1), min_size=1)))
def test_integers_of_every_width_come_back(values):
    array = np.array(values, np.int64)
    assert packing.unpack_ints(memoryview(packing.pack_ints(array))).tolist() == values
    assert packing.unpack_steps(memoryview(packing.pack_steps(array))).tolist() == values


@given(st.dictionaries(st.text(), st.binary()))
def test_sections_come_back(sections):
    assert packing.split_sections(packing.join_sections(sections)) == sections
