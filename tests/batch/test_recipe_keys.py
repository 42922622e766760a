import json
from dataclasses import replace

import numpy as np
import pytest
from file_samples import stripes

from napari_mmseg import Assay, Cells, Display, Positive, Ratio, Ring, Spots, segment
from napari_mmseg.batch.corrections import Correction
from napari_mmseg.batch.recipe import Recipe
from napari_mmseg.batch.recipe_file import load_recipe, save_recipe
from napari_mmseg.batch.selection import MaskStep, Objects, Range


@pytest.fixture(scope="module")
def text(tmp_path_factory):
    """A recipe with every part."""
    model, path = segment(stripes()[0], n_classes=3).model, tmp_path_factory.mktemp("recipe") / "full.json"
    objects, drawn = Objects(2, keep=(Range("area", 1, 9),)), np.ones((2, 2), bool)
    assay = Assay([Ring(width=3), Cells(reach=5), Spots(diameter=4), Ratio("area", "mean"), Positive("ratio", 2)])
    parts = {"within": (MaskStep(model, objects),), "corrections": (Correction("digest", drawn, drawn),)}
    parts |= {"exports": ("figure",), "display": (Display(1, ("#000000", "#ffffff"), 0, 9),)}
    save_recipe(Recipe(model=model, objects=replace(objects, assay=assay), drawn=drawn, **parts), path)
    return path.read_text()


def message_for(text, tmp_path):
    (tmp_path / "edited.json").write_text(text)
    with pytest.raises(ValueError, match=r"edited\.json") as raised:
        load_recipe(tmp_path / "edited.json")
    return str(raised.value)


def dictionaries(value):
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from dictionaries(part)


def test_an_unknown_key_is_named_wherever_it_stands(text, tmp_path):
    stored = json.loads(text)
    places = list(dictionaries(stored))
    assert len(places) > 20
    for place in places:
        place["min_sizes"] = 50
        assert "min_sizes" in message_for(json.dumps(stored), tmp_path), list(place)
        del place["min_sizes"]


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('"min_size"', '"min_sizes"', "unknown key “objects.min_sizes”"),
        ('"column"', '"colum"', "unknown key “objects.keep.0.colum”"),
        ('"thickness"', '"thicknes"', "unknown key “thicknes”, where “thickness” may be meant"),
        ('"width"', '"widht"', "unknown key “objects.assay.steps.0.widht”"),
        ('"diameter"', '"diametre"', "unknown key “objects.assay.steps.2.diametre”"),
        ('"diameter": 4', '"diameter": -4', "The diameter of spots must be above 0"),
        ('"threshold": 2,', "", "lacks “objects.assay.steps.4.threshold”"),
        ('"kind": "spots"', '"kind": "spot"', "the value spot of “objects.assay.steps.2.kind” is not valid"),
        ('"gamma"', '"gama"', "unknown key “display.0.gama”"),
        ('"min_size": 0.0', '"min_size": "big"', "the value big of “objects.min_size” is not valid"),
        ('"min_size": 0.0', '"min_size": -1', "The smallest size must be 0 or more"),
        ('"min_size": 0.0', '"min_size": 50, "min_size": 0', "the key “min_size” twice"),
        ('"label": 2,', "", "lacks “objects.label”"),
        ('"version": 1,', '"version": 1', "at line 4, column 2"),
        ('"version": 1,', "", "lacks 'version'"),
        ('"version": 1,', '"version": "1",', "the value '1' of “version” is not valid"),
        ('"version": 1,', '"version": 99,', "from a newer napari-mmseg"),
    ],
)
def test_a_slip_of_the_hand_is_named(text, tmp_path, old, new, words):
    assert words in message_for(text.replace(old, new, 1), tmp_path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_recipe_is_read_in_any_editors_encoding(text, tmp_path, encoding):
    (tmp_path / "edited.json").write_text(text.replace('"unit": null', '"unit": "µm"', 1), encoding, newline="\r\n")
    assert load_recipe(tmp_path / "edited.json").unit == "µm"
