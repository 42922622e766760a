from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mm_reference import Problem, onto_simplex
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal

from napari_mmseg.core.mixture import Mixture, Smoothing
from napari_mmseg.core.sites.diffusion import diffuse
from napari_mmseg.core.sites.grid import Grid, Planes
from napari_mmseg.mm import updates
from napari_mmseg.mm.mean_field import MeanField

problems = st.builds(
    Problem.random,
    seed=st.integers(0, 1000),
    shape=st.sampled_from([(9, 14), (5, 70), (5, 6, 7)]),
    n_classes=st.integers(2, 5),
    n_features=st.integers(1, 3),
    concentration=st.sampled_from([1.0, 0.9]),
)


def at_sites(problem, planes):
    return planes[:, problem.inside].T


@given(problems)
def test_the_posterior_and_the_labels(problem):
    maps = problem.field().maps(problem.parameters)
    assert_allclose(at_sites(problem, maps.posterior()), problem.posterior(), atol=2e-5)
    assert np.array_equal(maps.components[problem.inside], problem.posterior().argmax(axis=1) + 1)
    assert not maps.components[~problem.inside].any()


@given(problems)
def test_the_edge_strength_is_the_deepest_fall_of_u(problem):
    expected = np.zeros(len(problem.x))
    for d, n, k, delta in problem.edges():
        fall = 1 - problem.line_process(d, delta)[0] / problem.line_process(d, 0 * delta)[0]
        np.maximum.at(expected, np.append(n, k), np.tile(fall.max(axis=1), 2))
    assert_allclose(problem.field().maps(problem.parameters).edge_strength()[problem.inside], expected, atol=1e-5)


@given(problems)
def test_one_iteration(problem):
    field, now, prior = problem.field(), problem.parameters, problem.prior
    totals = field.sweep(now)
    assert_allclose(updates.lower_bound(now, totals, prior), problem.bound(), atol=1e-4 * len(problem.x))
    assert_allclose(at_sites(problem, field.grid.shaped(field.local)), onto_simplex(problem.roots()), atol=1e-4)
    classes, lines = updates.update_classes(now, totals.moments, prior), updates.update_line_process(now, totals)
    found = classes.means, classes.covariances, lines.scales, lines.freedoms
    for ours, expected in zip(found, (*problem.next_classes(), *problem.next_line_process()), strict=True):
        assert_allclose(ours, expected, rtol=1e-3, atol=1e-4)
    weights = updates.update_global_weights(now, totals.moments.counts, totals.weight_denominators, prior).weights
    assert_allclose(weights, problem.next_weights(), rtol=1e-3)


@given(problems)
def test_no_update_lowers_the_bound(problem):
    for _ in range(3):
        now, prior, before = problem.parameters, problem.prior, problem.bound()
        totals = problem.field().sweep(now)
        classes, lines = updates.update_classes(now, totals.moments, prior), updates.update_line_process(now, totals)
        weights = updates.update_global_weights(now, totals.moments.counts, totals.weight_denominators, prior).weights
        steps = [
            problem.with_parameters(means=classes.means),
            replace(problem, parameters=classes),
            problem.with_parameters(scales=lines.scales),
            problem.with_parameters(freedoms=lines.freedoms),
            problem.with_parameters(weights=weights),
            replace(problem, pi=problem.roots()),
        ]
        together = replace(classes, scales=lines.scales, freedoms=lines.freedoms, weights=weights)
        problem = replace(problem, parameters=together)
        for step in (*steps, problem):
            assert step.bound() > before - 1e-3


def test_the_scale_has_a_floor_where_the_local_weights_are_flat():
    problem = Problem.random(0, (9, 14), 3, 1)
    flat = replace(problem, pi=np.full_like(problem.pi, 1 / 3))
    totals = flat.field().sweep(flat.parameters)
    assert (updates.update_line_process(flat.parameters, totals).scales == 1e-3).all()


def diffused(problem, values, weights):
    """One step, with a weight per link for each direction."""
    moved, rates = values.copy(), np.square(problem.couplings)
    for (d, n, k, _), weight in zip(problem.edges(), weights, strict=True):
        flow = np.reshape(weight, (-1, 1)) * rates[d] / (1 + 2 * rates.sum()) * (values[k] - values[n])
        np.add.at(moved, n, flow)
        np.add.at(moved, k, -flow)
    return moved


def link_weights(problem, scale):
    """⟨u⟩ with ν = 2, in the steps of a byte."""
    ones = [1] * len(problem.couplings)
    blurred = diffused(problem, diffused(problem, problem.x, ones), ones)
    squares = [np.square(blurred[n] - blurred[k]).sum(axis=1) for _, n, k, _ in problem.edges()]
    return [np.floor(1.5 + 254 * np.minimum(1.5 / (1 + square / scale), 1)) / 255 for square in squares]


@given(problems, st.sampled_from([0, 0.05]))
def test_a_mean_field_move(problem, scale):
    field, now = problem.field(), problem.parameters
    grid, component_class = field.grid, np.minimum(np.arange(len(now)), 2)
    relaxing = MeanField(Planes(grid, field.sites.features), Smoothing(0, 4, scale))
    relaxing.start(replace(now.mixture, component_class=component_class))
    z = at_sites(problem, grid.shaped(relaxing.shares)) / 255
    support, linked, weighted, weakest = np.zeros_like(z), np.zeros(len(z)), np.full(len(z), 1e-30), np.ones(len(z))
    u = link_weights(problem, scale) if scale else [np.ones(len(n)) for _, n, _, _ in problem.edges()]
    for (d, n, k, _), weight in zip(problem.edges(), u, strict=True):
        pull = 4 * problem.couplings[d] / (2 * sum(problem.couplings))
        for here, there in (n, k), (k, n):
            np.add.at(support, here, pull * weight[:, None] * z[there])
            np.add.at(linked, here, pull)
            np.add.at(weighted, here, pull * weight)
            np.minimum.at(weakest, here, weight)
    pi = np.exp((linked / weighted)[:, None] * support @ (component_class[:, None] == component_class))
    moved, maps = replace(problem, pi=pi / pi.sum(axis=1, keepdims=True)), relaxing.maps()
    tolerance = 5e-3 if scale else 2e-5  # a link may round to the next byte
    assert_allclose(at_sites(problem, maps.local_weights()), moved.pi, atol=tolerance)
    assert_allclose(at_sites(problem, maps.posterior()), moved.posterior(), atol=tolerance)
    assert_allclose(maps.edge_strength()[problem.inside], 1 - weakest, atol=tolerance)
    moments, weight_denominators = relaxing.gather()
    stored = at_sites(problem, grid.shaped(relaxing.shares)) / 255
    assert_allclose(stored, (z + moved.posterior()) / 2, atol=tolerance + 0.501 / 255)
    assert_allclose(moments.counts, moved.posterior().sum(axis=0), rtol=1e-3)
    assert_allclose(weight_denominators, (moved.pi / moved.y[:, None]).sum(axis=0), rtol=1e-3)


@given(problems, st.integers(0, 3))
def test_links_and_seeds_do_not_depend_on_the_stretches(problem, steps):
    field, mixture = problem.field(), problem.parameters.mixture
    arguments = Planes(field.grid, field.sites.features), Smoothing(steps, 4, 0.05)
    whole = MeanField(*arguments)
    seed = whole.seed(mixture)
    with patch.multiple("napari_mmseg.core.sites.grid", _STRETCH=32, _HALOS=1):
        stretched = MeanField(*arguments)
        assert np.array_equal(stretched.grid.links, whole.grid.links)
        assert np.array_equal(stretched.seed(mixture), seed)


@pytest.mark.parametrize("shape", [(150, 200), (101, 64), (20, 37, 90)])
def test_sweeps_pass_over_what_is_at_rest_and_give_the_same_shares(shape):
    grid, rng = Grid(np.ones(shape, bool), (1,) * len(shape)), np.random.default_rng(0)
    values = np.zeros(shape)
    patch_of_doubt = tuple(slice(size // 2, size // 2 + 8) for size in shape)
    values[patch_of_doubt] = rng.uniform(2, 5, values[patch_of_doubt].shape)
    values[..., :3] = 3.4  # which gives way slowly
    mixture = Mixture.tied(np.array([[0.0], [6.0]]), np.eye(1))
    lazy, busy = (MeanField(Planes(grid, grid.flat(values[None])), Smoothing(0, 6)).start(mixture) for _ in range(2))
    for count in range(24):
        if count == 12:
            assert lazy._moved.mean() < 0.5
            lazy.mixture = busy.mixture = replace(mixture, means=np.array([[-3.0], [3.0]]))
        lazy.sweep()
        busy.gather()
        assert np.array_equal(lazy.shares, busy.shares)


@given(problems)
def test_without_gaussians_the_planes_are_the_log_densities(problem):
    field, now = problem.field(), problem.parameters
    grid, smoothing = field.grid, Smoothing(2, 4)
    densities = grid.planes(len(now))
    parts = zip(now.means, now.covariances, strict=True)
    grid.shaped(densities)[:, problem.inside] = [multivariate_normal(*part).logpdf(problem.x) for part in parts]
    given = MeanField(Planes(grid, densities), smoothing).start(Mixture.of_weights(now.weights))
    gaussian = MeanField(Planes(grid, field.sites.features), smoothing).start(now.mixture)
    assert_allclose(given.gather()[0].counts, gaussian.gather()[0].counts, rtol=1e-3)
    assert_allclose(given.maps().posterior(), gaussian.maps().posterior(), atol=1e-4)


@given(problems)
def test_diffusion_follows_the_links(problem):
    field, expected = problem.field(), diffused(problem, problem.x, [1] * len(problem.couplings))
    blurred = field.grid.shaped(diffuse(field.grid, field.sites.features, 1))
    assert_allclose(at_sites(problem, blurred), expected, atol=1e-5)
    assert not blurred[:, ~problem.inside].any()
