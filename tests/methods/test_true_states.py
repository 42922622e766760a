"""Every state of `default` is one that the fit was in. Only what a state shows is used to predict the next."""

from itertools import pairwise

import numpy as np
import pytest
from drawn import noise, noisy, regions
from scipy.special import softmax
from scipy.stats import norm

from napari_mmseg import iterate, segment
from napari_mmseg.mm.mean_field import MeanField

TRUTH = regions(3)
PLAIN = noisy(TRUTH, 3)
SHADED = (100 + 50 * TRUTH) * np.linspace(0.6, 1.2, 128) + 5 * noise(TRUTH.shape)


@pytest.fixture(scope="module", params=["plain", "shaded"])
def states(request):
    return [state.copy() for state in iterate(SHADED if request.param == "shaded" else PLAIN)]


def weights_by_id(state):
    return dict(zip((tag.class_id for tag in state.model.classes), state.global_weights, strict=True))


def updated_weights(state, prior_counts):
    """ω ∝ max(Σ⟨z⟩ + α₀ − 1, 0) / Σπ/y, by track, without the classes that it takes to 0."""
    class_ids, pi = list(weights_by_id(state)), state.local_weights.astype(float)
    counts = state.posterior.sum(axis=(1, 2), dtype=float)
    weight_denominators = (pi / np.tensordot(state.global_weights, pi, 1)).sum(axis=(1, 2))
    prior = np.array([prior_counts.get(class_id, 0) for class_id in class_ids])
    weights = np.where(counts + prior > 1e-4 * counts, (counts + prior) / weight_denominators, 0)
    return {class_id: weight for class_id, weight in zip(class_ids, weights / weights.sum(), strict=True) if weight}


def test_each_weight_is_the_update_of_the_state_before(states):
    checked = 0
    for before, after in pairwise(states):
        step = after.history.steps[-1]
        if step.activity != "labelling" and not step.event:
            assert weights_by_id(after) == pytest.approx(updated_weights(before, step.prior_counts), abs=3e-4)
            checked += 1
    assert checked > 0.7 * len(states)


def test_a_class_leaves_only_when_its_negative_count_reaches_its_size(states):
    prunings = states[-1].history.prunings
    assert len(prunings) >= 11
    for index, class_id in prunings:
        before = states[index - 1]
        size = before.posterior[list(weights_by_id(before)).index(class_id)].sum(dtype=float)
        assert -states[index].history.steps[-1].prior_counts[class_id] == pytest.approx(size, rel=1e-3, abs=1e-6)


def test_the_last_state_follows_from_those_before_it(states):
    history = states[-1].history
    index, event = next(jump for jump in history.events if jump[1].startswith("back to 3 classes"))
    level = [state for state in states[:index] if state.n_classes == 3 and state.history.objective[-1] > -np.inf][-1]
    assert states[index].model.classes == level.model.classes == states[-1].model.classes, event
    np.testing.assert_allclose(states[index].global_weights, level.global_weights, atol=0.02)
    labelling = [state for state in states if state.activity == "labelling"]
    fitted = [state.model.mixture for state in states[index : -len(labelling)]]
    for state in labelling:
        last = state.model.mixture
        assert any(
            np.array_equal(last.weights, one.weights) and np.array_equal(last.means, one.means) for one in fitted
        )
    assert np.array_equal(states[-1].model.apply(states[-1].image.channels[0]).labels, states[-1].labels)


def test_starting_again_under_even_light_is_on_record():
    result = segment(SHADED)
    (index,) = (index for index, event in result.history.events if event == "again under even light")
    assert result.history.n_classes[index - 1 : index + 1].tolist() == [1, 12]


def test_the_local_weights_are_the_prior_of_the_posterior():
    result = segment(PLAIN)
    mixture, projection = result.model.mixture, result.model.features.projection
    x = (PLAIN - projection.offset[0]) * projection.matrix[0, 0]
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
