import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from napari_mmseg.analysis.script import Script, call, embedded, subscript


def run(script):
    names = {}
    exec(script.text(), names)
    return names


@given(st.text())
def test_text_stays_text(name):
    assert run(Script().then(f"kept = {call('dict', name=name, unset=None)}"))["kept"] == {"name": name}


def test_embedded_labels_come_back():
    strokes = np.random.default_rng(0).integers(0, 256, (3, 20, 30))
    np.testing.assert_array_equal(run(Script().then(lambda: embedded("strokes", strokes)))["strokes"], strokes)


@pytest.mark.parametrize(("stopped_at", "expected"), [(None, 5), (1, 1), (3, 3)])
def test_a_stopped_run_is_repeated_up_to_its_stop(stopped_at, expected):
    assert run(Script().then_states("iter(range(1, 6))", stopped_at))["result"] == expected


@pytest.mark.parametrize("index", [np.s_[:, :], np.s_[2, 0:3], np.s_[1:, [0, 2]], np.s_[:, 0]])
def test_a_subscript_selects_what_its_index_does(index):
    values = np.arange(20).reshape(4, 5)
    np.testing.assert_array_equal(eval(f"values{subscript(index)}"), values[index])
