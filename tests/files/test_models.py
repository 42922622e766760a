import json
from pathlib import Path

import numpy as np
import pytest
from drawn import noise, noisy, regions

from napari_mmseg import load_model, segment, steering

VERSION_1 = Path(__file__).with_name("model-version-1.json")
TRUTH = regions(3)


def shaded():
    return (100 + 50 * TRUTH) * np.linspace(0.6, 1.2, 128) + 5 * noise(TRUTH.shape)


@pytest.mark.parametrize("preset", ["default", "mm-paper"])
def test_a_saved_model_labels_like_the_original(tmp_path, preset):
    result = steering.recolour(steering.rename(segment(shaded(), preset), 2, '=1+1 "é"\n'), 2, "#123456")
    result.model.save(tmp_path / "no suffix")
    loaded = load_model(tmp_path / "no suffix")
    assert [path.name for path in tmp_path.iterdir()] == ["no suffix"]
    assert (loaded.classes, loaded.settings) == (result.model.classes, result.settings)
    assert np.array_equal(loaded.apply(shaded()).posterior, result.model.apply(shaded()).posterior)


def test_a_version_1_file_still_opens():
    model = load_model(VERSION_1)
    assert model.names == ("pore", "Class 2", "grain")
    assert model.settings.smoothness == 1.5
    assert model.gaussians().shading is not None
    assert np.mean(model.apply(shaded()).labels == TRUTH + 1) > 0.99


def test_class_ids_and_the_scale_are_kept_where_a_class_is_absent():
    model = segment(noisy(TRUTH, 5)).model
    truth = np.maximum(regions(3, seed=4), 1)
    applied = model.apply(noisy(truth, 5))
    assert applied.n_classes == 3
    assert np.mean(applied.labels == truth + 1) > 0.99
    with pytest.raises(ValueError, match="1 channel"):
        model.apply(np.zeros((2, 9, 9)), channel_axis=0)


def edited(*keys, to):
    stored = place = json.loads(VERSION_1.read_text())
    for key in keys[:-1]:
        place = place[key]
    place[keys[-1]] = to
    return json.dumps(stored).encode()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not valid JSON"),
        (b"\x80\x04\x95cos\nsystem\n", "not valid JSON"),
        (b"[" * 100_000, "not valid JSON"),
        (b"[1]", "not a saved"),
        (b'{"format": "napari-mmseg model", "version": 1}', "lacks 'classes'"),
        (edited("version", to=2), "newer"),
        (edited("owners", to=[0, 1, 7]), "classes do not match"),
        (edited("weights", to=[1, None, 1]), "weights"),
        (edited("classes", 0, "colour", to="<b>"), "#rrggbb"),
        (edited("settings", "smoothness", to=-1), "smoothness"),
        (edited("mixture", to=[]), "damaged"),
        (edited("mixture", "means", to=[[0], [1]]), "means"),
        (edited("mixture", "covariances", 0, to=[[-1]]), "not positive"),
        (edited("mixture", "shading", "coefficients", to=[[1, 2, 3]]), "coefficients"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_or_newer_file_gets_a_clear_error(tmp_path, content, message):
    (tmp_path / "model.json").write_bytes(content)
    with pytest.raises(ValueError, match=message):
        load_model(tmp_path / "model.json")
