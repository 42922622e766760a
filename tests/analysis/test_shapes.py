import numpy as np
import pytest
from analysis.made_up import balls, state_with

from napari_mmseg.analysis.classes import class_table, frame_table, spectrum_table
from napari_mmseg.analysis.objects import object_table
from napari_mmseg.analysis.shapes import local_thickness, thickness_table, with_mean_thickness


@pytest.mark.parametrize("spacing", [(1, 1), (0.5, 1), (1, 1, 1), (2, 1, 1)])
def test_a_disc_or_ball_has_its_true_boundary_and_is_round(spacing):
    labels = balls([int(50 / step) for step in spacing], [(24.3,) * len(spacing)], 20, spacing)
    table = object_table(state_with(labels, 3.0 * labels, spacing=spacing), labels - 1)
    heading, expected = ("perimeter", 2 * np.pi * 20) if len(spacing) == 2 else ("surface", 4 * np.pi * 20**2)
    assert table[heading] == pytest.approx([expected], rel=0.015)
    assert table["roundness"] == pytest.approx([1], abs=0.02)
    assert table["total"] == pytest.approx([6 * np.count_nonzero(labels == 2)])


def test_an_oval_is_less_round():
    labels = balls((50, 140), [(25, 23)], 20, (1, 1 / 3))
    assert object_table(state_with(labels), labels - 1)["roundness"] == pytest.approx([0.663], abs=0.02)


def test_thickness_is_that_of_the_largest_disc_that_covers_a_pixel():
    disc = balls((70, 160), [(35, 35)], 20) == 2
    region = disc.copy()
    region[32:38, 35:] = True
    thickness = local_thickness(region, (2, 2))
    assert np.median(thickness[disc]) == pytest.approx(80, abs=2)
    assert np.mean(thickness[disc] > 70) > 0.95
    assert thickness[32:38, 70:] == pytest.approx(12, abs=1)
    assert not thickness[~region].any()


def test_each_frame_has_its_own_distribution_of_pore_sizes():
    state = state_with([balls((60, 60), [(30, 30)], radius) for radius in (5, 12, -1)], time_axis=0)
    table = thickness_table(state, "µm")
    means = with_mean_thickness(frame_table(state), table)["mean thickness (µm)"][1::2]
    assert means == [pytest.approx(10, abs=0.8), pytest.approx(24, abs=1), None]
    assert means[0] < with_mean_thickness(class_table(state), table)["mean thickness (µm)"][1] < means[1]
    shares = [
        share
        for *key, share in zip(*(table[n] for n in ("frame", "label", "share of class")), strict=True)
        if key == [1, 2]
    ]
    assert sum(shares) == pytest.approx(1)


def test_a_spectrum_has_a_row_per_class_and_channel():
    labels = balls((20, 20), [(10, 10)], 5)
    table = spectrum_table(state_with(labels, np.stack([labels, 10 * labels, -labels]), channel_axis=0), "abc")
    assert (table["mean"], table["channel name"]) == ([1, 10, -1, 2, 20, -2], list("abcabc"))


@pytest.mark.parametrize("spacing", [(1, 1), (0.3, 2), (2, 0.5, 0.5), (0.65, 3, 1.1)])
@pytest.mark.parametrize("slices", [1, 2, 3, 4, 7])
def test_a_layer_along_the_axes_has_its_exact_thickness(spacing, slices):
    for axis, step in enumerate(spacing):
        labels = np.ones((14,) * len(spacing), int)
        np.moveaxis(labels, axis, 0)[3 : 3 + slices] = 2
        assert local_thickness(labels == 2, spacing)[labels == 2] == pytest.approx(slices * step)
        table = thickness_table(state_with(labels, spacing=spacing))
        assert table["thickness from"][-1] <= 1.0001 * slices * step < table["thickness to"][-1]
