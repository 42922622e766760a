import random
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

from napari_mmseg import read_image
from napari_mmseg.files.file_sets import group_files
from napari_mmseg.files.names import name_columns

GUID = "{0}A2B3C4D-1111-2222-3333-44445555666{0}"


def grouped(names, pattern=None):
    files = [Path("plate", f"{name}.tif") for name in names]
    random.Random(0).shuffle(files)
    sets, doubts = group_files(files, pattern)
    return {each.name: each.problem or each.channels for each in sets}, [doubt.pattern for doubt in doubts]


@pytest.mark.parametrize(
    ("form", "tokens", "channels", "columns"),
    [
        ("r02c03f0{n}p01-{c}sk1fk1fl1", ["ch1", "ch2"], None, {"well": "B03", "field": "01"}),
        ("r02c03f01p0{n}-{c}sk1fk1fl1", ["ch1", "ch2"], None, {"well": "B03", "field": "01"}),
        ("P1_B03_s{n}_{c}", [f"w{n}{GUID.format(n)}" for n in (1, 2)], ("w1", "w2"), {"well": "B03", "field": "1"}),
        ("run_B03_s{n}_{c}", ["w1", "w2"], None, {"well": "B03", "field": "1"}),
        ("run_{c}_s{n}_t1", ["w1DAPI", "w2GFP"], None, {"field": "1"}),
        ("B - 03(fld {n} wv {c})", ["Blue - FITC", "UV - DAPI"], None, {"well": "B03", "field": "1"}),
        ("B - 3(fld 1 wv {c} z 0{n})", ["Blue - FITC", "UV - DAPI"], None, {"well": "B03", "field": "1"}),
        ("P_B03_T0001F00{n}L01{c}", ["A01Z01C01", "A02Z01C02"], ("C01", "C02"), {"well": "B03", "field": "001"}),
        ("Project_Series00{n}_{c}", ["ch00", "ch01", "ch02"], None, {}),
        ("Series001_z0{n}_{c}_SV", ["ch00", "ch01"], None, {}),
        ("Snap-{n}_{c}_ORG", ["c1", "c2"], None, {}),
        ("scan_xy0{n}{c}", ["c1", "c2"], None, {}),
        ("img{n}_{c}", ["w1_DAPI", "w2_GFP"], None, {}),
        ("scan_s{n}z01{c}", ["c1", "c2"], None, {}),
        ("Snap-{n}_{c}_ORG", ["DAPI", "Alexa Fluor 488"], None, {}),
        ("scan_Plate_R_p00_0_B03f0{n}{c}", ["d0", "d1"], None, {"well": "B03", "field": "01"}),
        ("image_000{n}_{c}", ["DAPI", "Trans", "TxRed"], None, {}),
        ("B3_02_{c}_00{n}", ["1_1_DAPI", "2_1_Texas Red"], ("DAPI", "Texas Red"), {"well": "B03", "field": "1"}),
        ("B0{n}_{c}", ["dapi", "anything", "p-ERK"], None, {"well": "B01"}),
        ("GFP line {n} {c}", ["Hoechst 33342", "GFP"], None, {}),
        ("cell{n}{c}", ["GFP", "mCherry"], None, {}),
        ("{c}_{n}", ["DAPI", "FITC"], None, {}),
    ],
)
def test_channels_are_joined_and_fields_and_slices_are_not(form, tokens, channels, columns):
    images, doubts = grouped([form.format(n=n, c=token) for n in (1, 2, 3) for token in tokens])
    assert (list(images.values()), doubts) == ([channels or tuple(tokens)] * 3, [])
    assert name_columns(form.format(n=1, c=tokens[0]), None) == columns


@pytest.mark.parametrize(
    "names",
    [
        [f"slice_{n}" for n in range(400, 650)],
        ["mouse_d0", "mouse_d1", "mouse_d2"],
        ["plate_A01", "plate_B01", "plate_C01", "plate_C02"],
        ["C01", "C02"],
        ["control_dapi", "treated_dapi"],
        ["dapi_control", "dapi_treated"],
        ["a_dapi", "a_mask", "a_dapi_2"],
        ["patch1", "patch2", "z1_ch00", "z2_ch00"],
        ["nuclei", "rock"],
        ["tile_r1c1", "tile_r1c2"],
        ["mouse_w1ctrl", "mouse_w1drug"],
        ["mouse_w1ctrl", "mouse_w2ctrl"],
        ["GFP_1", "control_1"],
    ],
)
def test_separate_images_stay_so(names):
    assert grouped(names) == (dict.fromkeys(names, ()), [])


@pytest.mark.parametrize(
    ("names", "pattern"),
    [
        (["a_c1", "a_c2"], "*_{channel}"),
        (["mouse_w1_s1", "mouse_w2_s1"], "*_{channel}_*"),
        (["a_s1c1", "a_s1c2"], "*c{channel}"),
        (["C1-cells", "C2-cells"], "{channel}-*"),
        (["GFP_1", "mCherry_1"], "{channel}_*"),
        (["line_GFP", "line_control"], "*_{channel}"),
        (["dapi", "rock"], "{channel}"),
    ],
)
def test_unclear_names_stay_apart_with_a_pattern_that_would_join_them(names, pattern):
    assert grouped(names) == (dict.fromkeys(names, ()), [pattern])
    assert [len(channels) for channels in grouped(names, pattern)[0].values()] == [2]


def test_wells_of_row_c_are_no_channel_numbers():
    names = [f"{well}_{stain}" for well in ("B1", "C1", "C2") for stain in ("dapi", "gfp")]
    assert grouped(names) == (dict.fromkeys(("B1", "C1", "C2"), ("dapi", "gfp")), [])
    assert grouped(["C1_dapi", "C1_gfp", "C2_dapi", "C2_gfp", "C3_dapi", "C3_gfp"])[0].keys() == {"C1", "C2", "C3"}
    assert grouped(["C01_dapi", "C01_signal", "C02_dapi", "C02_signal"])[0].keys() == {"C01", "C02"}


def test_stains_whose_names_also_differ_in_a_number_are_asked_about():
    names = ["A01_DAPI_20ms", "A01_GFP_300ms", "A02_DAPI_20ms", "A02_GFP_250ms"]
    assert grouped(names) == (dict.fromkeys(names, ()), [""])
    assert grouped(names, "*_{channel}_{ignore}")[0] == dict.fromkeys(("A01", "A02"), ("DAPI", "GFP"))


def test_thumbnails_and_overlays_are_no_images():
    names = [f"P_A01_s1_w{n}{thumb}{GUID.format(n)}" for n in (1, 2) for thumb in ("", "_thumb")]
    names += ["a_ch00", "a_ch01", "a", "b_DAPI", "b_GFP", "b_Merged", "c_c1_ORG", "c_c2_ORG", "c_c1+2"]
    assert sorted(grouped(names)[0]) == ["P_A01_s1", "a", "b", "c_ORG"]


@pytest.mark.parametrize("tokens", [("ch1", "ch2"), ("dapi", "signal")])
def test_an_image_that_lacks_a_channel_is_a_problem(tokens):
    images, _ = grouped([f"A01_{tokens[0]}", f"A01_{tokens[1]}", f"B02_{tokens[1]}"])
    assert images == {"A01": tokens, "B02": f"B02 has no file for the channel {tokens[0]}, as others do."}


@pytest.mark.parametrize("pattern", ["{well", "{a b}", "{x}_{x}", "*{channel}", "a/{channel}", "*_" * 9])
def test_a_bad_pattern_is_refused(pattern):
    with pytest.raises(ValueError, match="The pattern"):
        grouped(["a"], pattern)


def test_a_pattern_names_columns_and_its_channel_never_spans_a_field():
    assert name_columns("drug_10uM_b3_x", "{condition}_{well}_{channel}") == {"well": "B03", "condition": "drug_10uM"}
    assert grouped(["A01_f1_x", "A01_f2_x"], "{well}_{channel}")[0] == {}


@pytest.fixture
def film(tmp_path):
    values = np.random.default_rng(0).integers(0, 255, (2, 3, 2, 8, 9), np.uint8)
    for t, z, c in np.ndindex(values.shape[:3]):
        options = {"imagej": True, "resolution": (2, 2), "metadata": {"unit": "um"}}
        tifffile.imwrite(tmp_path / f"a_t{t}_z{z + 9}_ch{c}.tif", values[t, z, c], **options)
    return values


def test_files_are_read_as_the_channels_slices_and_frames_that_a_pattern_names(film, tmp_path):
    path = tmp_path / "a_t1_z10_ch1.tif"
    np.testing.assert_array_equal(read_image(path).data, film[1, 1, 1])
    image = read_image(path, pattern="auto")
    assert (image.name, image.axes, image.channel_names) == ("a_t1_z10", "CYX", ("ch0", "ch1"))
    assert (image.spacing, image.unit) == ((0.5, 0.5), "µm")
    np.testing.assert_array_equal(image.data, film[1, 1])
    np.testing.assert_array_equal(read_image([path, tmp_path / "a_t1_z10_ch0.tif"]).data, film[1, 1, ::-1])
    image = read_image(path, pattern="*_t{t}_z{z}_ch{channel}.tif")
    assert (image.name, image.axes) == ("a", "TZCYX")
    np.testing.assert_array_equal(image.data, film)
    for file in tmp_path.glob("a_t0*"):
        file.unlink()
    np.testing.assert_array_equal(read_image(tmp_path).data, film[1])
    path.unlink()
    with pytest.raises(ValueError, match="has no file"):
        read_image(tmp_path / "a_t1_z9_ch0.tif", pattern="*_z{z}_{channel}")


def test_tinted_exports_are_channels_and_colour_pictures_are_not(tmp_path):
    planes = np.random.default_rng(0).integers(0, 255, (3, 8, 9), np.uint8)
    for name, plane, hue in zip(("ch00", "ch01"), planes, ([0, 0, 1], [1, 0.5, 0]), strict=False):
        Image.fromarray((plane[..., None] * np.array(hue)).astype(np.uint8)).save(tmp_path / f"a_{name}.png")
    np.testing.assert_array_equal(read_image(tmp_path).data, planes[:2])
    for pixels, words in ((planes.transpose(1, 2, 0), "several channels"), (planes[0, 1:], "differ in shape")):
        Image.fromarray(pixels).save(tmp_path / "a_ch01.png")
        with pytest.raises(ValueError, match=words):
            read_image(tmp_path)
