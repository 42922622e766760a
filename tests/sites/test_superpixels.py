import numpy as np
from hypothesis import given, settings
from hypothesis.extra.numpy import arrays
from hypothesis.strategies import integers
from scipy.spatial.distance import cdist
from scipy.special import softmax
from scipy.stats import multivariate_normal
from skimage import data
from skimage.color import rgb2lab

from napari_mmseg import Settings, segment
from napari_mmseg.core.colour import Exposure
from napari_mmseg.core.image import check_image
from napari_mmseg.core.mixture import Mixture
from napari_mmseg.core.sites.borders import find_borders
from napari_mmseg.core.sites.superpixels import Superpixels
from napari_mmseg.mm.ascent import starting_parameters
from napari_mmseg.mm.paper_graph import GraphField


@settings(max_examples=30, derandomize=True, deadline=None)
@given(arrays(int, (3, 4, 5), elements=integers(0, 4)), arrays(bool, (3, 4, 5)))
def test_borders_count_every_contact_inside(regions, inside):
    expected = {}
    for here in zip(*np.nonzero(inside), strict=True):
        for there in map(tuple, here + np.eye(3, dtype=int)):
            if np.less(there, regions.shape).all() and inside[there] and regions[here] != regions[there]:
                pair = tuple(sorted((regions[here], regions[there])))
                expected[pair] = expected.get(pair, 0) + 1

    borders = find_borders(regions, inside)

    assert dict(zip(map(tuple, borders.ends), borders.lengths, strict=True)) == expected


def test_a_medoid_is_the_lab_colour_nearest_to_all_others():
    pixels = data.astronaut()[::8, ::8]
    exposure = Exposure(np.zeros(3), np.full(3, 255.0))
    superpixels = Superpixels(check_image(pixels, -1), exposure, Settings(n_superpixels=30))

    for site, medoid in enumerate(superpixels.tilings[0].medoids().T, 1):
        colours = rgb2lab(pixels)[superpixels.index == site]
        assert cdist([medoid], colours).min() < 0.1
        assert cdist([medoid], colours).sum() < 1.001 * cdist(colours, colours).sum(axis=1).min()


def test_a_sweep_of_the_graph_is_the_papers_step():
    rng = np.random.default_rng(0)
    pairs = np.array([[0, 1], [1, 2], [0, 2], [2, 3]])  # site 4 has no neighbour
    features, local = rng.normal(size=(2, 5)), rng.dirichlet([3, 3], 5).T
    now = starting_parameters(
        Mixture(rng.normal(size=(2, 2)), np.array([np.eye(2), 2 * np.eye(2)]), np.array([0.3, 0.7]), np.arange(2)), 1
    )
    densities = [multivariate_normal(*law).logpdf(features.T) for law in zip(now.means, now.covariances, strict=True)]
    z, roots = softmax(np.log(local * now.weights[:, None]) + densities, axis=0), np.empty_like(local)
    for j, n in np.ndindex(local.shape):
        others = local[j, pairs[(pairs == n).any(axis=1)].sum(axis=1) - n]
        nu, beta2 = now.freedoms[j, 0], now.scales[j, 0]
        pulls = (nu + 1) / (nu + (local[j, n] - others) ** 2 / beta2) / beta2
        b = pulls @ others - now.weights[j] / (2 * now.weights @ local[:, n])
        roots[j, n] = np.roots([-pulls.sum(), b, z[j, n] / 2]).max()
    projected = np.clip((1 + roots - roots[::-1]) / 2, 0, 1)

    field = GraphField(features, pairs, local, moves=True)
    totals = field.sweep(now)

    assert np.allclose(totals.moments.counts, z.sum(axis=1), atol=1e-4)
    assert np.allclose(field.local, projected, atol=1e-4)


def test_the_papers_experiment_prunes_more_at_low_epsilon_and_draws_its_edges():
    image = data.coffee()[::3, ::3]
    low, high = (segment(image, "mm-paper-superpixels", -1, epsilon=e) for e in (3, 10))
    superpixels = low.model.feature_set().transform(low.image, low.settings).superpixels
    changes, borders = (labels[:, 1:] != labels[:, :-1] for labels in (low.labels, superpixels.index))
    edges = low.edge_strength[:, 1:]

    assert low.n_classes < high.n_classes <= 15
    assert edges[changes].mean() > 1.5 * edges[borders & ~changes].mean()
    assert np.median(edges) == 0
