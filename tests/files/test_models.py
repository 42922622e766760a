import json
from pathlib import Path

import numpy as np
import pytest
from drawn import noise, noisy, regions
from imageio.v3 import imread

from napari_mmseg import load_model, segment, steering

VERSION_1 = Path(__file__).with_name("model-version-1.json")
STORED = Path(__file__).with_name("version-1")
VERSION_2 = Path(__file__).with_name("version-2")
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
    assert model.features.shading is not None
    assert np.mean(model.apply(shaded()).labels == TRUTH + 1) > 0.99


@pytest.mark.parametrize("path", sorted(STORED.glob("*.labels.png")), ids=lambda path: path.name)
def test_every_version_1_model_gives_the_labels_that_it_gave(tmp_path, path):
    image, model = (
        imread(STORED / f"{path.name.split('.')[0]}.png"),
        load_model(str(path).replace("labels.png", "json")),
    )
    labels = model.apply(image, channel_axis=-1 if image.ndim == 3 else None).labels
    assert np.mean(labels == imread(path)) >= 0.97
    model.save(tmp_path / "again")
    assert json.loads((tmp_path / "again").read_text())["version"] == 3
    assert np.array_equal(load_model(tmp_path / "again").apply(image, -1 if image.ndim == 3 else None).labels, labels)


@pytest.mark.parametrize("path", sorted(VERSION_2.glob("*.labels.png")), ids=lambda path: path.name)
def test_every_version_2_model_gives_the_labels_that_it_gave(tmp_path, path):
    image = imread(VERSION_2 / f"{path.name.split('.')[0]}.png")
    axes = {"time_axis": 0} if path.name.startswith("film") else {}
    image = image.reshape(-1, *[image.shape[1]] * 2) if axes else image
    model = load_model(str(path).replace("labels.png", "json"))
    model.save(tmp_path / "again")
    for each in model, load_model(tmp_path / "again"):
        labels = each.apply(image, **axes).labels
        assert np.mean(labels.ravel() == imread(path).ravel()) > 0.995


def test_a_version_1_model_of_regions_opens_and_says_that_it_cannot_be_applied(tmp_path):
    load_model(STORED / "colour.photo.json").save(tmp_path / "again")
    model = load_model(tmp_path / "again")
    assert len(model.classes) == len(json.loads((STORED / "colour.photo.json").read_text())["classes"])
    with pytest.raises(ValueError, match="regions of one image"):
        model.apply(imread(STORED / "colour.png"), channel_axis=-1)


@pytest.mark.parametrize(
    ("keys", "value", "message"),
    [
        (("features", "name"), "os.system", "unknown kind"),
        (("features", "reach"), 10**9, "reach"),
        (("features", "projection", "matrix"), [[1], [2]], "matrix"),
        (("smoothing", "blur_steps"), 10**12, "blur_steps"),
        (("smoothing", "strength"), "strong", "strength"),
        (("mixture", "owners"), [0, 1, 1.5], "owners"),
    ],
)
def test_a_damaged_file_of_the_present_version_gets_a_clear_error(tmp_path, keys, value, message):
    load_model(VERSION_1).save(path := tmp_path / "model.json")
    path.write_bytes(edited(*keys, to=value, path=path))
    with pytest.raises(ValueError, match=message):
        load_model(path)


def test_class_ids_and_the_scale_are_kept_where_a_class_is_absent():
    model = segment(noisy(TRUTH, 5)).model
    truth = np.maximum(regions(3, seed=4), 1)
    applied = model.apply(noisy(truth, 5))
    assert applied.n_classes == 3
    assert np.mean(applied.labels == truth + 1) > 0.99
    with pytest.raises(ValueError, match="1 channel"):
        model.apply(np.zeros((2, 9, 9)), channel_axis=0)


def edited(*keys, to, path=VERSION_1):
    stored = place = json.loads(path.read_text())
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
        (edited("version", to=4), "newer"),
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
