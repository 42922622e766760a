import numpy as np
from skimage import data
from skimage.measure import label

from napari_mmseg import load_model, segment
from napari_mmseg.byy.voting import clean_up


def test_a_small_region_joins_the_neighbour_that_it_is_most_like():
    pairs, areas = np.array([[0, 1], [1, 2], [2, 3]]), np.array([10.0, 1, 10, 10])
    means = np.array([[0.0, 4, 5, 9]])

    assert clean_up(np.arange(4), pairs, areas, means * areas, least=5).tolist() == [0, 2, 2, 3]


def test_a_photograph_becomes_connected_regions_that_its_model_reproduces(tmp_path):
    image = data.chelsea()[::2, ::2]
    result = segment(image, "byy", -1)
    result.model.save(tmp_path / "model.json")

    assert result.history.objective_name == "harmony"
    assert result.history.n_classes[0] == 20 > result.history.n_classes[-2]
    assert label(result.labels, connectivity=1).max() == result.n_classes > 2
    assert np.bincount(result.labels.ravel())[1:].min() > 0.006 * result.labels.size
    assert np.array_equal(load_model(tmp_path / "model.json").apply(image, -1).labels, result.labels)
