"""Each format, cut short and with an absurd header, through the command in a process with little memory."""

import struct
import subprocess
import sys

import h5py
import instrument_samples as samples
import numpy as np
import pytest
import tifffile

VOLUME = np.random.default_rng(0).integers(1, 4000, (5, 40, 48), np.uint16)
HUGE = 60_000
CAPPED = """
import resource, sys
import psutil
from napari_mmseg.cli import main
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 2**30,) * 2)
sys.exit(main(sys.argv[1:]))
"""


def replaced(path, old, new):
    assert old in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(old, new))


def widened_tiff(path):
    with tifffile.TiffFile(path, mode="r+") as file:
        for tag in ("ImageWidth", "ImageLength"):
            file.pages.first.tags[tag].overwrite(HUGE)


def hdf5_claim(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("data", (HUGE * 8, HUGE * 8), "u2", chunks=(40, 48))[:40, :48] = VOLUME[0]


def with_header(save, **absurd):
    """A pair of functions: one that saves a sound file, and one that turns it into an absurd one."""
    return save, lambda path: (path.is_file() and path.unlink(), save(path, **absurd))


FORMATS = {
    ".czi": with_header(lambda p, **k: samples.save_czi(p, VOLUME[None, None, None], **k), claimed_side=HUGE),
    ".nd2": with_header(lambda p, **k: samples.save_nd2(p, VOLUME[None, ..., None], **k), claimed_side=HUGE),
    ".dm3": with_header(lambda p, **k: samples.save_dm(p, VOLUME, [(1, "nm")] * 3, **k), claimed_side=HUGE),
    ".dm4": with_header(lambda p, **k: samples.save_dm(p, VOLUME, [(1, "nm")] * 3, **k), claimed_side=HUGE),
    ".lif": with_header(lambda p, **k: samples.save_lif(p, {"one": VOLUME[None, :, None]}, **k), claimed_side=HUGE),
    ".mrc": with_header(lambda p, **k: samples.save_mrc(p, VOLUME, **k), nx=HUGE, ny=HUGE),
    ".extended.mrc": with_header(lambda p, **k: samples.save_mrc(p, VOLUME, **k), nsymbt=2**31 - 1),
    ".map.gz": with_header(lambda p, **k: samples.save_mrc(p, VOLUME, **k), nx=HUGE, ny=HUGE),
    ".dcm": with_header(lambda p, **k: samples.save_dicom(p, VOLUME[0], **k), Rows=HUGE, Columns=HUGE),
    ".frames.dcm": with_header(lambda p, **k: samples.save_dicom(p, VOLUME, FrameTime=1, **k), NumberOfFrames=2**30),
    ".series": with_header(lambda p, **k: samples.save_dicom_series(p, VOLUME, **k), Rows=HUGE, Columns=HUGE),
    ".mha": with_header(lambda p, **k: samples.save_metaimage(p, VOLUME, **k), DimSize=f"{HUGE} {HUGE} 5"),
    ".packed.mhd": with_header(lambda p, **k: samples.save_metaimage(p, VOLUME, True, **k), DimSize=f"{HUGE} {HUGE} 5"),
    ".hdr": with_header(lambda p, **k: samples.save_envi(p, VOLUME, **k), lines=HUGE, samples=HUGE),
    ".nrrd": (lambda p: samples.save_nrrd(p, VOLUME), lambda p: replaced(p, b"48 40 5", b"60000 60000 5")),
    ".h5": (lambda p: samples.save_hdf5(p, VOLUME, "zyx"), hdf5_claim),
    ".lsm": (
        lambda p: samples.save_lsm(p, VOLUME),
        lambda p: replaced(p, struct.pack("<3i", 48, 40, 5), struct.pack("<3i", HUGE, HUGE, HUGE)),
    ),
    ".svs": (lambda p: samples.save_svs(p, np.moveaxis(VOLUME[:3], 0, -1).astype(np.uint8)), widened_tiff),
    ".sem.tif": (lambda p: samples.save_fei(p, VOLUME[0], rows=30), widened_tiff),
    "_MMStack.ome.tif": (
        lambda p: samples.save_micromanager(p, VOLUME[:, None]),
        lambda p: replaced(p, struct.pack("<4I", 0, 0, 4, 0), struct.pack("<4I", 0, 0, 2**30, 0)),
    ),
}


def cut(path, kept):
    """Of an image in several files, that with the samples."""
    path = path / "IM2" if path.is_dir() else path.with_suffix(".raw") if path.suffix in (".hdr", ".mhd") else path
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces the cap.")
def test_each_damaged_file_gets_one_line_that_names_the_damage(tmp_path):
    paths = []
    for ending, (save, make_absurd) in FORMATS.items():
        for kept in (0.06, 0.3, 0.8, None):
            paths.append(tmp_path / str(len(paths)) / f"{kept or 'absurd'}{ending}")
            paths[-1].parent.mkdir()
            save(paths[-1])
            cut(paths[-1], kept) if kept else make_absurd(paths[-1])
    command = [sys.executable, "-c", CAPPED, "segment", *paths, "-o", tmp_path / "out"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stdout) == (1, f"{len(paths)} failed\n")
    lines = done.stderr.splitlines()
    assert [line.split(": ")[1] for line in lines] == list(map(str, paths))
    causes = ("cut short", "cannot be read", "holds no data")
    assert [
        line for line in lines if not any(map(line.__contains__, causes)) or "alloc" in line or "Memory" in line
    ] == []
