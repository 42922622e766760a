import numpy as np
import pytest
from scipy.stats import norm

from napari_mmseg import segment
from napari_mmseg.analysis.candidates import Candidate, candidates_at, reason
from napari_mmseg.analysis.soft_maps import SoftMaps
from napari_mmseg.samples.phantoms import three_classes
from napari_mmseg.steering import merge, refine

NAMES = ("pore", "grain")


@pytest.fixture(scope="module")
def image():
    return three_classes()[0][::2, ::2]


@pytest.mark.parametrize("kind", ["default", "mm-paper", "mm-paper-superpixels", "merged", "taught"])
def test_the_three_terms_multiply_to_the_posterior(image, kind):
    state = segment(image, kind if "paper" in kind else "default")
    if kind == "merged":
        state = merge(state, [1, 2])
    if kind == "taught":
        strokes = np.zeros(image.shape, np.uint8)
        strokes[1:3, 1:9] = 4
        *_, state = refine(state, strokes)
    maps = SoftMaps.of(state)
    for pixel in [(10, 5), (5, 31), (5, 32), (32, 17), (32, 32), (50, 60)]:
        found = candidates_at(maps, state.model, pixel)
        product = np.array([each.likelihood * each.local_weight * each.global_weight for each in found])
        np.testing.assert_allclose(product / product.sum(), [each.posterior for each in found], atol=2e-3)
        assert found[0].label == state.labels[pixel]


def test_the_likelihoods_are_those_of_the_classes_gaussians(image):
    state = segment(image, "mm-paper")
    moments, pixel = (
        [image[state.labels == label] for label in (1, 2, 3)],
        np.unravel_index(np.abs(image - 90).argmin(), image.shape),
    )
    expected = np.array([norm.pdf(image[pixel], values.mean(), values.std()) for values in moments])
    found = sorted(candidates_at(SoftMaps.of(state), state.model, pixel), key=lambda each: each.label)
    np.testing.assert_allclose([each.likelihood for each in found], expected / expected.sum(), atol=0.03)


@pytest.mark.parametrize(
    ("likelihood", "local", "weight", "words"),
    [
        (0.9, 0.9, 0.5, "fits pore best, and no class has a higher π"),
        (0.9, 0.3, 0.5, "outweighs neighbours that favour grain"),
        (0.3, 0.9, 0.5, "fits grain best, but its neighbours (π) tip it to pore"),
        (0.4, 0.5, 0.9, "fits grain best, but the global weights (ω) tip it to pore"),
        (0.1, 0.1, 0.5, "The terms favour grain, but a stroke"),
    ],
)
def test_the_reason_names_the_term_that_decided(likelihood, local, weight, words):
    pair = [Candidate(1, likelihood, local, weight, 0.6), Candidate(2, 1 - likelihood, 1 - local, 1 - weight, 0.4)]
    assert words in reason(pair, NAMES)
