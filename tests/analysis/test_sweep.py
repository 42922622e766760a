from dataclasses import replace

import pytest

from napari_mmseg import Settings, segment
from napari_mmseg.analysis.sweep import sweep
from napari_mmseg.samples.phantoms import three_classes


def test_each_point_is_a_run_with_its_settings_and_a_free_count():
    image = three_classes()[0][::3, ::3]
    result = segment(image, "mm-paper", n_classes=2, seed=4)
    points = list(sweep(result, epsilons=(1, 1000), starts=(3, 6)))
    assert [(p.settings.max_classes, p.settings.epsilon) for p in points] == [(3, 1), (3, 1000), (6, 1), (6, 1000)]
    for point in points:
        assert (point.settings.n_classes, point.settings.seed) == (None, 4)
        assert segment(image, **point.settings.model_dump()).n_classes == point.n_classes
    assert points[2].n_classes < points[3].n_classes

    with pytest.raises(ValueError, match="no ε"):
        next(sweep(replace(result, fitted=replace(result.fitted, settings=Settings(preset="photo")))))
