"""A batch measures objects and thickness in tiles, resumes that work, and survives the loss of a worker."""

import csv
import os
import signal
from pathlib import Path

import numpy as np
import pytest
from analysis.grain_pack import grains, scanned, small_blocks
from distributed import LocalCluster
from file_samples import save_ome_zarr

from napari_mmseg import Settings
from napari_mmseg.batch import Job, Objects, segment_files
from napari_mmseg.core.workers import connected
from napari_mmseg.files.read import read_labels
from napari_mmseg.scale import passes


@pytest.fixture(autouse=True)
def core(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_ome_zarr(tmp_path / "a.zarr", [scanned(grains((32, 64, 64)))], "zyx", [1, 1, 1], chunks=(32, 32, 32))
    with small_blocks():
        yield


@pytest.fixture
def worked(monkeypatch):
    """A list with an entry for each block of each pass that is worked on."""
    blocks, work = [], passes._files
    monkeypatch.setattr(passes, "_files", lambda *given: (blocks.append(given[-1].block), work(*given))[1])
    return blocks


def run(folder, watch=lambda progress: None, tiled=True, **options):
    job = Job(Settings(n_classes=2, threads=1), objects=Objects("bright", **options), thickness=True, tiled=tiled)
    (outcome,) = segment_files([Path("a.zarr").resolve()], folder, job, watch)
    assert outcome.status == "done", outcome.message
    return outcome.message


def interrupt(activity, fraction):
    def watch(progress):
        if progress.activity == activity and progress.fraction >= fraction:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run("out", watch)
    assert not list(Path("out").glob("a.*"))


def assert_same_results(first="out", second="unbroken"):
    for table in ("a.objects.csv", "a.thickness.csv", "a.classes.csv"):
        assert Path(first, table).read_bytes() == Path(second, table).read_bytes()
    np.testing.assert_array_equal(read_labels(f"{first}/a.objects.tif"), read_labels(f"{second}/a.objects.tif"))
    assert not list(Path(first, ".mmseg").glob("*.tiles"))


def column(path, heading):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return [float(value) for row in csv.DictReader(file) for name, value in row.items() if name.startswith(heading)]


def test_tiles_give_the_tables_of_a_run_in_memory():
    assert "32 objects" in run("tiles")
    run("whole", tiled=False)
    assert column("tiles/a.objects.csv", "volume") == column("whole/a.objects.csv", "volume")
    thickness = [column(f"{folder}/a.classes.csv", "mean thickness") for folder in ("tiles", "whole")]
    assert thickness[0] == pytest.approx(thickness[1], rel=0.01)
    np.testing.assert_array_equal(read_labels("tiles/a.objects.tif"), read_labels("whole/a.objects.tif"))


@pytest.mark.parametrize(
    ("activity", "most_left"), [("finding objects", 0.7), ("measuring objects", 0.35), ("measuring thickness", 0.2)]
)
def test_the_work_goes_on_from_its_finished_blocks(worked, activity, most_left):
    run("unbroken")
    n_blocks = len(worked)
    interrupt(activity, 0.5)
    worked.clear()
    run("out")
    assert 0 < len(worked) < most_left * n_blocks
    assert_same_results()


def test_damaged_and_missing_files_are_made_again(worked):
    run("unbroken")
    n_blocks = len(worked)
    interrupt("measuring thickness", 0.9)
    files = sorted(path for path in Path("out/.mmseg/a.tiles").glob("* */*/*/*"))
    for number, path in enumerate(files[::17]):
        whole = path.read_bytes()
        middle = len(whole) // 2
        flipped = whole[:middle] + bytes(255 - byte for byte in whole[middle : middle + 60]) + whole[middle + 60 :]
        path.unlink() if number % 4 == 3 else path.write_bytes((b"", whole[:-9], flipped)[number % 4])
    worked.clear()
    run("out")
    assert len(files[::17]) <= len(worked) < n_blocks / 2
    assert_same_results()


def test_blocks_of_other_options_are_not_used():
    interrupt("measuring thickness", 0.5)
    for folder in ("out", "unbroken"):
        assert "1 object " in run(folder, split_touching=False)
    assert_same_results()


def test_a_cluster_that_loses_a_worker_gives_the_tables_of_local_threads(tmp_path):
    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": tmp_path}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, connected(cluster.scheduler_address):
        victims = [cluster.workers[0].pid]

        def kill_one(progress):
            if victims and progress.activity == "finding objects" and progress.fraction > 0.5:
                os.kill(victims.pop(), getattr(signal, "SIGKILL", signal.SIGTERM))

        run("out", kill_one)
        assert cluster.scheduler.n_tasks > 100
    assert not victims
    run("unbroken")
    assert_same_results()
