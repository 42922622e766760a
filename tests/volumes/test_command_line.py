import csv

import numpy as np
import pytest
import tifffile

from napari_mmseg import read_image
from napari_mmseg.cli import main, progress

EVERYTHING = (
    "--mesh dark --connectivity --slice-shares z --partial-volumes --fractions --unshaded --posterior --overlay"
)


@pytest.fixture
def run(tmp_path, core, capsys):
    tifffile.imwrite(tmp_path / "core.tif", core[0], imagej=True, metadata={"axes": "ZYX"})

    def run(options, name="core.tif"):
        arguments = ["segment", str(tmp_path / name), "-o", str(tmp_path / "out"), "--n-classes", "2"]
        return main([*arguments, *options.split()]), "".join(capsys.readouterr())

    return run


def rows(path):
    with path.open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("where", ["", "--tiled"])
def test_a_core_gives_everything_within_one_flat_mask(tmp_path, core, run, where):
    disc = np.hypot(*np.ogrid[-24:24, -32:32]) < 22
    tifffile.imwrite(tmp_path / "disc.tif", disc.astype(np.uint8))
    options = f"{EVERYTHING} --map-format zarr --mask {tmp_path / 'disc.tif'} --spacing 2 --unit um {where}"
    status, said = run(options)
    assert (status, "triangles at step 1" in said) == (0, True), said
    out = tmp_path / "out"
    pores = rows(out / "core.classes.csv")[0]
    for column in ("share", "partial-volume share"):
        assert float(pores[column]) == pytest.approx(core[1][:, disc].mean(), abs=0.005)
    assert 0 <= float(pores["connected share along z"]) <= float(pores["share"])
    by_slice = [float(row["share"]) for row in rows(out / "core.slices.csv") if row["label"] == "1"]
    assert by_slice == pytest.approx(core[1][:, disc].mean(axis=1), abs=0.01)
    assert np.asarray(read_image(out / "core.fractions.ome.zarr").data).sum(axis=0)[7] == pytest.approx(1.0 * disc)
    written = {path.name.removeprefix("core.") for path in out.iterdir()}
    assert written >= {"mesh.stl", "overlay.tif", "posterior.ome.zarr", "unshaded.ome.zarr"}
    assert "done already" in run(options)[1]
    assert "with other settings" in run(f"{options} --mesh-step 2")[1]


@pytest.mark.parametrize("where", ["", "--tiled"])
def test_the_mesh_of_one_object(tmp_path, run, where):
    assert run(f"--objects 1 --mesh-object 1 --mesh-format ply {where}")[0] == 0
    assert (tmp_path / "out" / "core.mesh.ply").read_bytes().startswith(b"ply\n")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--mesh-step 2", "Add --mesh CLASS"),
        ("--mesh-object 2", "Add --objects"),
        ("--mesh 1 --mesh-step 0", "1 or more"),
        ("--mesh 1 --axes TYX", "2-D"),
        ("--mesh 5", "no one class 5"),
    ],
)
def test_a_mesh_that_cannot_be_made_is_one_line(tmp_path, run, options, message):
    status, said = run(options)
    assert (status, message in said, said.count("\n")) == (1, True, 1)
    assert not list(tmp_path.glob("out/core.*"))


def test_a_log_gets_the_progress_of_a_long_file(run, monkeypatch):
    assert run("--connectivity")[1].count("\n") == 1
    monkeypatch.setattr(progress, "_LOG_SECONDS", 0)
    assert "core.tif: finding connected paths: 100%" in run("--connectivity --slice-shares x --overwrite")[1]
