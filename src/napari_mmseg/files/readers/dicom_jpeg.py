"""A pydicom plugin for the kinds of JPEG that Pillow lacks. Most CT and MR archives use the lossless one."""

from typing import Any

import imagecodecs
from pydicom import uid
from pydicom.pixels import get_decoder

_DECODERS = {
    uid.JPEGExtended12Bit: imagecodecs.jpeg8_decode,
    uid.JPEGLossless: imagecodecs.jpeg8_decode,
    uid.JPEGLosslessSV1: imagecodecs.jpeg8_decode,
    uid.JPEGLSLossless: imagecodecs.jpegls_decode,
    uid.JPEGLSNearLossless: imagecodecs.jpegls_decode,
}


def register() -> None:
    for syntax in _DECODERS:
        get_decoder(syntax).add_plugin("mmseg", (__name__, "decode_frame"))


def is_available(syntax: str) -> bool:
    return syntax in _DECODERS


def decode_frame(encoded: bytes, runner: Any) -> bytes:
    samples = _DECODERS[runner.transfer_syntax](encoded)
    if samples.shape[:2] != (runner.rows, runner.columns):
        raise ValueError("the JPEG has another shape than the header gives")
    runner.set_option("planar_configuration", 0)
    # JPEG has no negative numbers, so the sign is the top one of the bits stored.
    sign = 2 ** (runner.bits_stored - 1) * runner.pixel_representation
    values = samples.astype(int) % 2**runner.bits_stored
    return (values - 2 * (values & sign)).astype(f"<u{runner.bits_allocated // 8}").tobytes()
