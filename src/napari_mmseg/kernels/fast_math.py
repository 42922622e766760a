"""Mathematical functions on vectors. exp and log are polynomials, since the C library takes one value at a time."""

import math

from napari_mmseg.kernels.compiled import inner_kernel
from napari_mmseg.kernels.lanes import Lanes, binary_exponent, if_above, times_power_of_two, truncate

_LN2 = math.log(2)


@inner_kernel
def maximum(a: Lanes, b: Lanes) -> Lanes:
    return if_above(a, b, a, b)


@inner_kernel
def minimum(a: Lanes, b: Lanes) -> Lanes:
    return if_above(b, a, a, b)


@inner_kernel
def exp(x: Lanes) -> Lanes:
    """Return eˣ with a relative error under 1e-5. x is clipped to [−40, 0], so that no later product is subnormal."""
    x = minimum(maximum(x, -40), 0)
    whole = truncate(x * (1 / _LN2) - 0.5)
    r = x - whole * _LN2
    return times_power_of_two(1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120))))), whole)


@inner_kernel
def log(x: Lanes) -> Lanes:
    """Return ln x by the series of artanh. x must be positive and not subnormal."""
    whole = binary_exponent(x)
    mantissa = times_power_of_two(x, 0 - whole)
    s = (mantissa - 1) / (mantissa + 1)
    q = s * s
    return whole * _LN2 + s * (2 + q * (2 / 3 + q * (2 / 5 + q * (2 / 7))))
