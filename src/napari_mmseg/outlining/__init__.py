"""Outline objects with SAM 2.1, which the extra `deep` provides. torch is imported only on first use.

`picture` turns any image into red, green and blue, `sam` runs the network, and `outliner` turns clicks into a mask.
`candidates` prompts SAM at many points, for `similar.deep`.
"""

from napari_mmseg.outlining.outliner import Outliner, why_unavailable

__all__ = ["Outliner", "why_unavailable"]
