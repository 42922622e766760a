"""What a file's name says: its channel, its well, and whatever else the user's pattern names."""

import re
from dataclasses import dataclass
from functools import cache

from napari_mmseg.files.formats import image_name
from napari_mmseg.files.paths import composed
from napari_mmseg.files.stored import Refusal

AUTO, SEPARATE = "auto", "*"
AXIS_PARTS = ("t", "z", "channel")  # Files whose names differ only in these parts are one image.

_COUNTERSTAIN = r"dapi|hoechst(?:[ -]?\d{5})?|draq ?[57]|nucblue|to-?pro-?3?"
_STAIN = (
    rf"{_COUNTERSTAIN}|e?[gycb]fp|m?rfp|m?cherry|dsred|tdtomato|fitc|tritc|cy ?[2-7](?:\.5)?|te?xa?s? ?red|rhodamine"
    r"|(?:alexa(?: ?fluor)?|af|atto) ?\d{3}|(?:405|445|488|514|532|555|561|568|594|633|640|647)(?: ?nm)?"
    r"|bf|bright ?field|dic|phase(?: contrast)?|trans|(?:far ?)?red|green|blue|dna|nuclei|nuc|cyto(?:plasm)?|membrane"
    r"|(?:f-?)?actin|phalloidin|tubulin|wga|mito(?:tracker)?|(?:gamma|[gγy])?-?h2ax|53bp1|ki-?67|edu|brdu|ph3"
)
COUNTERSTAIN = re.compile(_COUNTERSTAIN, re.IGNORECASE)
STAIN = re.compile(rf"(?<![a-z])(?!(?<=\d)\d)(?:{_STAIN})(?![a-z0-9])", re.IGNORECASE)

_GUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_WELL = r"r\d\dc\d\d|(?:a[a-f]|[a-z])(?: - |-)?\d\d?"
# The first of these that a name contains gives its channel. A group `ignore` may differ among the channels of an image.
_MAKERS = [
    re.compile(expression, re.IGNORECASE)
    for expression in (
        r"(?P<well>r\d\dc\d\d)f(?P<field>\d+)p\d+(?:rc\d+)?-(?P<channel>ch\d+)",  # Operetta and Opera Phenix
        r"(?:_(?P<well>[a-z]+\d+)_)?T\d+F(?P<field>\d+)L\d+(?P<ignore>A\d+)Z\d+(?P<channel>C\d+)",  # CellVoyager
        r"(?P<well>[a-z]\d\d)f(?P<field>\d+)(?P<channel>d\d)$",  # EVOS and Cellomics
        rf"(?<![^_])(?P<well>[a-z]{{1,2}}\d\d)(?:_s(?P<field>\d+))?_(?P<channel>w\d)(?P<ignore>{_GUID})?(?=$|_[zt]\d)",
        r"_(?P<channel>w\d[a-z ][^_]*|w\d\d{3}[^_]*)(?:_s(?P<field>\d+))?(?:_t\d+)?$",  # MetaMorph
        r"(?P<well>[a-z]{1,2} - \d+)\((?:fld (?P<field>\d+) )?wv (?P<channel>.+?)(?: z \d+| time .*)*\)",  # IN Cell
        r"^(?P<well>[a-p]\d\d?)_-?\d+_(?P<ignore>\d+)_(?P<field>\d+)(?:z\d+)?_(?P<channel>[^_]+)_\d{3}$",  # Cytation
        r"--Z\d+--(?P<channel>C\d+)",  # Leica's Matrix Screener
        rf"(?<![a-z])(?P<channel>ch(?:an(?:nel)?)?[ _-]?\d+(?:[ _-](?:{_STAIN}))?)(?![a-z0-9])",  # Leica and many more
        r"(?<![a-z])(?:xy|z)\d+(?P<channel>c\d+)(?![\d+]|-\d)",  # Zeiss and Nikon, as in s1z03c2 and xy01c2
        r"(?<![a-z])(?P<channel>c\d+)(?:z\d|x\d+-|(?:m\d+)?_ORG$)",  # Zeiss and Olympus, as in c2_ORG and C002Z003
        rf"(?<![^\W_])(?P<channel>[cw]\d\d?[ _-](?:{_STAIN}))(?![a-z0-9])",  # a number with its stain
    )
]
_PLAIN_WELLS = [
    re.compile(r"(?<![A-Za-z0-9])(?:[Ww]ell ?)?([A-P](?:0[1-9]|1\d|2[0-4]))(?![A-Z0-9])"),
    re.compile(r"(?<![A-Za-z0-9])(?:[Ww]ell ?)?([A-P][1-9])(?![A-Za-z0-9])"),
]
_PLACEHOLDERS = {"channel": r"[^_]+?", "well": _WELL, "z": r"\d+", "t": r"\d+"}
_MOST_WILDCARDS = 8  # Each further one multiplies the time that a name which does not fit takes to be refused.


@dataclass(frozen=True)
class Name:
    """A file's name, cut at the parts that tell the files of one image apart."""

    rest: tuple[str, ...]  # the pieces around those parts, which all the files of the image share
    parts: dict[str, str]

    @classmethod
    def of(cls, match: re.Match[str]) -> "Name":
        parts = {key: value for key, value in match.groupdict().items() if value is not None}
        rest, end = [], 0
        for start, stop in sorted(match.span(key) for key in parts if key in (*AXIS_PARTS, "ignore")):
            rest.append(match.string[end:start])
            end = stop
        return cls((*rest, match.string[end:]), parts)

    @property
    def image(self) -> str:
        """The name of the image, which is empty if the file is named after its channel alone."""
        pieces = [re.sub(r"(?<![^\W_])(?:wv |ch|[cwzt])$", "", piece, flags=re.IGNORECASE) for piece in self.rest[:-1]]
        text = "_".join(filter(None, (piece.strip("_-. ") for piece in (*pieces, self.rest[-1]))))
        return text.replace("_)", ")").removesuffix("()")


def parse_name(name: str, pattern: str | None) -> Name | None:
    """Read a name without its ending, by the user's pattern or else as a known microscope writes it."""
    if pattern in (None, AUTO):
        match = next(filter(None, (maker.search(name) for maker in _MAKERS)), None)
    else:
        match = compiled(composed(pattern)).fullmatch(composed(name))
    return match and Name.of(match)


def name_columns(name: str, pattern: str | None) -> dict[str, str]:
    """Return what a name says of the whole image, such as its well and its field."""
    parsed = parse_name(name, pattern) or parse_name(name, AUTO)
    parts = {
        key: value for key, value in (parsed.parts if parsed else {}).items() if key not in (*AXIS_PARTS, "ignore")
    }
    # In a name such as P01_A01, either may be the well.
    found = next(filter(None, (set(each.findall(name)) for each in _PLAIN_WELLS)), set())
    well = well_name(parts.pop("well", "") or (found.pop() if len(found) == 1 else ""))
    return ({"well": well} if well else {}) | parts


def well_name(text: str) -> str | None:
    """Return one spelling, such as B03, for B3, b03, B - 3 and r02c03. Any other text gives None."""
    text = text.strip().upper()
    if match := re.fullmatch(r"R(\d\d)C(\d\d)", text):
        row = int(match[1]) - 1
        return f"{'A' * (row >= 26)}{chr(ord('A') + row % 26)}{match[2]}"
    match = re.fullmatch(r"(A[A-F]|[A-Z])[ _-]*0*([1-9]\d?)", text)
    return match and f"{match[1]}{int(match[2]):02d}"


@cache
def compiled(pattern: str) -> re.Pattern[str]:
    """Turn a pattern such as `{well}_*_{channel}` into a regular expression."""
    pieces = re.split(r"(\*+|\{[^{}]*\})", image_name(pattern) if "." in pattern else pattern)
    texts, wildcards = pieces[::2], pieces[1::2]
    keys = [wildcard[1:-1].strip() for wildcard in wildcards if wildcard.startswith("{")]
    keys = [key.lower() if key.lower() in (*_PLACEHOLDERS, "ignore") else key for key in keys]
    if any(set(text) & set("{}/\\") for text in texts) or not all(key.isidentifier() for key in keys):
        raise Refusal(
            f"The pattern {pattern} is not valid. Write a file's name with one word in braces for each part that "
            "means something, and * for any other text, as in {well}_*_{channel}."
        )
    if len(set(keys)) < len(keys) or len(wildcards) > _MOST_WILDCARDS:
        raise Refusal(f"The pattern {pattern} may name each part once, and have {_MOST_WILDCARDS} parts at most.")
    groups = (f"(?P<{key}>{_PLACEHOLDERS.get(key, '.+')})" for key in keys)
    expressions = [next(groups) if wildcard.startswith("{") else ".*" for wildcard in wildcards]
    for before, between, after in zip(expressions, texts[1:], expressions[1:], strict=False):
        if not between and all(each.endswith((".*", ".+)", "+?)")) for each in (before, after)):
            raise Refusal(f"The pattern {pattern} has two parts with no text between them to tell where one ends.")
    joined = "".join(re.escape(text) + each for text, each in zip(texts, [*expressions, ""], strict=True))
    return re.compile(joined, re.IGNORECASE | re.DOTALL)
