"""A new suggestion takes one file and one line of registration."""

import sys

import numpy as np
import pytest

from napari_mmseg import load_model, segment, suggest
from napari_mmseg.core.presets import PRESETS
from napari_mmseg.methods import suggestions
from napari_mmseg.methods.presets import register_suggestion

EDGES_PY = '''\
"""A suggestion that finds edges."""

import numpy as np

from napari_mmseg.features.cues import Cue, Neighbourhoods
from napari_mmseg.methods.cues import FilterMethod, suggestion


def _gradient(levels: np.ndarray, near: Neighbourhoods) -> list[np.ndarray]:
    slopes = near.slopes(near.blur(levels.mean(axis=0), sigma=2))
    return [np.linalg.norm(slopes, axis=0)]


EDGES = suggestion(
    name="edges",
    description="Edges against flat areas.",
    method=FilterMethod(Cue("gradient", _gradient, reach=6), count=2),  # a blur reaches 3σ
    rank=1.5,
)
'''


@pytest.fixture
def registered(tmp_path, monkeypatch):
    (tmp_path / "edges.py").write_text(EDGES_PY, encoding="utf-8")
    monkeypatch.setattr(suggestions, "__path__", [*suggestions.__path__, str(tmp_path)])
    register_suggestion("edges:EDGES")
    yield
    PRESETS.pop("edges", None)
    del sys.modules[f"{suggestions.__name__}.edges"], suggestions.edges


def disc(centre):
    """A noisy disc, and each pixel's distance from its rim."""
    radii = np.hypot(*(np.indices((96, 96)) - np.reshape(centre, (2, 1, 1))))
    return (radii < 24) + np.random.default_rng(0).normal(0, 0.03, radii.shape), np.abs(radii - 24)


def finds_the_rim(labels, distances):
    on_rim, elsewhere = np.unique(labels[distances < 1]), np.unique(labels[distances > 6])
    return len(on_rim) == len(elsewhere) == 1 and on_rim != elsewhere


@pytest.mark.parametrize("tiled", [False, True])
def test_it_segments(registered, tiled):
    image, distances = disc((48, 48))
    assert finds_the_rim(np.asarray(segment(image, preset="edges", tiled=tiled).labels), distances)


def test_it_is_suggested_in_the_order_of_its_rank(registered):
    names = [result.settings.preset for result in suggest(disc((48, 48))[0])]
    assert "edges" in names[1:3]  # only default and dark-objects rank lower
    assert len(names) > 3


def test_its_saved_model_applies_only_while_it_is_registered(registered, tmp_path):
    segment(disc((48, 48))[0], preset="edges").model.save(tmp_path / "model.json")
    other, distances = disc((40, 58))
    assert finds_the_rim(load_model(tmp_path / "model.json").apply(other).labels, distances)

    del PRESETS["edges"]
    with pytest.raises(ValueError, match="cue is not valid"):
        load_model(tmp_path / "model.json")
    with pytest.raises(ValueError, match=r"preset should be 'default', .* or '[a-z-]+', not 'edges'"):
        segment(other, preset="edges")


def test_a_name_cannot_be_registered_twice(registered):
    with pytest.raises(ValueError, match="already a preset named edges"):
        register_suggestion("edges:EDGES")
