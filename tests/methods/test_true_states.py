"""Every state of `default` is one that the fit was in. Only what a state shows is used to predict the next."""

from itertools import pairwise

import numpy as np
import pytest
from drawn import noise, noisy, regions
from scipy.special import softmax
from scipy.stats import norm
from skimage import data

from napari_mmseg import iterate, segment
from napari_mmseg.core.image import check_image
from napari_mmseg.corrections.registry import CORRECTIONS
from napari_mmseg.methods.default.method import CHOOSE_COUNT, DESCEND, LEAVE_OUT, MEASURE_NOISE, REFINEMENTS
from napari_mmseg.mm.mean_field import MeanField

TRUTH = regions(3)
PLAIN = noisy(TRUTH, 3)
IMAGES = {
    "plain": lambda: PLAIN,
    "shaded": lambda: (100 + 50 * TRUTH) * np.linspace(0.6, 1.2, 128) + 5 * noise(TRUTH.shape),
    "coins": lambda: data.coins()[:200, :240],
    "gravel": lambda: data.gravel()[:160, :160],
    "stained tissue": lambda: data.immunohistochemistry()[:160, :160],
}


@pytest.fixture(scope="module", params=IMAGES)
def states(request):
    image = IMAGES[request.param]()
    return [state.copy() for state in iterate(image, channel_axis=-1 if image.ndim == 3 else None)]


def weights_by_id(state):
    return dict(zip((tag.class_id for tag in state.model.classes), state.global_weights, strict=True))


def updated_weights(state, prior_counts):
    """ω ∝ max(Σ⟨z⟩ + α₀ − 1, 0) / (Σπ/y + λ), by class id, without the classes that it takes to 0."""
    class_ids, pi = list(weights_by_id(state)), state.local_weights.astype(float)
    counts = state.posterior.sum(axis=(1, 2), dtype=float)
    denominators = (pi / np.tensordot(state.global_weights, pi, 1)).sum(axis=(1, 2))
    denominators += np.clip(counts / 0.003, 0.03 * counts.sum(), counts.sum()).sum()
    prior = np.array([prior_counts.get(class_id, 0) for class_id in class_ids])
    weights = np.where(counts + prior > 1e-4 * counts + 1e-3, (counts + prior) / denominators, 0)
    return {class_id: weight for class_id, weight in zip(class_ids, weights / weights.sum(), strict=True) if weight}


def test_each_weight_is_the_update_of_the_state_before_unless_a_jump_is_on_record(states):
    checked = 0
    for before, after in pairwise(states):
        iteration = after.history.iterations[-1]
        if iteration.activity != "labelling" and not iteration.events:
            assert weights_by_id(after) == pytest.approx(updated_weights(before, iteration.prior_counts), abs=3e-4)
            checked += 1
    assert checked > 0.7 * len(states)


def test_a_class_leaves_only_when_its_negative_count_reaches_its_size(states):
    prunings = states[-1].history.prunings
    assert len(prunings) == 11
    for index, class_id in prunings:
        before = states[index - 1]
        size = before.posterior[list(weights_by_id(before)).index(class_id)].sum(dtype=float)
        prior_count = states[index].history.iterations[-1].prior_counts.get(class_id, 0)
        assert -prior_count == pytest.approx(size, rel=1e-3, abs=1e-3)


def test_the_history_lists_every_step_and_gives_each_iteration_to_one(states):
    history = states[-1].history
    preparation = [LEAVE_OUT.name, MEASURE_NOISE.name, *(correction.activity for correction in CORRECTIONS)]
    fitting = [step.name for step in (DESCEND, CHOOSE_COUNT, *REFINEMENTS)]
    assert [step.name for step in history.steps] == [*preparation, *fitting, "labelling"]
    assert [index for step in history.steps for index in step.iterations] == list(range(len(states)))


def test_there_is_one_descent_and_every_later_step_that_iterates_records_its_jump(states):
    history = states[-1].history
    descent, *later, _ = (step for step in history.steps if step.iterations)
    assert descent.name == DESCEND.name
    assert (np.diff(history.n_classes[descent.iterations]) <= 0).all()
    assert {index for index, _ in history.events} == {step.iterations[0] for step in later}


def test_the_result_follows_from_a_level_that_was_shown(states):
    result = states[-1]
    index, event = result.history.events[0]
    level = [state for state in states[:index] if state.n_classes == result.n_classes][-1]
    assert event == f"back to {result.n_classes} classes"
    assert level.model.classes == result.model.classes
    assert np.mean(states[index].labels == level.labels) > 0.97
    assert np.mean(result.labels == level.labels) > 0.85  # The step that places the borders lies between them.

    last_fitted = [state for state in states if state.activity != "labelling"][-1].model.mixture
    assert np.array_equal(result.model.mixture.means, last_fitted.means)
    assert np.array_equal(result.model.mixture.weights, last_fitted.weights)
    assert np.array_equal(result.model.apply(result.image.channels, channel_axis=0).labels, result.labels)


def test_the_line_process_loses_its_edges_as_classes_are_pruned(states):
    descent = next(step for step in states[-1].history.steps if step.name == DESCEND.name)
    at_count = {states[index].n_classes: states[index].edge_strength.mean() for index in descent.iterations}
    assert at_count[12] > 1.25 * at_count[2]
    assert at_count[2] > 0.005
    assert at_count[1] == 0


def test_the_local_weights_are_the_prior_of_the_posterior():
    result = segment(PLAIN)
    planes = result.model.features.project(check_image(PLAIN), 1)
    x, mixture = planes.grid.shaped(planes.values)[0], result.model.mixture
    order = np.argsort(mixture.component_class)
    densities = norm(mixture.means[order, :, None], np.sqrt(mixture.covariances[order])).logpdf(x)
    prior = result.global_weights[:, None, None] * result.local_weights
    np.testing.assert_allclose(result.posterior, softmax(np.log(prior) + densities, axis=0), atol=1e-4)


def test_a_state_costs_one_sweep_so_that_waiting_holds_the_fit(monkeypatch):
    sweeps, relax = [], MeanField._relax
    monkeypatch.setattr(MeanField, "_relax", lambda *args, **kwargs: sweeps.append(1) or relax(*args, **kwargs))
    for state, number in zip(iterate(PLAIN), range(1, 40), strict=False):
        assert len(sweeps) == state.iteration == number


def test_the_line_process_keeps_corners_that_plain_smoothing_rounds_off():
    truth = (np.indices((192, 192)) // 8).sum(axis=0) % 2
    errors = [
        np.mean(segment(noisy(truth, 3), n_classes=2, use_line_process=is_on).labels != truth + 1)
        for is_on in (True, False)
    ]
    assert errors[0] < 0.9 * errors[1]
