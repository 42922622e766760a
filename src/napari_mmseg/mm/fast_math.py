"""exp and ln in float32, as polynomials that vectorise where a call into the C library would not."""

import numpy as np
from numpy import float32, int32

from napari_mmseg.compiled import kernel

_LN2 = float32(np.log(2))
_LOG2E = float32(1 / np.log(2))
_MANTISSA_BITS = 23
_ROOT_HALF_BITS = int32(0x3F3504F3)
# Lower still, products with small weights would be denormal, which is slow on many processors.
_LOWEST_EXPONENT = float32(-40)


@kernel
def exp_below_zero(x: float32) -> float32:
    """exp(x) with x clipped to [−40, 0]; relative error under 1e-5."""
    x = min(max(x, _LOWEST_EXPONENT), float32(0))
    whole = int32(x * _LOG2E - float32(0.5))
    r = x - float32(whole) * _LN2
    series = float32(1 / 24) + r * float32(1 / 120)
    series = float32(1) + r * (float32(1) + r * (float32(1 / 2) + r * (float32(1 / 6) + r * series)))
    return series * int32((whole + 127) << _MANTISSA_BITS).view(float32)


@kernel
def log_positive(x: float32) -> float32:
    """ln(x) for a normal positive x, by the series of artanh on a mantissa in [√½, √2)."""
    bits = float32(x).view(int32)
    exponent = int32(int32(bits - _ROOT_HALF_BITS) >> _MANTISSA_BITS)
    mantissa = int32(bits - (exponent << _MANTISSA_BITS)).view(float32)
    s = (mantissa - float32(1)) / (mantissa + float32(1))
    q = s * s
    return float32(exponent) * _LN2 + s * (
        float32(2) + q * (float32(2 / 3) + q * (float32(2 / 5) + q * float32(2 / 7)))
    )
