import os
import signal

import numpy as np
from distributed import LocalCluster
from file_samples import save_ome_zarr, stripes

from napari_mmseg.batch import Job, segment_files
from napari_mmseg.core.workers import connected
from napari_mmseg.files.read import read_labels
from napari_mmseg.scale import tiles


def test_a_cluster_that_loses_a_worker_gives_the_labels_of_local_threads(tmp_path, monkeypatch):
    monkeypatch.setattr(tiles, "_TILE_PIXELS", 2**15)
    save_ome_zarr(tmp_path / "a.zarr", [stripes((64, 96, 128), noise=25)[0]], "zyx", [1, 1, 1], chunks=(32, 32, 32))

    def run(folder, on_progress):
        (outcome,) = segment_files([tmp_path / "a.zarr"], tmp_path / folder, Job(tiled=True), on_progress)
        assert outcome.status == "done", outcome.message
        return read_labels(tmp_path / folder / "a.labels.ome.zarr").compute(scheduler="synchronous")

    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": tmp_path}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, connected(cluster.scheduler_address):
        victims = [cluster.workers[0].pid]

        def kill_one(progress):
            if victims and progress.activity == "labelling" and progress.fraction > 0:
                os.kill(victims.pop(), getattr(signal, "SIGKILL", signal.SIGTERM))

        on_cluster = run("cluster", kill_one)
        assert cluster.scheduler.n_tasks > 20
    assert not victims
    assert np.array_equal(on_cluster, run("local", lambda progress: None))
    assert (tmp_path / "cluster/a.classes.csv").read_bytes() == (tmp_path / "local/a.classes.csv").read_bytes()
