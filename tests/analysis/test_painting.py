import numpy as np
import pytest
from analysis.made_up import state_with

from napari_mmseg.analysis.classes import class_table
from napari_mmseg.analysis.painting import with_labels
from napari_mmseg.steering import rename


def test_tables_follow_the_painted_labels_and_keep_the_names():
    state = rename(state_with([[0, 1, 1], [2, 2, 2]], np.array([[np.nan, 1, 3], [5, 7, 9]])), 2, "grain")
    table = class_table(with_labels(state, np.array([[2, 1, 2], [2, 0, 3]])))
    assert (table["name"], table["pixels"], table["mean"]) == (["Class 1", "grain", "Class 3"], [1, 2, 1], [1, 4, 9])


@pytest.mark.parametrize("labels", [np.ones((3, 2), int), np.full((2, 2), 256), np.ones((2, 2))])
def test_labels_that_do_not_fit_are_refused(labels):
    with pytest.raises(ValueError, match="abels"):
        with_labels(state_with(np.ones((2, 2))), labels)
