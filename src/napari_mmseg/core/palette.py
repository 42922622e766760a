"""The colours that classes and channels start with."""

import colorsys

# Any two of these colours may end up side by side, since any of the starting classes can survive.
_DISTINCT = (
    "#2f6fe0", "#ff8c1a", "#2eb84b", "#e8283c", "#a05cf0", "#ffe233",
    "#22d3e0", "#ff6ec7", "#9c6230", "#b4f05a", "#0f8578", "#c9c2ff",
)  # fmt: skip
_GOLDEN_TURN = 0.381966
# The channels of an image start with these, by napari's names. An image with more channels is shown in grey.
CHANNEL_COLOURS = {
    "magenta": "#ff00ff", "green": "#00ff00", "cyan": "#00ffff",
    "yellow": "#ffff00", "red": "#ff0000", "blue": "#0000ff",
}  # fmt: skip


def class_colour(class_id: int) -> str:
    """Return the colour of a class id as #rrggbb."""
    if class_id < len(_DISTINCT):
        return _DISTINCT[class_id]
    rgb = colorsys.hsv_to_rgb(class_id * _GOLDEN_TURN % 1, (0.45, 0.9, 0.65)[class_id % 3], (0.95, 0.65)[class_id % 2])
    return "#" + "".join(f"{round(255 * part):02x}" for part in rgb)
