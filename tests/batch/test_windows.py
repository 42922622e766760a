"""Windows' rules for files. Where this system lacks a rule, the tests look at what would break it."""

import errno
import os
import sys
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from unicodedata import normalize

import pytest
import tifffile
from file_samples import save_stripes, stripes
from studies import rows_of, save_channels

from napari_mmseg import Assay, Ring, Settings, read_image
from napari_mmseg.batch import Job, segment_files
from napari_mmseg.batch.selection import Objects
from napari_mmseg.files import atomic
from napari_mmseg.files.models import read_model, write_model

EXPORTS = ("figure", "geojson", "rois")


@pytest.fixture(autouse=True)
def in_a_folder_with_two_images(tmp_path, monkeypatch):
    (tmp_path / "Données été 2").mkdir()
    monkeypatch.chdir(tmp_path / "Données été 2")
    monkeypatch.setattr(atomic, "_WAITS", (0.01,))
    save_stripes(Path("in/cells.tif"))
    save_stripes(Path("in/nœud β.tif"), seed=1)


def run(path="in", n_classes=3, on_progress=lambda progress: None, **options):
    settings = Settings() if "model" in options else Settings(n_classes=n_classes)
    return list(segment_files([path], "out", Job(settings, **options), on_progress))


def statuses(*arguments, **options):
    return [outcome.status for outcome in run(*arguments, **options)]


def files_of_cells():
    return {path: path.read_bytes() for path in Path("out").rglob("cells.*")}


@contextmanager
def open_in_excel(path):
    """On Windows, any open file refuses to be moved or replaced."""

    def refusing(move, *paths):
        if path.resolve() in map(Path.resolve, map(Path, paths)):
            raise PermissionError(errno.EACCES, "The process cannot access the file")
        move(*paths)

    with path.open("rb"), pytest.MonkeyPatch.context() as patch:
        for name in () if sys.platform == "win32" else ("rename", "replace"):
            patch.setattr(os, name, partial(refusing, getattr(os, name)))
        yield


def test_a_batch_with_objects_runs_in_a_folder_with_spaces_and_accents():
    assert statuses(objects=Objects(3)) == ["done", "done"]
    assert "nœud β.tif" in Path("out/objects.csv").read_text("utf-8-sig")
    assert "nœud β" in Path("out/report.html").read_text("utf-8")
    assert statuses(objects=Objects(3)) == ["skipped", "skipped"]


@pytest.mark.parametrize("name", ["cells.labels.tif", "cells.classes.csv", "cells.overlay.tif"])
@pytest.mark.parametrize("opened_at", ["reading", "writing the labels"])
def test_an_open_file_is_named_and_its_result_stays_whole(name, opened_at):
    run(n_classes=2, overlay=True)
    old, opening = files_of_cells(), [open_in_excel(Path("out", name))]
    (excel,) = opening

    def open_it(progress):
        if progress.activity == opened_at and opening:
            opening.pop().__enter__()

    try:
        failed, done = run(overwrite=True, on_progress=open_it)
    finally:
        excel.__exit__(None, None, None)
    assert (failed.status, done.status) == ("failed", "done")
    assert f"{name}: it is open in another program" in failed.message
    assert files_of_cells() == old
    summary = Path("out/summary.csv").read_text("utf-8-sig").splitlines()
    assert sum(line.startswith("cells.tif,") and "Close it" not in line for line in summary) == 2
    assert statuses(overwrite=True) == ["done", "skipped"]
    assert not list(Path("out").rglob("*.partial-*"))


def test_an_open_summary_is_named_before_any_result_changes():
    run(n_classes=2)
    old = files_of_cells()
    with open_in_excel(Path("out/summary.csv")), pytest.raises(OSError, match=r"summary\.csv: it is open"):
        run(overwrite=True)
    assert files_of_cells() == old


def test_the_record_goes_back_if_the_last_output_cannot_be_moved_in(monkeypatch):
    run(n_classes=2)
    old, replace = files_of_cells(), os.replace

    def failing(source, target):
        if Path(target).name == "cells.jpg":
            raise OSError(errno.EIO, "Input/output error")
        replace(source, target)

    monkeypatch.setattr(os, "replace", failing)
    assert statuses(overwrite=True) == ["failed", "done"]
    assert files_of_cells() == old


def test_no_folder_among_the_outputs_is_made_private_on_windows(monkeypatch):
    """There the mode 0o700 gives an access list of the owner alone, which files keep when they are moved out."""
    modes, mkdir = set(), os.mkdir

    def recording(path, mode=0o777):
        modes.update([mode] if Path(path).resolve().is_relative_to(Path.cwd()) else [])
        mkdir(path, mode)

    monkeypatch.setattr(atomic, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(os, "mkdir", recording)
    assert statuses("in/cells.tif", tiled=True, overlay=True, objects=Objects(3), exports=EXPORTS) == ["done"]
    assert modes == {0o777}


@pytest.mark.parametrize("protected", ["out", "out/.mmseg"])
def test_a_folder_that_refuses_writes_is_named_at_the_first_try(monkeypatch, protected):
    run()
    tries, mkdir = [], os.mkdir

    def refusing(path, mode=0o777):
        if Path(path).resolve().parent == Path(protected).resolve() and not Path(path).exists():
            tries.append(path)
            raise PermissionError(errno.EACCES, "Access is denied", str(path))
        mkdir(path, mode)

    monkeypatch.setattr(os, "mkdir", refusing)
    with pytest.raises(PermissionError) as raised:
        run()
    assert (len(tries), Path(raised.value.filename)) == (1, Path(protected))


@pytest.mark.parametrize(("format", "tiled"), [("tif", True), ("nii", True), ("zarr", True), ("tif", False)])
def test_no_path_is_more_than_115_characters_longer_than_the_output_folder(format, tiled):
    name, lengths, out = "n" * 51, [], str(Path("out").resolve())
    tifffile.imwrite(f"{name}.tif", stripes((64, 96))[0])

    def record(event, arguments):
        if out and event in ("open", "os.mkdir", "os.rename") and isinstance(arguments[0], str | Path):
            path = os.path.abspath(arguments[0])  # noqa: PTH100
            lengths.extend([len(path) - len(out)] if path.startswith(out) else [])

    sys.addaudithook(record)  # It also sees the temporary files of libraries. It cannot be removed, only silenced.
    options = {"format": format, "map_format": format, "posterior": True, "thickness": True}
    # Rings need an image in memory. Theirs is the longest name that a set can have.
    objects = Objects(3) if tiled else Objects(3, assay=Assay([Ring(width=2, name="r" * 40)]))
    try:
        assert statuses(f"{name}.tif", tiled=tiled, objects=objects, exports=EXPORTS, **options) == ["done"]
    finally:
        out = ""
    assert len(name) < max(lengths) <= 115


@pytest.mark.parametrize("start", [b"", b"\xef\xbb\xbf"])
def test_a_model_is_the_same_with_other_line_ends(start):
    run("in/cells.tif", save_model=Path("model.json"))
    Path("out").rename("first")
    write_model(read_model("model.json"), "again.json")
    assert b"\r" not in Path("again.json").read_bytes()
    Path("windows.json").write_bytes(start + Path("again.json").read_bytes().replace(b"\n", b"\r\n"))
    assert statuses(model=Path("windows.json")) == ["done", "done"]
    assert statuses(model=Path("again.json")) == ["skipped", "skipped"]
    assert statuses(model=read_model("again.json")) == ["skipped", "skipped"]


def test_a_name_in_another_case_is_the_same_file_where_the_system_says_so():
    ignores_case = Path("in/Cells.tif").exists()
    if not ignores_case:
        save_stripes(Path("in/Cells.tif"), seed=2)
    assert len(list(segment_files(["in/cells.tif", "in/Cells.tif"], "both"))) == (1 if ignores_case else 2)
    if ignores_case:
        assert statuses("in/cells.tif") + statuses("IN/Cells.tif") == ["done", "skipped"]
        Path("in/cells.tif").rename("in/CELLS.tif")
        assert statuses("in/CELLS.tif") == ["skipped"]


def test_a_channels_file_is_joined_once_in_any_case_that_the_system_accepts():
    save_channels(Path("wells"), "A01_{}", 3)
    typed = "wells/a01_DAPI.tif" if Path("wells/a01_DAPI.tif").exists() else "wells/A01_dapi.tif"
    assert read_image(typed, pattern="auto").channel_names == ("dapi", "signal")
    assert [(each.name, each.status) for each in run(typed, pattern="auto")] == [("A01", "done")]


def test_a_set_that_is_renamed_to_another_case_keeps_its_rows_in_the_folders_table():
    def with_ring(name):
        return statuses(objects=Objects(3, assay=Assay([Ring(width=2, name=name)])), overwrite=True)

    with_ring("Rim")
    count = len(rows_of(Path("out/objects-Rim.csv")))
    for expected in ("done", "skipped"):
        assert with_ring("rim") == [expected] * 2
        assert len(rows_of(Path("out/objects-rim.csv"))) == count > 0


def test_a_joined_image_is_not_named_as_one_of_windows_devices():
    """There con.labels.tif is the console, and "con" is also short for a control."""
    save_channels(Path("wells"), "con_{}", 3)
    assert [(each.name, each.status) for each in run("wells", pattern="*_{channel}")] == [("con_", "done")]


def test_an_accent_fits_the_pattern_and_the_plate_map_as_macos_encodes_it():
    save_stripes(Path("mac", normalize("NFD", "été_témoin.tif")))
    Path("mac/map.csv").write_text("file;dose\nÉté_témoin.tif;5\n", "cp1252")
    assert statuses("mac", pattern="été_{condition}", plate_map="map.csv") == ["done"]
    assert [(row["condition"], row["dose"]) for row in rows_of(Path("out/images.csv"))] == [("témoin", "5")]
