"""Time the reading of one DICOM file with 100 frames and with 1,000, in each way of storing them.

python benchmarks/dicom_frames.py
"""

import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from pydicom import uid

from napari_mmseg import read_image

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from instrument_samples import save_enhanced_dicom

SYNTAXES = (uid.ExplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian, uid.RLELossless)


def cpu_seconds(path):
    start = time.process_time()
    np.asarray(read_image(path).data)
    return time.process_time() - start


with TemporaryDirectory() as folder:
    volume = np.random.default_rng(0).integers(0, 4000, (1000, 8, 8), np.uint16).repeat(8, 1).repeat(8, 2)
    for syntax in SYNTAXES:
        paths = [Path(folder, f"{count}.dcm") for count in (100, 1000)]
        for path in paths:
            save_enhanced_dicom(path, volume[: int(path.stem)], syntax=syntax)
        few, many = np.median([[cpu_seconds(path) for path in paths] for _ in range(7)], axis=0)
        print(f"{syntax.name:36} {few:.3f} s and {many:.3f} s: {many / few:.1f} times as long")
