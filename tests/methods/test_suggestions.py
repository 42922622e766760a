from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
import scipy
import tifffile

from napari_mmseg import load_model, scores, segment, steering, suggest
from napari_mmseg.analysis.thumbnails import thumbnail
from napari_mmseg.cli import main
from napari_mmseg.core.presets import suggested_presets
from napari_mmseg.features.cues import largest_eigenvalue

SUGGESTED = [preset.name for preset in suggested_presets()]
ON_CUES = [name for name in SUGGESTED if name != "default"]
ROWS, COLUMNS = np.indices((160, 200))
SPOTS = np.hypot(ROWS % 40 - 20, COLUMNS % 40 - 20) < 7
LINES = np.abs((ROWS + 8 * np.sin(COLUMNS / 25)) % 50 - 25) < 2.5
THIRDS = COLUMNS // 67
RAMP, DISC = COLUMNS / 2.0, np.hypot(ROWS - 80, COLUMNS - 100) < 60


def ari(labels, truth):
    return scores.adjusted_rand_index(scores.overlap(labels.ravel(), truth.ravel() + 1))


def noisy(values, spread=2.0, seed=0):
    return (values + np.random.default_rng(seed).normal(0, 1, np.shape(values)) * spread).astype(np.float32)


def scene(seed=0):
    """In colour, with something for every cue."""
    grey = noisy(60 + RAMP + 50 * SPOTS - 40 * LINES, 2 + 8 * DISC, seed)
    return grey[..., None] * np.where((ROWS > 100)[..., None], [1.2, 1, 0.8], 1).astype(np.float32)


@pytest.mark.parametrize(
    ("preset", "image", "truth"),
    [
        ("dark-objects", noisy(np.where(SPOTS, 20, np.where(COLUMNS < 80, 110, 250))), SPOTS),
        ("bright-objects", noisy(np.where(SPOTS, 250, np.where(COLUMNS < 80, 10, 100))), SPOTS),
        ("shades", noisy(50.0 * (COLUMNS // 50)), COLUMNS // 50),
        ("local-contrast", noisy(RAMP + 40 * SPOTS), SPOTS),
        ("local-contrast", noisy(RAMP - 40 * SPOTS), SPOTS),
        ("dark-lines", noisy(RAMP - 25 * LINES), LINES),
        ("bright-lines", noisy(RAMP + 25 * LINES), LINES),
        ("roughness", noisy(RAMP, 2 + 12 * DISC), DISC),
        ("patterns", noisy(20 * np.choose(THIRDS, np.sin([ROWS, COLUMNS, (ROWS + COLUMNS) / 1.4]))), THIRDS),
        ("colour", noisy((40 + RAMP)[..., None] * np.where(DISC[..., None], [1.2, 1, 0.8], 1)), DISC),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_finds_what_it_is_named_after(preset, image, truth):
    assert ari(segment(image, preset, channel_axis=-1 if image.ndim == 3 else None).labels, truth) > 0.7


def test_the_default_comes_first_and_the_rest_differ_and_can_be_named():
    results = list(suggest(scene(), channel_axis=-1, smoothness=1.5, epsilon=4))
    assert 6 < len(results) <= 9
    assert (results[0].settings.preset, results[0].settings.epsilon) == ("default", 4)
    assert all(ari(one.labels, other.labels) < 0.96 for one, other in combinations(results, 2))
    for result in results:
        assert result.settings.smoothness == 1.5
        again = segment(scene(), channel_axis=-1, **result.settings.model_dump())
        np.testing.assert_array_equal(again.labels, result.labels)


def test_what_does_not_suit_an_image_is_left_out():
    grey = scene()[..., 1]
    assert "colour" not in [result.settings.preset for result in suggest(grey)]
    with pytest.raises(ValueError, match="several channels"):
        segment(grey, "colour")
    assert [result.settings.preset for result in suggest(np.full((40, 40), 7))] == ["default"]
    assert [result.settings.preset for result in suggest(grey, tiled=True)] == [
        name for name in SUGGESTED if name != "colour"
    ]
    with pytest.raises(ValueError, match="no setting named smooth"):
        suggest(grey, smooth=1)


@pytest.mark.parametrize("shape", [(1, 1), (1, 30), (2, 2), (3, 1, 9), (5, 6, 7)])
def test_tiny_images(shape):
    for result in suggest(noisy(np.zeros(shape))):
        assert result.labels.shape == shape
        assert result.labels.min() >= 1


@pytest.mark.parametrize("preset", ON_CUES)
def test_a_suggestion_is_saved_applied_tiled_and_steered_like_any_result(preset, tmp_path):
    image, mask = scene(), np.hypot(ROWS - 40, COLUMNS - 60) > 15
    result = segment(image, preset, channel_axis=-1, mask=mask)
    result.model.save(tmp_path / "model.json")
    spoilt = np.where(mask[..., None], image, np.nan)
    np.testing.assert_array_equal(load_model(tmp_path / "model.json").apply(spoilt, -1).labels, result.labels)
    in_tiles = segment(image, preset, channel_axis=-1, mask=mask, tiled=True)
    assert (np.asarray(in_tiles.labels) != result.labels).mean() < 1e-3
    pieced, _ = replace(in_tiles.maps.tiler, tile=(80, 50)).components((slice(0, 160), slice(0, 200)))
    assert (pieced != result.maps.components).mean() < 1e-3

    assert steering.split(result, 1).n_classes == result.n_classes + 1
    *_, refined = steering.refine(result.with_classes(3))
    assert refined.n_classes == 3
    strokes = np.zeros(mask.shape, np.uint8)
    strokes[140:143, 20:40] = result.n_classes + 1
    *_, taught = steering.refine(result, strokes)
    assert taught.n_classes == result.n_classes + 1
    assert len(np.unique(taught.labels[strokes > 0])) == 1


def test_a_large_image_gives_the_same_fit_in_tiles():
    image = np.tile(scene()[..., 1], (3, 2))
    whole, tiled = (segment(image, "dark-lines", tiled=tiled) for tiled in (False, True))
    np.testing.assert_allclose(tiled.model.mixture.means, whole.model.mixture.means, atol=1e-4)
    assert (np.asarray(tiled.labels) != whole.labels).mean() < 1e-4


def test_lines_are_not_seen_at_steps_or_borders():
    """A round field of view that nearly touches the sides, with a hole in the mask."""
    field, mask = np.hypot(ROWS - 80, COLUMNS - 100) < 77, np.hypot(ROWS - 50, COLUMNS - 100) > 9
    result = segment(noisy(field * (150.0 - 25 * LINES)), "dark-lines", mask=mask)
    found = result.labels == np.bincount(result.labels[LINES & DISC]).argmax()
    assert found[LINES & DISC].mean() > 0.8
    assert found[~scipy.ndimage.binary_dilation(LINES, iterations=4)].mean() < 0.003


def test_frames_are_not_neighbours_and_a_volume_follows_its_spacing():
    frames = np.stack([noisy(RAMP - 25 * LINES), noisy(RAMP, seed=1), noisy(RAMP - 25 * LINES, seed=2)])
    for axes in ({"time_axis": 0}, {"spacing": (20, 1, 1)}):
        labels = segment(frames, "dark-lines", **axes).labels
        assert ari(labels[0], LINES) > 0.7
        assert np.bincount(labels[1].ravel()).max() > 0.99 * LINES.size


@pytest.mark.parametrize("size", [1, 2, 3])
def test_the_largest_eigenvalue_agrees_with_numpy(size):
    matrices = np.random.default_rng(0).normal(size=(200, size, size)).astype(np.float32)
    matrices += matrices.swapaxes(1, 2)
    matrices[0], matrices[1] = 0, np.eye(size)
    found = largest_eigenvalue([list(row) for row in np.moveaxis(matrices, 0, -1)])
    np.testing.assert_allclose(found, np.linalg.eigvalsh(matrices)[:, -1], atol=2e-3)


@pytest.mark.parametrize("shared", [False, True])
def test_a_batch_names_a_suggestion(tmp_path, shared):
    paths = [tmp_path / f"{seed}.tif" for seed in range(2)]
    for seed, path in enumerate(paths):
        tifffile.imwrite(path, noisy(RAMP - 25 * LINES, seed=seed))
    arguments = ["segment", *map(str, paths), "-o", str(tmp_path / "out"), "--preset", "dark-lines"]
    assert main(arguments + ["--shared"] * shared) == 0
    for seed in range(2):
        assert ari(tifffile.imread(tmp_path / "out" / f"{seed}.labels.tif"), LINES) > 0.9


def test_a_thumbnail_keeps_lines_that_are_thinner_than_its_pixels():
    result = segment(np.stack([noisy(-25.0 * LINES)] * 3), "dark-lines", time_axis=0)
    picture = thumbnail(result, (slice(0, 3), slice(0, 160), slice(0, 200)), 20)
    assert picture.shape == (16, 20, 3)
    has_line = LINES.reshape(16, 10, 20, 10).sum(axis=(1, 3)) > 20
    assert np.abs(picture[has_line].astype(int) - np.median(picture, axis=(0, 1))).sum(axis=1).min() > 20
