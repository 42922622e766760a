"""Documents without a window, and all that a user could tell two of them apart by."""

import numpy as np
from drawn import disc

from napari_mmseg.document.commands import fits, layers, objects, painting
from napari_mmseg.document.document import Document
from napari_mmseg.document.layers import Layer
from napari_mmseg.document.opening import read_layers

SHAPE = (40, 48)
CENTRES = [(1, 8), (12, 24), (28, 10), (28, 36)]  # The first is cut off by the border.


def cells(seed=0):
    """Three dim discs and a bright one."""
    levels = sum((160 if centre == CENTRES[-1] else 80) * disc(SHAPE, centre, 6) for centre in CENTRES)
    return np.random.default_rng(seed).normal(40 + levels, 3).astype(np.float32)


def with_image(image, name="cells", document=None):
    document = document or Document()
    layers.add_layer(document, Layer.of(image, {"name": name}))
    return document


def with_file(path):
    document = Document()
    for each in read_layers(str(path)):
        layers.add_layer(document, Layer.of(*each))
    return document


def run(document, region=None):
    fits.run(document.work, region).run(document)
    return document


def pixels_around(centre, shape=SHAPE):
    return np.flatnonzero(disc(shape, centre, 2))


def paint(document, label, pixels):
    own = document.work.own
    source = document.work.painting_source(document.work.current)
    painting.paint_strokes(
        document, source, pixels, np.full(len(pixels), own.strokes.brushes_of_labels(own.model)[label])
    )


def teach(document):
    painting.teach(document.work).run(document)


def measured(document):
    own = document.work.own
    objects.keep_found(document, own.objects.with_found(own.painted()))
    return document.work.own.objects.measure(own.painted())


def contents(work):
    """Everything that the user has made, as values that can be compared."""

    def marks(each):
        return sorted(zip(each.pixels.tolist(), each.values.tolist(), strict=True))

    def result_of(own):
        result, state = own.result, own.painted().state
        teachers = [(each.source.layer.id, marks(each.strokes.as_labels(own.model))) for each in result.teachers]
        source = result.source.region, result.source.axes, result.source.unit, state.image.inside.tobytes()
        return source, state.labels.tobytes(), state.model.names, state.model.colours, result.hidden, teachers

    return {
        "layers": {
            key: (layer.kind, layer.name, repr(np.asarray(layer.data).tolist()), layer.transform, dict(layer.items))
            for key, layer in work.layers.items()
        },
        "options": dict(work.options),
        "images": {
            key: {
                "inputs": (own.choices, own.settings),
                "result": own.result and result_of(own),
                "strokes": (marks(own.strokes), marks(own.strokes.as_labels(own.model)), own.has_new_strokes),
                "label edits": marks(own.label_edits.as_labels(own.model)),
                "objects": (own.objects.options, own.objects.class_ids, own.objects.is_wanted),
                "examples": (marks(own.objects.examples), own.objects.learnt, own.objects.has_new_examples),
                "imported": own.objects.imported and marks(own.objects.imported),
                "object edits": {class_id: marks(edits) for class_id, edits in own.objects.edits.items()},
            }
            for key, own in ((key, work.of(key)) for key, layer in work.layers.items() if layer.kind == "image")
        },
    }
