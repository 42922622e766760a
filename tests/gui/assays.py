"""The clicks of three usual cell assays, which tests make on drawn images and a benchmark on real ones."""

from napari_mmseg.cells.steps import Positive


def find_nuclei(user, path, unticked):
    user.open(path)
    user.press("Channels, axes and mask")
    for channel in unticked:
        user.untick(channel)
    user.press("Channels, axes and mask")
    user.run()
    user.open_tab("Objects")
    user.press("Find objects")


def add(user, kind, name=None):
    """Return the editor of the new step."""
    panel = user.panels.objects.assay
    if not panel.isVisible():
        user.press("Assay")
    user.press(kind)
    if name is not None:
        user.type_into(panel.name, name)
        user.settle()
    return panel.editors[type(panel.step)]


def click_examples(user, positives, negatives):
    assert isinstance(user.panels.objects.assay.step, Positive)
    for button, pixels in (("a positive", positives), ("a negative", negatives)):
        user.press(button)
        for pixel in pixels:
            user.click(pixel)


def columns(user):
    return user.panels.objects.table.content.columns
