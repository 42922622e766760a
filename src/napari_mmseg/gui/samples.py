"""File > Open Sample."""

from functools import partial

from napari_mmseg.gui.reader import ORIGIN, LayerData
from napari_mmseg.samples import SAMPLES, load_sample


def sample_layers(name: str) -> list[LayerData]:
    image, size = load_sample(name), SAMPLES[name].pixel_size
    calibration = {} if size is None else {"scale": (size, size), "units": ("µm", "µm")}
    return [(image, {"name": name, "metadata": {ORIGIN: name}} | calibration, "image")]


# The manifest's commands take no arguments.
nuclei = partial(sample_layers, "nuclei")
histology = partial(sample_layers, "histology")
cell = partial(sample_layers, "cell")
retina = partial(sample_layers, "retina")
coins = partial(sample_layers, "coins")
coffee = partial(sample_layers, "coffee")
three_classes = partial(sample_layers, "three-classes")
mondrian = partial(sample_layers, "mondrian")
