"""The steps of an assay. Each is a plain record, which recipes and projects store."""

import math
from dataclasses import dataclass, field
from typing import Literal

Channel = int | str  # a name, or a number from 1

_LONGEST_NAME = 40


@dataclass(frozen=True, kw_only=True)
class _Named:
    name: str

    def __post_init__(self) -> None:
        if not 0 < len(self.name) <= _LONGEST_NAME or self.name != self.name.strip() or not self.name.isprintable():
            raise ValueError(f"A name needs 1 to {_LONGEST_NAME} printable characters, with no space at either end.")


@dataclass(frozen=True, kw_only=True)
class Ring(_Named):
    """A band around each object, which stands in for its cytoplasm. Each pixel goes to the nearest object.

    Parameters
    ----------
    width : float
        The width of the band, in the unit of the image's spacing.
    gap : float
        The distance between the object and the band.
    classes : tuple of int, optional
        Use only the pixels of the classes with these labels.
    channel : str or int, optional
        Use only the pixels that are stained in this channel, which is given by its name or its number from 1.
    name : str
        The name of the set, with which its columns in the table of objects begin.
    """

    width: float
    gap: float = 0.0
    classes: tuple[int, ...] = ()
    channel: Channel | None = None
    name: str = "ring"
    kind: Literal["ring"] = field(default="ring", repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_positive("The width of a ring", self.width)
        if not 0 <= self.gap < math.inf:
            raise ValueError(f"The gap before a ring must be 0 or more, not {self.gap:g}.")


@dataclass(frozen=True, kw_only=True)
class Cells(_Named):
    """One cell for each object, grown outwards from it until it meets another cell or a limit.

    Parameters
    ----------
    reach : float, optional
        The furthest that a cell extends from an object, in the unit of the image's spacing.
    classes : tuple of int, optional
        Grow only within the classes with these labels.
    channel : str or int, optional
        Grow only where this channel is stained. It is given by its name or its number from 1.
    cytoplasm_only : bool
        Leave the object itself out of its cell.
    name : str
        The name of the set, with which its columns in the table of objects begin.
    """

    reach: float | None = None
    classes: tuple[int, ...] = ()
    channel: Channel | None = None
    cytoplasm_only: bool = False
    name: str = "cell"
    kind: Literal["cells"] = field(default="cells", repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_positive("The reach of cells", self.reach)


@dataclass(frozen=True, kw_only=True)
class Spots(_Named):
    """Small bright spots, such as foci or vesicles, within each object.

    Parameters
    ----------
    diameter : float
        The width of a typical spot, in the unit of the image's spacing.
    channel : str or int
        The channel of the spots, by its name or its number from 1.
    min_contrast : float, optional
        How far a spot must rise above its surroundings, in the channel's values. Without it, a spot must stand out
        from the noise and from the diffuse stain of its own parent.
    within : str, optional
        The name of an earlier `Cells` or `Ring` to search, in place of the objects themselves.
    name : str
        The name of the set, with which its columns in the table of objects begin.
    """

    diameter: float
    channel: Channel = 1
    min_contrast: float | None = None
    within: str | None = None
    name: str = "spots"
    kind: Literal["spots"] = field(default="spots", repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_positive("The diameter of spots", self.diameter)
        _check_positive("The least contrast of spots", self.min_contrast)


@dataclass(frozen=True)
class Ratio(_Named):
    """A column that is one column divided by another. It is NaN where the denominator is not above 0.

    Parameters
    ----------
    numerator, denominator : str
        The headings of two columns, such as "mean GFP" and "ring mean GFP". A unit may be left out.
    name : str
        The heading of the new column.
    """

    numerator: str
    denominator: str
    name: str = field(default="ratio", kw_only=True)
    kind: Literal["ratio"] = field(default="ratio", repr=False, kw_only=True)


@dataclass(frozen=True)
class Positive(_Named):
    """A column that says whether each object is positive. It deletes no object.

    Parameters
    ----------
    column : str
        The heading of the column that decides. If it has a unit, the threshold is in that unit in every image.
    threshold : float
        An object is positive if its value is at least this. One without a value is neither positive nor negative.
    below : bool
        Make the objects below the threshold the positive ones.
    name : str
        The heading of the new column.
    """

    column: str
    threshold: float
    below: bool = False
    name: str = field(default="positive", kw_only=True)
    kind: Literal["positive"] = field(default="positive", repr=False, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not math.isfinite(self.threshold):
            raise ValueError(f"A threshold must be a finite number, not {self.threshold:g}.")


SetStep = Ring | Cells | Spots
Step = Ring | Cells | Spots | Ratio | Positive

# The fields of the steps that hold a length, and those that hold the heading of a column.
LENGTH_FIELDS = ("width", "gap", "reach", "diameter")
COLUMN_FIELDS = ("numerator", "denominator", "column")


def _check_positive(what: str, value: float | None) -> None:
    if value is not None and not 0 < value < math.inf:
        raise ValueError(f"{what} must be above 0, not {value:g}.")
