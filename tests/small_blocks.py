"""Blocks that are small enough for a test's volume to have many seams."""

from unittest.mock import patch

from napari_mmseg.volumes import blocks


def blocks_of(pixels):
    return patch.object(blocks, "BLOCK_PIXELS", pixels)
