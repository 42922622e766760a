from itertools import pairwise

import numpy as np
import pytest
from skimage import data, transform
from skimage.measure import label

from napari_mmseg import segment
from napari_mmseg.core.sites.borders import find_borders
from napari_mmseg.methods.photo.merging import WEIGHTS, RegionGraph, describe, merge_weakest
from napari_mmseg.scores import adjusted_rand_index, overlap


def test_merging_agrees_with_measuring_every_border_afresh():
    rng = np.random.default_rng(0)
    regions, steps = np.arange(30).reshape(5, 6).repeat(3, 0).repeat(3, 1), rng.random((15 * 18, 4))
    counts, weights = rng.random((15, 18, 2, 5)), np.array(list(WEIGHTS.values()))
    counts /= counts.sum(axis=-1, keepdims=True)

    def measured():
        borders, areas = find_borders(regions), np.bincount(regions.ravel()).astype(float)
        contrasts = np.stack([borders.mean(cue[borders.pixels].sum(axis=0)) for cue in steps.T], axis=1)
        shares = np.array([counts[regions == region].sum(axis=0) / max(area, 1) for region, area in enumerate(areas)])
        return RegionGraph(borders.ends, borders.lengths, contrasts, areas, np.sqrt(shares))

    for (kept, joined), odds in zip(*merge_weakest(measured(), weights, 29), strict=True):
        graph = measured()
        all_odds = [describe(graph, border, np.empty(len(weights))) @ weights for border in range(len(graph.ends))]
        assert odds == pytest.approx(min(all_odds))
        assert {kept, joined} == set(graph.ends[np.argmin(all_odds)])
        regions[regions == joined] = kept


@pytest.mark.parametrize("scale", [0.3, 1.7])
@pytest.mark.parametrize("is_masked", [False, True])
def test_levels_are_nested_and_connected_at_any_size(scale, is_masked):
    image = transform.rescale(data.coffee(), scale, channel_axis=-1)
    y, x = np.indices(image.shape[:2]) / scale
    result = segment(image, "photo", -1, mask=np.hypot(y - 200, x - 300) > 90 if is_masked else None)
    levels = [result.with_classes(count) for count in sorted([1, 3, result.n_classes, 60])]

    for coarse, fine in pairwise(levels):
        assert label(fine.labels, connectivity=1).max() == fine.n_classes
        assert (np.count_nonzero(overlap(fine.labels, coarse.labels), axis=1) == 1).all()
    assert {tag.class_id for tag in result.model.classes} == set(range(result.n_classes))
    assert 3 < result.n_classes < 40
    assert result.hierarchy.criterion.argmin() + 1 == result.n_classes


def test_specks_left_by_resampling_do_not_join_a_disc_to_its_background():
    image = data.retina()
    labels, is_lit = segment(image, "photo", -1).labels, image[..., 0] > 40

    assert overlap(labels, is_lit).max(axis=1).sum() > 0.99 * labels.size


def test_islands_of_a_mask_are_regions_of_their_own():
    image, mask = np.zeros((200, 300)), np.zeros((200, 300), bool)
    image[:, 50:] = 1
    mask[:, :100] = mask[:, 200:] = mask[100:103, 150:153] = True

    assert len(set(segment(image, "photo", mask=mask).labels[101, [20, 80, 151, 250]])) == 4


def test_a_striped_disc_is_one_region_with_a_strong_edge():
    y, x = np.indices((321, 481))
    disc = np.hypot(y - 160, x - 240) < 100
    image = 120 + 70 * disc * np.sign(np.sin(x * 0.9 + 0.1)) + np.random.default_rng(0).normal(0, 4, disc.shape)

    result = segment(image, "photo")

    assert adjusted_rand_index(overlap(result.labels, disc)) > 0.9
    assert result.edge_strength[160, 130:150].max() > 0.9
    assert result.edge_strength[160, 170:310].max() < 0.5


def test_its_regions_do_not_carry_over_to_another_image():
    image = data.coffee()[::8, ::8]

    with pytest.raises(ValueError, match="regions of one image"):
        segment(image, "photo", -1).model.apply(image, -1)
