import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import multivariate_normal, special_ortho_group

from napari_mmseg.byy import harmony
from napari_mmseg.core.mixture import Mixture


def clusters(count, rng, n_points, size=2):
    """Rotated Gaussians with deviations from 0.6 to 1.4 and weights from 1 to 3, at least 7 apart."""
    centres = [np.zeros(size)]
    while len(centres) < count:
        centre = rng.uniform(-14, 14, size)
        if np.linalg.norm(centres - centre, axis=1).min() > 7:
            centres.append(centre)
    sizes = rng.multinomial(n_points, (weights := rng.uniform(1, 3, count)) / weights.sum())
    shapes = [rng.uniform(0.6, 1.4, (size, 1)) * special_ortho_group.rvs(size, random_state=rng) for _ in sizes]
    return np.vstack([c + rng.normal(size=(n, size)) @ s for c, n, s in zip(centres, sizes, shapes, strict=True)])


def test_log_joint_is_the_weighted_normal_density():
    rng = np.random.default_rng(0)
    roots, points = rng.normal(size=(2, 3, 3)), rng.normal(size=(50, 3))
    mixture = Mixture(rng.normal(size=(2, 3)), roots @ roots.mT, np.array([0.3, 0.7]), np.arange(2))

    parts = zip(mixture.weights, mixture.means, mixture.covariances, strict=True)
    expected = [np.log(weight) + multivariate_normal(mean, spread).logpdf(points) for weight, mean, spread in parts]
    assert np.allclose(harmony.log_joint(mixture, harmony.quadratic_terms(points.T)), expected)


def test_shares_are_the_positive_slopes_of_the_harmony():
    h = np.random.default_rng(0).normal(-50, 2, (4, 30))

    def harmony_of(h):
        return (softmax(h, axis=0) * h).sum(axis=0)

    slopes = np.array([(harmony_of(h + nudge) - harmony_of(h - nudge)) / 2e-5 for nudge in 1e-5 * np.eye(4)[..., None]])
    fits, shares = harmony.compete(h)

    assert (slopes < 0).any()
    assert np.allclose(fits, harmony_of(h), atol=1e-5)
    assert np.allclose(shares, slopes.clip(0) / slopes.clip(0).sum(axis=0), atol=1e-5)


def test_the_update_maximises_the_weighted_fit_with_the_prior():
    rng = np.random.default_rng(0)
    points, shares = rng.normal(size=(200, 2)), rng.dirichlet([0.3] * 3, 200).T
    prior, terms = harmony.NormalWishart.of_points(points, 20), harmony.quadratic_terms(points.T)
    best = harmony.update(shares @ terms.T, prior, np.arange(3))

    def objective(components):
        return (shares * harmony.log_joint(components, terms)).sum() + prior.log_density(components)

    for _ in range(50):
        weights, means, spreads = (
            x + rng.normal(0, 1e-4, x.shape) for x in (best.weights, best.means, best.covariances)
        )
        nearby = Mixture(means, (spreads + spreads.mT) / 2, weights / weights.sum(), best.component_class)
        assert objective(nearby) < objective(best)


@pytest.mark.parametrize("count", [3, 5, 8])
@pytest.mark.parametrize("outliers", [[], [[1000, 1000]]], ids=["clean", "far outlier"])
@pytest.mark.parametrize("n_points", [600, 3000])
def test_the_count_is_found_from_20_in_nine_seeds_of_ten(count, outliers, n_points):
    found = []
    for seed in range(10):
        points = np.vstack([clusters(count, np.random.default_rng(seed), n_points), *outliers])
        found.append(len(harmony.cluster(points, 20, seed).weights))

    assert found.count(count) >= 9
