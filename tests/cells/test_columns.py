import numpy as np
import pytest
from drawn import noise
from drawn_cells import CENTRES, SHAPE, discs
from skimage import color

from napari_mmseg import Assay, Positive, Ratio, Ring, result_of_objects, separate_stains
from napari_mmseg.cells.figures import headline_figures
from napari_mmseg.cells.thresholds import suggested_threshold, threshold_from_examples

NUCLEI = discs(range(1, 16), 8).astype(int)


def table_of(image, assay, unit=None, objects=NUCLEI, **axes):
    return assay.measure(result_of_objects(image, objects, **axes), objects, unit)[0]


@pytest.mark.parametrize("sign", [1, -1])
def test_the_background_follows_uneven_light_although_most_of_the_rest_is_cytoplasm(sign):
    rows, columns = np.indices(SHAPE)
    background = 1000 + 0.3 * rows - 0.004 * (columns - 90) ** 2
    cytoplasm = 80 * ((columns % 70 > 17) | (NUCLEI > 0))
    image = background + sign * (cytoplasm + 120 * (NUCLEI > 0)) + 5 * noise(SHAPE)
    table = table_of(image, Assay(subtract_background=True))
    assert table["background"] == pytest.approx([background[at] for at in CENTRES], abs=2)
    assert table["net mean"] == pytest.approx([sign * 200] * 15, abs=2)
    assert table["net total"] == pytest.approx(np.multiply(table["net mean"], table["pixels"]))


def test_each_frame_has_its_own_background_and_nan_is_left_out():
    image = np.stack([50 * (NUCLEI > 0) + level + noise(SHAPE) for level in (10, 300)])
    image = np.stack([image, np.where(noise(image.shape) > 3, np.nan, image)])
    objects = np.stack([NUCLEI] * 2)
    state = result_of_objects(image[0], objects, time_axis=0).with_recorded(image)
    table = Assay(subtract_background=True).measure(state, objects)[0]
    assert table["net mean channel 2"] == pytest.approx([50] * 30, abs=0.5)


@pytest.mark.parametrize(("stains", "row"), [("H&E", 1), ("H-DAB", 2)])
@pytest.mark.parametrize("white", [1.0, 255, 65535])
def test_stains_that_were_mixed_by_the_law_of_beer_and_lambert_come_apart(stains, row, white):
    vectors = color.rgb_from_hed[[0, row]]
    densities = np.dstack([0.6 * (NUCLEI > 0), 0.05 * NUCLEI])
    rgb = white * 10 ** -(densities @ (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)))
    rgb = rgb if white == 1 else rgb.round().astype(np.min_scalar_type(white))
    np.testing.assert_allclose(separate_stains(rgb, stains), densities, atol=0.02)
    table = table_of(rgb, Assay(stains=stains), channel_axis=-1)
    assert table["mean eosin" if row == 1 else "mean DAB"] == pytest.approx(0.05 * np.arange(1, 16), abs=0.02)


def test_ratios_carry_their_units_and_a_threshold_is_converted():
    steps = [
        Ring(width=1000),
        Ratio("area (µm²)", "ring area", name="plain"),
        Ratio("area", "perimeter", name="depth"),
        Ratio("total", "area", name="density"),
        Positive("area (µm²)", 48, name="large"),
        Positive("area (µm²)", 49, name="larger"),
    ]
    table = table_of(1.0 * NUCLEI, Assay(steps), "nm", spacing=(500, 500))
    assert list(table)[-5:-2] == ["plain", "depth (nm)", "density (per nm²)"]
    assert table["plain"][0] == table["area (nm²)"][0] / table["ring area (nm²)"][0]
    assert (table["area (nm²)"][0], table["large"][0], table["larger"][0]) == (48.25e6, True, False)


def test_an_object_without_a_value_is_neither_positive_nor_negative():
    assay = Assay([Ratio("pixels", "mean"), Positive("ratio", 50, below=True)])
    table = table_of(NUCLEI - 5.0, assay)
    assert np.isnan(table["positive"][:5]).all()
    assert table["positive"][5:] == [False] * 3 + [True] * 7
    assert headline_figures(assay, table)["% positive"] == 70


def test_the_suggested_threshold_keeps_a_few_varied_positives_together():
    random = np.random.default_rng(0)
    values = np.concatenate([random.normal(10, 1, 300), np.geomspace(25, 200, 20), [np.nan]])
    assert np.sum(values >= suggested_threshold(values)) == 20


@pytest.mark.parametrize(
    ("positives", "negatives", "expected"),
    [
        ([22], [1], (3, False, 0)),  # The gap among all the objects decides.
        ([22], [21], (1, False, 0)),
        ([2], [21], (3, True, 0)),
        ([], [22], (0, False, 0)),
        ([2, 21, 22], [3, 20], (2, False, 1)),
    ],
)
def test_examples_set_the_threshold_and_its_side(positives, negatives, expected):
    values = np.array([1.0, 2, 3, 20, 21, 22])
    threshold, below, n_wrong = threshold_from_examples(values, np.array(positives), np.array(negatives))
    assert (np.sum((values >= threshold) != below), below, n_wrong) == expected
