"""Text files as editors and instruments save them."""

import codecs


def decoded(content: bytes) -> str:
    """Follow a byte order mark. Without one, what is not UTF-8 is taken for Windows' Western code page."""
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return content.decode("utf-16", "replace")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        return content.removeprefix(codecs.BOM_UTF8).decode("cp1252", "replace")
