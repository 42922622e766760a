"""File > Open Sample."""

from functools import partial

from napari_mmseg.document.opening import sample_layers

# The manifest's commands take no arguments.
nuclei = partial(sample_layers, "nuclei")
histology = partial(sample_layers, "histology")
cell = partial(sample_layers, "cell")
retina = partial(sample_layers, "retina")
coins = partial(sample_layers, "coins")
coffee = partial(sample_layers, "coffee")
three_classes = partial(sample_layers, "three-classes")
mondrian = partial(sample_layers, "mondrian")
