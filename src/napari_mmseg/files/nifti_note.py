"""What a NIfTI header has no field for, and what a result needs in order to reopen on its image."""

import re
from typing import NamedTuple
from urllib.parse import quote, unquote

from napari_mmseg.files.calibration import Calibration, unit_symbol

_NOTE = re.compile(r"mmseg order=([TZYX]{2,4}) world=([01])(?: unit=(\S*))?")


class Note(NamedTuple):
    """It stands in the header's 80 bytes of description."""

    order: str  # of the image's axes. The file's are always X, Y, Z and T.
    has_world: bool  # False if the sform holds only the image's pixel size and origin
    has_size: bool
    unit: str | None

    @classmethod
    def of(cls, calibration: Calibration) -> "Note":
        order = "".join(letter for letter in calibration.axes if letter in "TZYX")
        has_size = calibration.spacing is not None
        return cls(order, calibration.affine is not None, has_size, calibration.unit if has_size else None)

    @classmethod
    def parsed(cls, description: bytes) -> "Note | None":
        if not (match := _NOTE.fullmatch(description.decode("latin-1"))):
            return None
        return cls(match[1], match[2] == "1", match[3] is not None, unit_symbol(unquote(match[3] or "")))

    def __bytes__(self) -> bytes:
        unit = f" unit={quote(self.unit or 'pixel')}" if self.has_size else ""
        return f"mmseg order={self.order} world={self.has_world:d}{unit}".encode()
