"""With the real weights, which the first run downloads."""

import subprocess
import sys

import numpy as np
import pytest
from drawn import disc

from napari_mmseg import Outliner
from napari_mmseg.features import pretrained
from napari_mmseg.outlining import sam, why_unavailable

torch = pytest.importorskip("torch")
hub = pytest.importorskip("huggingface_hub")

SHAPE = (150, 240)
LONE, LEFT, RIGHT = disc(SHAPE, (40, 50), 22), disc(SHAPE, (100, 140), 25), disc(SHAPE, (100, 182), 25)


def overlap(mask, truth):
    return (mask & truth).sum() / (mask | truth).sum()


@pytest.fixture(scope="module")
def outliner():
    image = np.random.default_rng(0).normal(1000 + 400 * (LONE | LEFT | RIGHT), 20)
    image[38:42, 58:62] = np.nan
    return Outliner(image)


def test_a_click_outlines_an_object_without_its_nan(outliner):
    mask = outliner.outline([(40, 45)])
    assert mask.dtype == bool
    assert overlap(mask, LONE) > 0.9
    assert not mask[38:42, 58:62].any()


@pytest.mark.parametrize(("box", "truth"), [((75, 115, 126, 163), LEFT), ((-5, 20, 66, 80), LONE)])
def test_a_box_needs_no_click(outliner, box, truth):
    assert overlap(outliner.outline(box=box), truth) > 0.85


def test_further_clicks_correct_an_outline_whatever_was_asked_before(outliner):
    one = outliner.outline([(100, 135)], [(100, 185)])
    assert overlap(one, LEFT) > 0.85
    assert overlap(outliner.outline([(100, 135), (100, 185)]), LEFT | RIGHT) > 0.9
    assert np.array_equal(outliner.outline(np.array([(100, 135)]), [[100.0, 185.0]]), one)


def test_every_click_is_obeyed(outliner):
    inside, outside = [(40, 45), (0, 0), (149, 239), (100, 140)], [(40, 47), (30, 50), (100, 182)]
    mask = outliner.outline(inside, outside)
    assert all(mask[click] for click in inside)
    assert not any(mask[click] for click in outside)


@pytest.mark.parametrize(
    ("prompt", "message"),
    [
        ({}, "needs a click inside"),
        ({"outside": [(3, 3)]}, "needs a click inside"),
        ({"inside": [(150, 3)]}, r"\(150, 3\) is outside the image"),
        ({"inside": [(3, 3)], "outside": [(-1, 3)]}, "is outside the image"),
        ({"inside": [(np.nan, 3)]}, "is outside the image"),
        ({"inside": (3, 3)}, "list of .row, column. pairs"),
        ({"inside": [(3, 3), (3,)]}, "list of .row, column. pairs"),
        ({"box": (9, 9, 3, 20)}, "top < bottom"),
        ({"box": (200, 9, 300, 20)}, "is outside the image"),
    ],
)
def test_a_bad_prompt_is_refused(outliner, prompt, message):
    with pytest.raises(ValueError, match=message):
        outliner.outline(**prompt)


def test_a_volume_is_refused():
    with pytest.raises(ValueError, match=r"needs a 2-D image.*channel_axis"):
        Outliner(np.zeros((20, 20, 3)))


def test_the_decoder_gives_what_transformers_gives(outliner):
    embedding = outliner._embedding
    ours = embedding.decode(np.array([[[273.5, 200.5]]]), np.array([sam.INSIDE]))
    levels = [level.permute(2, 0, 1)[None].float() for level in embedding._levels[:3]]
    points = torch.tensor([[[[200.0, 273.0]]]])
    theirs = sam.CHECKPOINT.network().run(lambda model: model(image_embeddings=levels, input_points=points))
    assert np.allclose(ours.scores[0, 1:], theirs.iou_scores[0, 0], atol=0.05)
    assert np.corrcoef(ours.logits[0, 1:].ravel(), theirs.pred_masks.ravel())[0, 1] > 0.999


def test_the_cpu_takes_over_from_a_gpu_that_fails(monkeypatch, caplog):
    """torch's meta device stands in for the GPU. It takes a model, and fails when it is asked for a result."""
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: torch.device("meta"))
    network, devices = pretrained.Network(torch.nn.Linear(1, 1)), []

    def work(model):
        devices.append(model.weight.device.type)
        return model.weight.cpu().numel()

    assert network.run(work) == network.run(work) == 1
    assert devices == ["meta", "cpu", "cpu"]
    assert "The GPU failed" in caplog.text


def test_asking_for_the_extra_does_not_import_torch():
    code = "import sys, napari_mmseg.outlining as o; assert o.why_unavailable() == '' and 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_without_the_weights_or_the_extra_one_line_says_what_to_do(monkeypatch):
    def offline(*_, **__):
        raise ConnectionError("no route\nto the host")

    monkeypatch.setattr(pretrained, "_load", pretrained._load.__wrapped__)
    monkeypatch.setattr(hub, "try_to_load_from_cache", lambda *_, **__: None)
    monkeypatch.setattr(hub, "snapshot_download", offline)
    with pytest.raises(ValueError, match=r"^The weights .* set MMSEG_SAM_WEIGHTS to it\.$"):
        Outliner(LONE)
    monkeypatch.setitem(sys.modules, "torch", None)
    assert "pip install" in why_unavailable()
    with pytest.raises(ValueError, match=r"^Outlining with SAM needs an extra: .*\.$"):
        Outliner(LONE)
