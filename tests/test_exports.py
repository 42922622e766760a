"""An ordinary script needs only the names at the top of the package."""

import subprocess
import sys

import numpy as np
import tifffile

import napari_mmseg as mmseg


def test_a_script_reads_measures_and_writes(tmp_path):
    image = np.random.default_rng(0).normal(50, 3, (64, 64)).astype(np.float32)
    image[10:24, 10:24] += 100
    image[40:54, 36:50] += 100
    tifffile.imwrite(tmp_path / "squares.tif", image)

    file = mmseg.read_image(tmp_path / "squares.tif")
    result = mmseg.segment(file.data, **file.arguments, n_classes=2)
    mmseg.write_labels(tmp_path / "labels.tif", result.labels, file.calibration)

    assert mmseg.class_table(result)["pixels"][1] == 2 * 14**2
    assert mmseg.object_table(result, mmseg.find_objects(result, 2, exact=True))["pixels"] == [14**2, 14**2]
    assert (tifffile.imread(tmp_path / "labels.tif") == result.labels).all()


def test_importing_the_package_leaves_out_the_window_and_the_readers():
    command = [sys.executable, "-c", "import sys, napari_mmseg; print(*sys.modules)"]
    modules = set(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split())
    assert not modules & {"napari", "qtpy", "napari_mmseg.files.read", "napari_mmseg.analysis"}
