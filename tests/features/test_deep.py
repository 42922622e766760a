"""With the real weights, which the first run downloads."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from drawn import disc, noise
from skimage import data

from napari_mmseg import Settings, load_model, segment
from napari_mmseg.core.image import check_image
from napari_mmseg.features import dinov2, pretrained
from napari_mmseg.features.deep import N_COMPONENTS, Deep

pytest.importorskip("torch")
hub = pytest.importorskip("huggingface_hub")

SETTINGS = Settings()


@pytest.fixture
def unloaded():
    pretrained._load.cache_clear()


def test_a_saved_deep_model_tells_textures_apart_better_than_filters(tmp_path):
    """Grass and gravel, with the same mean and spread."""
    grass, gravel = ((texture - texture.mean()) / texture.std() for texture in (data.grass(), data.gravel()))
    truth = disc((200, 200), (100, 100), 70)
    strokes = np.zeros(truth.shape, int)
    strokes[10:13, 20:90], strokes[100:103, 60:130] = 1, 2
    strokes[110:180, 185:188], strokes[50:150, 100:103] = 1, 2
    image, other = (np.where(truth, gravel[part, part], grass[part, part]) for part in (np.s_[:200], np.s_[300:500]))
    deep, plain = (segment(image, strokes=strokes, n_classes=2, features=name) for name in ("deep", "filters"))
    deep.model.save(tmp_path / "deep.json")

    def accuracy(model, result):
        return np.mean((model.apply(other).labels == result.labels[101, 100]) == truth)

    assert accuracy(load_model(tmp_path / "deep.json"), deep) > max(0.9, accuracy(plain.model, plain))


def test_a_tile_has_the_features_of_the_whole():
    image = check_image(np.hstack([data.camera()[100:128]] * 2)[:, :760])
    bank, codes = Deep.fit(image, SETTINGS)
    halo = bank.halo(image.couplings, np.zeros(2, int))[1]
    part = bank.transform(image.read(np.s_[:, 103:703]), SETTINGS).values[..., halo:-halo]
    assert part[-N_COMPONENTS:].std() > 10
    assert np.abs(part - codes.values[..., 103 + halo : 703 - halo].astype(int)).max() <= 1


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((20, 3, 20), {"spacing": (1, 5, 1)}),
        ((2, 20, 20, 3), {"time_axis": 0, "channel_axis": -1}),
        ((5, 20, 20), {"channel_axis": 0, "mask": disc((20, 20), (0, 0), 40) ^ disc((20, 20), (9, 9), 4)}),
        ((2, 1, 2), {"channel_axis": 0}),
    ],
)
def test_every_kind_of_image_takes_deep_features(shape, options):
    strokes = np.zeros(check_image(noise(shape), **options).shape, int)
    strokes.flat[[0, -1]] = 1, 2
    result = segment(noise(shape), strokes=strokes, features="deep", **options)
    assert result.labels.flat[0] != result.labels.flat[-1]
    assert np.isfinite(result.posterior).all()


def test_the_weights_can_come_from_a_folder(tmp_path, monkeypatch):
    picture = noise((3, 28, 28))
    tokens = dinov2.network()(picture, 1)
    folder = shutil.copytree(dinov2.CHECKPOINT.download(), tmp_path / "weights")
    monkeypatch.setattr(hub, "snapshot_download", None)
    monkeypatch.setenv("MMSEG_DEEP_WEIGHTS", str(folder))
    assert np.array_equal(dinov2.network()(picture, 1), tokens)

    shutil.copy(Path(folder) / "config.json", tmp_path)
    monkeypatch.setenv("MMSEG_DEEP_WEIGHTS", str(tmp_path))
    with pytest.raises(ValueError, match="must name a folder with"):
        dinov2.network()
    (tmp_path / "model.safetensors").write_bytes(b"cut short")
    with pytest.raises(ValueError, match="are damaged"):
        dinov2.network()


def test_without_a_network_one_line_says_what_to_do(monkeypatch, unloaded):
    def offline(*_, **__):
        raise ConnectionError("no route\nto the host")

    monkeypatch.setattr(hub, "try_to_load_from_cache", lambda *_, **__: None)
    monkeypatch.setattr(hub, "snapshot_download", offline)
    with pytest.raises(ValueError, match=r"^The weights .* set MMSEG_DEEP_WEIGHTS to it\.$"):
        segment(noise((9, 9)), features="deep")


def test_without_the_extra_one_line_says_what_to_do(monkeypatch, unloaded):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(ValueError, match=r"^The features deep need an extra: .*\.$"):
        segment(noise((9, 9)), features="deep")
