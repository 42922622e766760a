import csv
import errno
import gzip
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import tifffile
from file_samples import save_ome_set, save_ome_zarr, save_stripes, stripes, unevenly_lit
from instrument_samples import PATIENT, save_dicom, save_dicom_series, save_envi, save_fei
from PIL import Image

from napari_mmseg import Settings, segment
from napari_mmseg.batch import Job, segment_files
from napari_mmseg.samples import load_sample

THREE = Settings(n_classes=3)


@pytest.fixture(autouse=True)
def in_a_folder_with_two_images(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_stripes(Path("in/a.tif"))
    save_stripes(Path("in/b.tif"), seed=1)


def run(*paths, to="out", settings=THREE, **options):
    return list(segment_files(paths or ["in"], to, Job(settings, **options)))


def statuses(*paths, **options):
    return [outcome.status for outcome in run(*paths, **options)]


def rows(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def contents(folder="out"):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir() if path.is_file()}


def test_a_bad_file_is_reported_and_the_rest_go_into_one_summary():
    Path("in/=bad.tif").write_text("not an image")
    Path("in/notes.txt").touch()
    Path("in/._a.tif").touch()
    assert statuses() == ["failed", "done", "done"]
    assert np.array_equal(tifffile.imread("out/a.labels.tif"), stripes()[1])
    summary = rows("out/summary.csv")
    assert [row["file"] for row in summary] == ["a.tif"] * 3 + ["b.tif"] * 3 + ["'=bad.tif"]
    assert [row["pixels"] for row in summary[:3]] == [row["pixels"] for row in rows("out/a.classes.csv")]
    assert "cannot be read" in summary[-1]["error"]


def test_a_rerun_skips_what_is_done_and_redoes_what_is_missing():
    run()
    before = contents()
    Path("out/b.classes.csv").unlink()
    assert statuses(settings=THREE.changed(threads=1)) == ["skipped", "done"]
    assert contents() == before


@pytest.mark.parametrize("change", ["settings", "input", "labels", "record"])
def test_a_result_that_does_not_match_is_kept_until_overwrite(change):
    run("in/a.tif")
    settings = Settings(n_classes=2) if change == "settings" else THREE
    if change in ("input", "labels"):
        save_stripes(Path("in/a.tif" if change == "input" else "out/a.labels.tif"), seed=5)
    if change == "record":
        Path("out/.mmseg/a.json").write_text("{")
    before = contents()
    (outcome,) = run("in/a.tif", settings=settings)
    assert outcome.status == "failed"
    assert "--overwrite" in outcome.message
    assert contents() == before
    assert statuses("in/a.tif", settings=settings, overwrite=True) == ["done"]
    assert statuses("in/a.tif", settings=settings) == ["skipped"]


def test_overwriting_leaves_no_overlay_of_the_old_result():
    run("in/a.tif", overlay=True)
    run("in/a.tif", settings=Settings(n_classes=2), overwrite=True)
    assert sorted(contents()) == ["a.classes.csv", "a.labels.tif"]


def test_files_of_one_name_get_a_result_each():
    save_stripes(Path("other/A.tif"), seed=2)
    Image.fromarray(stripes(seed=3)[0]).save("in/b.png")
    assert statuses("in", "other", "in/a.tif") == ["done"] * 4
    names = sorted(name.removesuffix(".labels.tif") for name in contents() if name.endswith(".tif"))
    assert names == ["b_png", "b_tif", "in_a", "other_A"]


def test_a_result_keeps_its_name_when_a_namesake_joins_the_batch():
    run()
    Image.fromarray(stripes(seed=3)[0]).save("in/b.png")
    assert statuses() == ["skipped", "done", "skipped"]
    assert statuses("in/b.png") == ["skipped"]
    assert sorted(row["result"] for row in rows("out/summary.csv")[::3]) == ["a", "b", "b_png"]


def test_a_mask_among_the_images_is_not_one_of_them():
    Image.fromarray(stripes()[1] > 0).save("in/roi.png")
    assert statuses(mask=Path("in/roi.png")) == ["done"] * 2


def test_a_folder_of_masks_has_one_for_each_name():
    Path("masks").mkdir()
    truth = stripes()[1]
    masks = {name: np.arange(48)[:, None] * (truth > 0) > top for name, top in (("a", 5), ("b", 9))}
    Image.fromarray(masks["a"]).save("masks/a.png")
    assert statuses(mask=Path("masks")) == ["done", "failed"]
    tifffile.imwrite("masks/b.tif", masks["b"])
    assert statuses(mask=Path("masks")) == ["skipped", "done"]
    assert all(np.array_equal(tifffile.imread(f"out/{name}.labels.tif"), truth * masks[name]) for name in masks)


def test_the_result_of_a_same_named_file_is_never_overwritten():
    run("in/a.tif")
    before = contents()
    save_stripes(Path("other/a.tif"), seed=2)
    (outcome,) = run("other/a.tif", overwrite=True)
    assert "another file of this name" in outcome.message
    assert contents() == before


def test_inputs_that_have_moved_are_still_done():
    run()
    shutil.move("in", "moved")
    assert statuses("moved") == ["skipped"] * 2


def test_an_input_is_never_overwritten():
    save_stripes(Path("in/a.labels.tif"))
    before = Path("in/a.labels.tif").read_bytes()
    outcomes = {outcome.path.name: outcome for outcome in run(to="in", overwrite=True)}
    assert "would change an input" in outcomes["a.tif"].message
    assert Path("in/a.labels.tif").read_bytes() == before
    assert statuses("in/b.tif", save_model=Path("in/b.tif"), overwrite=True) == ["failed"]


def test_results_beside_their_inputs_are_not_taken_for_inputs():
    run(to="in")
    assert statuses(to="in") == ["skipped"] * 2


def test_a_summary_of_the_users_own_is_kept():
    Path("out").mkdir()
    Path("out/summary.csv").write_text("mine")
    with pytest.raises(ValueError, match="--overwrite"):
        run()
    assert contents() == {"summary.csv": b"mine"}


@pytest.mark.parametrize("tiled", [False, True])
@pytest.mark.parametrize(("gain", "offset"), [(257, 0), (1 / 255, 0), (0.5, 0), (0.6, 12), (16, -2000)])
def test_a_model_is_matched_to_scale_and_exposure_and_the_files_own_values_are_measured(gain, offset, tiled):
    run("in/a.tif", save_model=Path("model.json"))
    image, truth = stripes(seed=7)
    tifffile.imwrite("other.tif", other := image.astype(np.float32) * gain + offset)
    (outcome,) = run("other.tif", settings=Settings(), model=Path("model.json"), tiled=tiled)
    assert "times the model's scale" in outcome.message
    assert np.array_equal(tifffile.imread("out/other.labels.tif"), truth)
    assert float(rows("out/other.classes.csv")[2]["mean"]) == pytest.approx(other[truth == 3].mean(), rel=1e-5)


def test_a_model_of_nuclei_follows_their_exposure_but_finds_none_in_an_empty_field():
    nuclei = load_sample("nuclei")
    result = segment(nuclei, n_classes=2)
    for gain in (0.5, 257):
        assert np.mean(result.model.apply(nuclei * float(gain)).labels == result.labels) > 0.98
    empty = np.random.default_rng(0).normal(np.median(nuclei[result.labels == 1]), 1, (99, 99))
    empty[:8, :8] += np.ptp(result.model.appearance.means) / 8
    assert (result.model.apply(empty).labels == 1).all()


def test_an_image_that_a_model_does_not_fit_fails():
    run("in/a.tif", save_model=Path("model.json"))
    tifffile.imwrite("other.tif", np.random.default_rng(0).normal(-5000, 3, (48, 64)))
    (outcome,) = run("other.tif", settings=Settings(), model=Path("model.json"))
    assert outcome.status == "failed"
    assert "does not fit" in outcome.message


def test_an_image_whose_own_classes_all_fall_in_one_of_the_models_fails():
    model = segment(stripes(levels=(10, 30), noise=2)[0], n_classes=2).model
    image = np.random.default_rng(0).normal(30, 2, (90, 90))
    assert (model.apply(image).labels == 2).all()
    image[:30] += np.linspace(0, 200, 90)
    with pytest.raises(ValueError, match="does not fit"):
        model.apply(image)


def test_a_shared_model_finds_two_classes_at_any_exposure_and_bit_depth():
    Path("exposed").mkdir()
    for seed, gain in enumerate((1, 0.7, 0.5, 257)):
        image, truth = stripes(levels=(60, 200), seed=seed)
        tifffile.imwrite(f"exposed/{seed}.tif", (image * float(gain)).astype(np.uint16 if gain > 1 else np.uint8))
    assert statuses("exposed", settings=Settings(), shared=True) == ["done"] * 4
    assert all(np.array_equal(tifffile.imread(f"out/{seed}.labels.tif"), truth) for seed in range(4))


def test_a_shared_model_matches_channels_by_name():
    Path("named").mkdir()
    image, truth = stripes(levels=(60, 200))
    planes = {"DAPI": image, "GFP": 110 - image // 4, "RFP": image}
    for name, order in (("a", ["DAPI", "GFP"]), ("b", ["GFP", "DAPI"]), ("c", ["DAPI", "RFP"])):
        metadata = {"axes": "CYX", "Channel": {"Name": order}}
        tifffile.imwrite(f"named/{name}.ome.tif", np.stack([planes[each] for each in order]), metadata=metadata)
    *_, other = run("named", settings=Settings(), shared=True)
    assert "named GFP" in other.message
    assert all(np.array_equal(tifffile.imread(f"out/{name}.labels.tif"), truth) for name in "ab")
    means = [float(row["mean DAPI"]) for row in rows("out/summary.csv")[:4]]
    assert means == pytest.approx([60, 200] * 2, abs=2)


@pytest.mark.parametrize("overwrite", [False, True])
def test_two_batches_at_once_leave_every_result_that_they_report(overwrite):
    save_stripes(Path("other/a.tif"), seed=2)
    save_stripes(Path("other/c.tif"), seed=3)
    second = []

    def meanwhile(progress):
        if progress.activity == "writing the labels" and not second:
            second.extend(statuses("other"))

    first = [outcome.status for outcome in segment_files(["in"], "out", Job(THREE, overwrite=overwrite), meanwhile)]
    assert (first, second) == (["failed", "done"], ["done", "done"])
    assert [row["result"] for row in rows("out/summary.csv") if row["label"] == "1"] == ["a", "b", "c"]


def test_a_summary_holds_the_classes_of_one_model():
    run(shared=True)
    save_stripes(Path("other/c.tif"), levels=(60, 200))
    run("other", settings=Settings(n_classes=2), shared=True, overwrite=True)
    summary = rows("out/summary.csv")
    assert {row["result"] for row in summary if row["label"]} == {"c"}
    assert {row["result"] for row in summary if "another model" in row["error"]} == {"a", "b"}


def test_a_shared_model_keeps_ids_where_a_class_is_absent():
    truth = save_stripes(Path("in/c.tif"), levels=(120, 200))
    Path("in/bad.tif").touch()
    assert statuses(shared=True) == ["done", "done", "failed", "done"]
    assert np.array_equal(tifffile.imread("out/c.labels.tif"), truth + 1)
    assert statuses(shared=True) == ["skipped", "skipped", "failed", "skipped"]
    save_stripes(Path("in/d.tif"), seed=4)
    later = statuses(settings=Settings(), model=Path("out/shared.model.json"))
    assert later == ["skipped", "skipped", "failed", "skipped", "done"]


def test_a_shared_model_follows_the_light_of_each_image():
    Path("lit").mkdir()
    cases = [unevenly_lit((200, 250), slope, seed) for seed, slope in enumerate((0, 60, -60))]
    for index, (image, _) in enumerate(cases):
        tifffile.imwrite(f"lit/{index}.tif", image)
    run("lit", settings=Settings(), shared=True)
    for index, (_, truth) in enumerate(cases):
        assert np.mean(tifffile.imread(f"out/{index}.labels.tif") == truth) > 0.995


def test_a_saved_model_applies_to_another_image():
    run("in/a.tif", save_model=Path("model.json"))
    truth = save_stripes(Path("in/c.tif"), levels=(200,))
    run("in/c.tif", settings=Settings(), model=Path("model.json"))
    assert np.array_equal(tifffile.imread("out/c.labels.tif"), 3 * truth)
    with pytest.raises(ValueError, match="--shared"):
        run(save_model=Path("model.json"))


@pytest.mark.parametrize("tiled", [False, True])
def test_a_time_lapse_has_one_set_of_ids_and_a_table_per_frame(tiled):
    frames, truths = zip(stripes(), stripes(levels=(120, 200)), strict=True)
    tifffile.imwrite("movie.tif", np.stack(frames), imagej=True, metadata={"axes": "TYX"})
    mask = np.ones(frames[0].shape, bool)
    mask[:8] = False
    Image.fromarray(mask).save("mask.png")
    assert statuses("movie.tif", mask=Path("mask.png"), spacing=(0.5,), unit="um", tiled=tiled) == ["done"]
    assert np.array_equal(tifffile.imread("out/movie.labels.tif"), np.stack([truths[0], truths[1] + 1]) * mask)
    assert [float(row["area (µm²)"]) for row in rows("out/movie.frames.csv")] == [220, 210, 210, 0, 320, 320]


def test_nothing_is_written_inside_a_zarr_input():
    save_ome_zarr("image.zarr", [stripes()[0]], "yx", [1, 1])
    with pytest.raises(ValueError, match="would change an input"):
        run("image.zarr", to="image.zarr/results")


class Killed(BaseException):
    pass


@pytest.mark.parametrize("error", [Killed(), OSError(errno.ENOSPC, "No space left on device")])
@pytest.mark.parametrize("step", range(8))
def test_an_overwrite_that_stops_at_any_move_is_finished_by_a_rerun(monkeypatch, step, error):
    run(to="whole")
    run(settings=Settings(n_classes=2))
    old, whole = contents(), contents("whole")
    moves, replace = iter(range(99)), os.replace

    def failing(source, target):
        if ".partial-" not in str(target) and next(moves) >= step:
            raise error
        replace(source, target)

    with monkeypatch.context() as patch, pytest.raises(type(error)):
        patch.setattr(os, "replace", failing)
        run(overwrite=True)
    assert all(content in (old[name], whole[name]) for name, content in contents().items())
    assert "failed" not in statuses(overwrite=True)
    assert contents() == whole


VOLUME = stripes((4, 24, 36))[0].astype(np.uint16)


def test_an_ome_set_is_one_image_and_a_change_to_any_file_counts():
    Path("set").mkdir()
    paths = save_ome_set(Path("set"), VOLUME)
    assert statuses("set") == ["done"]
    assert statuses(*reversed(paths)) == ["skipped"]
    tifffile.memmap(paths[2], page=0)[0, 0] = 7
    (outcome,) = run("set")
    assert "from other data" in outcome.message


def test_a_change_to_the_samples_beside_a_header_counts():
    save_envi(Path("cube.hdr"), VOLUME)
    assert statuses("cube.hdr") == ["done"]
    Path("cube.raw").write_bytes((VOLUME + 1).tobytes())
    assert "from other data" in run("cube.hdr")[0].message


def test_what_a_file_manager_leaves_in_a_zarr_is_no_change():
    save_ome_zarr(Path("a.zarr"), [VOLUME], "zyx", [1, 1, 1])
    assert statuses("a.zarr") == ["done"]
    for litter in ("a.zarr/.DS_Store", "a.zarr/s0/Thumbs.db", "out/a.labels.ome.zarr/.DS_Store"):
        Path(litter).touch()
    assert statuses("a.zarr") == ["skipped"]


def test_a_folder_is_one_volume_on_request_and_may_hold_its_results():
    for folder, planes in (("slices", VOLUME), ("masks", VOLUME > 80)):
        Path(folder).mkdir()
        for number, plane in enumerate(planes):
            tifffile.imwrite(f"{folder}/{number}.tif", plane)
    options = {"to": "slices", "stack": True, "mask": Path("masks"), "settings": Settings(n_classes=2)}
    assert [statuses("slices", **options) for _ in range(2)] == [["done"], ["skipped"]]
    assert np.array_equal(tifffile.imread("slices/slices.labels.tif"), stripes(VOLUME.shape)[1] - 1)
    with pytest.raises(ValueError, match="takes folders"):
        run("slices/0.tif", stack=True)


@pytest.mark.parametrize("given", ["the folder", "its parent", "its files"])
def test_a_dicom_series_is_one_volume_and_no_output_names_the_patient(given):
    Path("study").mkdir()
    save_dicom_series(Path("study/ct"), VOLUME)
    paths = {"the folder": ["study/ct"], "its parent": ["study"], "its files": list(Path("study/ct").iterdir())}[given]
    (outcome,) = run(*paths, to="study/ct/out", format="nii", overlay=True, posterior=True)
    assert "ZYX 4×24×36 at 2×0.5×0.25 mm" in outcome.message
    written = [path for path in Path("study/ct/out").rglob("*") if path.is_file()]
    assert len(written) >= 5
    for path in written:
        assert PATIENT[:7].encode() not in (
            gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        )


def test_dicom_pictures_that_are_no_series_are_a_batch():
    Path("x-rays").mkdir()
    for number in range(2):
        save_dicom(Path(f"x-rays/{number}.dcm"), VOLUME[number], series=f"1.{number}")
    assert statuses("x-rays") == ["done", "done"]


def test_a_data_bar_gets_no_class_and_a_unit_converts():
    image, truth = stripes()
    save_fei(Path("sem.tif"), np.vstack([image, 0 * image[:6]]), rows=len(image))
    (outcome,) = run("sem.tif", unit="nm")
    assert "3400×3400 nm" in outcome.message
    assert np.array_equal(tifffile.imread("out/sem.labels.tif"), np.vstack([truth, 0 * truth[:6]]))


@pytest.mark.parametrize("tiled", [False, True])
def test_a_model_that_strokes_taught_labels_a_folder(tiled):
    image = tifffile.imread("in/a.tif")
    strokes = np.zeros(image.shape, int)
    strokes[5:8], strokes[-8:-5, :10] = 1, 2
    model = segment(image, strokes=strokes, features="filters").model
    model.save("taught.json")

    assert statuses(settings=Settings(), model=Path("taught.json"), tiled=tiled) == ["done", "done"]
    assert np.array_equal(tifffile.imread("out/b.labels.tif"), model.apply(tifffile.imread("in/b.tif")).labels)
