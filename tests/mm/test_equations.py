from dataclasses import replace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from mm_reference import Problem, onto_simplex
from numpy.testing import assert_allclose

from napari_mmseg.mm import updates
from napari_mmseg.mm.mean_field import Components, MeanField, Smoothing
from napari_mmseg.sites.diffusion import diffuse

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
    weights = updates.update_global_weights(now, totals.moments.counts, totals.exposures, prior).weights
    assert_allclose(weights, problem.next_weights(), rtol=1e-3)


@given(problems)
def test_no_update_lowers_the_bound(problem):
    for _ in range(3):
        now, prior, before = problem.parameters, problem.prior, problem.bound()
        totals = problem.field().sweep(now)
        classes, lines = updates.update_classes(now, totals.moments, prior), updates.update_line_process(now, totals)
        weights = updates.update_global_weights(now, totals.moments.counts, totals.exposures, prior).weights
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


@given(problems)
def test_a_mean_field_move(problem):
    field, now = problem.field(), problem.parameters
    owners = np.minimum(np.arange(len(now)), 2)
    relaxing = MeanField(
        field.grid, field.sites, Components(now.means, now.covariances, now.weights, owners), Smoothing(0, 4)
    )
    z = at_sites(problem, field.grid.shaped(relaxing.shares)).astype(float)
    support = np.zeros_like(z)
    for d, n, k, _ in problem.edges():
        for here, there in (n, k), (k, n):
            np.add.at(support, here, 4 * problem.couplings[d] / (2 * sum(problem.couplings)) * z[there])
    pi = np.exp(support @ (owners[:, None] == owners))
    moved = replace(problem, pi=pi / pi.sum(axis=1, keepdims=True))
    assert_allclose(at_sites(problem, field.grid.shaped(relaxing.local_weights())), moved.pi, atol=2e-5)
    moments, exposures = relaxing.gather()
    assert_allclose(at_sites(problem, field.grid.shaped(relaxing.shares)), (z + moved.posterior()) / 2, atol=2e-5)
    assert_allclose(moments.counts, moved.posterior().sum(axis=0), rtol=1e-3)
    assert_allclose(exposures, (moved.pi / moved.y[:, None]).sum(axis=0), rtol=1e-3)


@given(problems)
def test_diffusion_follows_the_links(problem):
    field, expected = problem.field(), problem.x.copy()
    rates = np.square(problem.couplings)
    for d, n, k, _ in problem.edges():
        flow = rates[d] / (1 + 2 * rates.sum()) * (problem.x[k] - problem.x[n])
        np.add.at(expected, n, flow)
        np.add.at(expected, k, -flow)
    blurred = field.grid.shaped(diffuse(field.grid, field.sites.features, 1))
    assert_allclose(at_sites(problem, blurred), expected, atol=1e-5)
    assert not blurred[:, ~problem.inside].any()
