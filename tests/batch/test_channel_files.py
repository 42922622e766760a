from pathlib import Path

import numpy as np
import pytest
import tifffile
from file_samples import save_ome_set
from studies import rows_of, save_channels, stained

from napari_mmseg import Settings
from napari_mmseg.batch import Job, Objects, Recipe, segment_files
from napari_mmseg.cli import main

TWO = Settings(n_classes=2)
NUCLEI = Recipe(TWO, channels=(1,), objects=Objects("bright"))


@pytest.fixture(autouse=True)
def in_a_folder_with_two_wells(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_channels(Path("in"), "A01_{}", 7)
    save_channels(Path("in"), "B02_{}", 3, seed=1)


def run(*paths, to="out", recipe=NUCLEI, **options):
    return list(segment_files(paths or ["in"], to, Job.of(recipe, **options)))


def statuses(*paths, **options):
    return {each.name or each.path.name: each.status for each in run(*paths, **options)}


def test_each_field_is_counted_once_and_measured_in_every_channel():
    assert "from A01_dapi.tif, A01_signal.tif" in run()[0].message
    means = [float(row["mean signal"]) for row in rows_of(Path("out/objects.csv"))]
    assert (sorted(means[:7]), len(means)) == ([10 + 100 * n for n in range(1, 8)], 10)
    assert statuses() == {"A01": "skipped", "B02": "skipped"}
    tifffile.imwrite("in/B02_signal.tif", stained(4)[1])
    assert statuses(update=True) == {"A01": "skipped", "B02": "done"}
    Path("in/B02_dapi.tif").unlink()
    assert "no file for the channel dapi" in run(to="again")[1].message


def test_one_file_stands_for_its_image_only_with_a_pattern():
    assert statuses("in/A01_dapi.tif") == {"A01_dapi": "done"}
    assert statuses("in/A01_signal.tif", to="joined", pattern="auto") == {"A01": "done"}
    table = Recipe(TWO, channels=("dapi",), objects=Objects(2), pattern="auto").apply("in/B02_signal.tif").tables
    assert sorted(table["objects"]["mean signal"]) == [110, 210, 310]


def test_unclear_names_are_refused_until_a_pattern_is_given(capsys):
    save_channels(Path("unclear"), "a_{}", 3, channels=("c1", "c2"))
    tifffile.imwrite("unclear/other.tif", stained(3)[0])
    assert main(["segment", "unclear", "-o", "out"]) == 1
    assert '--pattern "*_{channel}"' in capsys.readouterr().err
    assert not Path("out").exists()
    assert statuses("unclear", pattern="*_{channel}") == {"other.tif": "skipped", "a": "done"}
    assert list(statuses("unclear", to="apart", pattern="*")) == ["a_c1", "a_c2", "other"]
    with pytest.raises(ValueError, match="No file's name fits"):
        run("unclear", pattern="x_{channel}")
    tifffile.imwrite("unclear/a_c2.tif", stained(3)[0, 1:])
    assert list(statuses("unclear", to="shapes")) == ["a_c1", "a_c2", "other"]


def test_a_finished_batch_of_separate_files_stays_finished_and_is_never_mixed_with_joined_ones():
    run(recipe=Recipe(TWO), pattern="*")
    again = run(recipe=Recipe(TWO))
    assert [each.status for each in again] == ["skipped"] * 4
    assert "new output folder" in again[0].message
    save_channels(Path("in"), "C03_{}", 3)
    with pytest.raises(ValueError, match="by itself"):
        run(recipe=Recipe(TWO))


@pytest.mark.parametrize("pattern", [None, "auto"])
def test_an_ome_set_is_joined_by_its_header_alone(pattern):
    Path("set_ch").mkdir()
    for path in save_ome_set(Path("set_ch"), stained(3)):
        path.write_bytes(path.read_bytes().replace(b'FileName="set', b'FileName="_ch'))
        path.rename(path.with_name(path.name.replace("set", "_ch")))
    (outcome,) = run("set_ch", recipe=Recipe(TWO), pattern=pattern)
    assert "ZYX 2×128×160" in outcome.message


def test_a_mask_is_named_after_the_joined_image_and_one_model_is_shared():
    Path("masks").mkdir()
    for name in ("A01", "B02"):
        tifffile.imwrite(f"masks/{name}.tif", (np.indices((128, 160))[0] < 44).astype(np.uint8))
    run(mask=Path("masks"), shared=True)
    assert [row["result"] for row in rows_of(Path("out/objects.csv"))] == ["A01"] * 4 + ["B02"] * 3
