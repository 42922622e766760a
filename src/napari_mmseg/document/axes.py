"""What each axis of a layer means: a guess, which the user sees and can overrule."""

from collections.abc import Sequence
from enum import Enum

_MOST_CHANNELS = 4  # a longer unnamed axis is more likely depth
_LEAST_IMAGE = 16


class Role(Enum):
    SPACE = "Space"
    CHANNEL = "Channels"
    TIME = "Time, or slice by slice"


_NAMED = {
    **dict.fromkeys(("c", "ch", "channel", "channels", "band", "bands", "wavelength"), Role.CHANNEL),
    **dict.fromkeys(("t", "time", "frame", "frames"), Role.TIME),
    **dict.fromkeys(("x", "y", "z", "depth", "plane", "slice"), Role.SPACE),
}


def guess_roles(shape: Sequence[int], names: Sequence[str], scale: Sequence[float], rgb: bool) -> tuple[Role, ...]:
    """`shape` is without the colour axis of an RGB layer. Names decide first; then sizes, in the order TZCYX."""
    roles = [_NAMED.get(name.lower(), Role.SPACE) for name in names]
    unknown = [axis for axis, name in enumerate(names) if name.lower() not in _NAMED and shape[axis] > 1]

    def n_spatial() -> int:
        return sum(role is Role.SPACE and size > 1 for role, size in zip(roles, shape, strict=True))

    if not rgb and Role.CHANNEL not in roles and n_spatial() > 2 and max(shape) >= _LEAST_IMAGE:
        longest = _LEAST_IMAGE if n_spatial() > 4 else _MOST_CHANNELS
        # An axis that was given a step size is not one of channels.
        short = [axis for axis in unknown if shape[axis] <= longest and scale[axis] == 1]
        if short:
            unknown.remove(channel := min(reversed(short), key=lambda axis: shape[axis]))
            roles[channel] = Role.CHANNEL
    if n_spatial() > 3 and Role.TIME not in roles and unknown:
        roles[unknown[0]] = Role.TIME
    return tuple(roles)


def axis_with(role: Role, roles: Sequence[Role]) -> int | None:
    if roles.count(role) > 1:
        raise ValueError(f"Only one axis can be “{role.value}”. Change the others under “Channels, axes and mask”.")
    return roles.index(role) if role in roles else None


def describe_layout(shape: Sequence[int], roles: Sequence[Role], n_channels: int) -> str:
    """As in "Volume 25 × 50 × 50, 2 channels, 10 frames"."""
    spatial = [size for size, role in zip(shape, roles, strict=True) if role is Role.SPACE and size > 1]
    frames = [f"{size} frames" for size, role in zip(shape, roles, strict=True) if role is Role.TIME and size > 1]
    extent = f"{'Volume' if len(spatial) > 2 else 'Image'} {' × '.join(map(str, spatial))}"
    return ", ".join([extent, counted(n_channels, "channel"), *frames])


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith("s") else "s")
