"""Which files make up one image. Only their names are read here."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, product
from os import PathLike
from pathlib import Path
from typing import Any

from napari_mmseg.files.formats import files_of, image_name, images_in, is_folder, natural_key
from napari_mmseg.files.names import AUTO, AXIS_PARTS, COUNTERSTAIN, STAIN, Name, parse_name
from napari_mmseg.files.paths import respelt
from napari_mmseg.files.slices import numbered
from napari_mmseg.files.stored import Refusal

_MOST_CHANNELS = 8  # More names than this that differ in a word of unknown meaning are hardly channels.
_WORDS = (STAIN, re.compile(r"[^\W_]+"), re.compile(r"[^_.]+"))
_COUNTER = re.compile(r"(?:[fstz]|fov|field|pos|site|slice|rep)? ?\d+", re.IGNORECASE)
_DERIVED = re.compile(r"masks?|labels?|seg\w*|truth|gt|objects|rois?|copy", re.IGNORECASE)
_PREVIEW = re.compile(r"(?<![a-z])(?:overlay|merged?|composite|rgb|c\d(?:[+-]\d)+)(?![a-z0-9])", re.IGNORECASE)
_THUMBNAIL = re.compile(r"_thumb(?:_\d+$|[0-9a-f-]{36}$)?", re.IGNORECASE)
# Such a letter may also stand for a cell, a condition, a well or a week.
_LETTER = re.compile(r"(?<![a-z])(?<!r\d)(?<!r\d\d)([a-z])(\d{1,3})(?![^\W_])", re.IGNORECASE)


@dataclass(frozen=True)
class FileSet:
    """The files of one image. Most images have one."""

    name: str
    files: tuple[Path, ...]  # by frame, then by slice, then by channel
    channels: tuple[str, ...] = ()
    n_frames: int = 1
    n_slices: int = 1
    previews: tuple[Path, ...] = ()  # thumbnails and overlays of the image, which are left out
    problem: str = ""  # why the files cannot be read as one image

    @classmethod
    def single(cls, path: Path) -> "FileSet":
        return cls(image_name(path), (path,))

    @property
    def description(self) -> str:
        """Say which files are joined, so that a wrong guess shows. It is empty for an image in one file."""
        if len(self.files) == 1:
            return ""
        names = [file.name for file in self.files]
        listed = ", ".join(names) if len(names) <= _MOST_CHANNELS else f"{len(names)} files, {names[0]} to {names[-1]}"
        return listed + f" (not from {', '.join(file.name for file in self.previews)})" * bool(self.previews)


@dataclass(frozen=True)
class Doubt:
    """Files whose names leave it open whether they are the channels of one image."""

    files: FileSet
    pattern: str  # that would join them, or nothing if the names differ in more than the channel

    @property
    def remedy(self) -> str:
        return f'"{self.pattern}"' if self.pattern else "with {channel}, and {ignore} for the number that differs,"

    @property
    def question(self) -> str:
        return (
            f"{' and '.join(file.name for file in self.files.files[:2])} may be channels of one image, or two images."
        )


def group_files(files: Sequence[Path], pattern: str | None) -> tuple[list[FileSet], list[Doubt]]:
    """Return the images in the order of their files. A file that does not fit the user's pattern is in none."""
    kinds: dict[tuple[Path, str], dict[Path, str]] = defaultdict(dict)
    for file in files:
        name = image_name(file)
        kinds[file.parent, file.name.removeprefix(name).lower()][file] = name
    sets, doubts = [], []
    for names in kinds.values():
        parsed = {file: found for file, name in names.items() if (found := parse_name(name, pattern))}
        if pattern not in (None, AUTO):
            sets += _joined(parsed)
            continue
        numbered_sets = _joined({file: name for file, name in parsed.items() if not _is_thumbnail(file)})
        joined = [each for each in numbered_sets if each.channels and _are_distinct(each.channels)]
        by_stain, unsure = _by_stain(_left(names, joined))
        joined = _with_previews([*joined, *_joined(by_stain)], names)
        left = _left(names, joined)
        sets += [*joined, *map(FileSet.single, left)]
        unsure = [*unsure, *_by_letter(left)] or list(_by_form(left))
        doubts += [each for each in unsure if all(file in left for file in each.files.files)]
    places = {file: place for place, file in enumerate(files)}
    return sorted(sets, key=lambda each: places[each.files[0]]), doubts


def set_of(path: Path, pattern: str, series: int | None = None) -> tuple[FileSet, list[Doubt]]:
    """Return the image that a file is part of, among the files of its folder, and the doubts about that file."""
    if not path.exists():
        return FileSet.single(path), []
    path = respelt(path)
    sets, doubts = group_files([*dict.fromkeys([*images_in(path.parent), path])], pattern)
    own = next((each for each in sets if path in each.files), None)
    if own is None and pattern != AUTO:
        raise Refusal(f"The name {path.name} does not fit the pattern {pattern}.")
    if own is None or is_joined_by_header(path, own.files, series):
        own = FileSet.single(path)
    return own, [doubt for doubt in doubts if path in doubt.files.files]


def is_joined_by_header(path: Path, files: Sequence[Path], series: int | None) -> bool:
    """Whether this file's header already makes it one image with another of these, as in an OME set."""
    return (
        len(files) > 1 and len({part.resolve() for part in files_of(path, series)} & {f.resolve() for f in files}) > 1
    )


def folder_set(folder: Path, pattern: str | None) -> FileSet | None:
    """Return a folder's files as one image, of which they are the channels and slices. None if it has no channels."""
    sets = [each for each in group_files(images_in(folder), pattern)[0] if len(each.files) > 1 or each.problem]
    if not sets or is_joined_by_header(sets[0].files[0], sets[0].files, None):
        return None
    name, firsts = image_name(folder), {each.files[0]: each for each in sets}
    if len(sets) == 1:
        return replace(sets[0], name=name)
    if problem := next((each.problem for each in sets if each.problem), ""):
        raise Refusal(problem)
    if any(each.channels != sets[0].channels or len(each.files) != len(each.channels) for each in sets):
        raise Refusal(f"The folder {folder} holds several images that are not slices of one volume.")
    files = tuple(file for first in numbered(list(firsts), folder) for file in firsts[first].files)
    return FileSet(name, files, sets[0].channels, n_slices=len(files) // len(sets[0].channels))


def named_set(source: Any, pattern: str | None, series: int | None) -> FileSet:
    """Return the image that the first argument of `read_image` stands for."""
    if isinstance(source, FileSet):
        return source
    if isinstance(source, str | PathLike):
        path = Path(source)
        if is_folder(path):
            return folder_set(path, pattern) or FileSet.single(path)
        return FileSet.single(path) if pattern is None else set_of(path, pattern, series)[0]
    files = tuple(map(Path, source))
    sets = group_files(files, pattern)[0]
    if len(sets) == 1 and len(sets[0].files) == len(files):
        channels = dict(zip(sets[0].files, sets[0].channels, strict=False))
        is_flat = len(channels) == len(files)
        return replace(sets[0], files=files, channels=tuple(map(channels.__getitem__, files))) if is_flat else sets[0]
    if not files or pattern not in (None, AUTO):
        raise Refusal(f"The {len(files)} files that were given do not make one image.")
    return FileSet(image_name(files[0]), files, tuple(map(image_name, files)))


def _joined(names: dict[Path, Name]) -> list[FileSet]:
    """Join the files whose names have the same rest. An image that lacks one of the usual channels has a problem."""
    groups: dict[tuple[str, ...], dict[Path, Name]] = defaultdict(dict)
    for file, name in names.items():
        groups[name.rest][file] = name
    sets = [_set(group) for group in groups.values()]
    counts = Counter(each.channels for each in sets if len(each.channels) > 1)
    usual = max(counts, key=lambda channels: (counts[channels], len(channels)), default=())
    for place, each in enumerate(sets):
        if each.channels and set(each.channels) < set(usual):
            lacking = ", ".join(channel for channel in usual if channel not in each.channels)
            sets[place] = replace(each, problem=f"{each.name} has no file for the channel {lacking}, as others do.")
        elif len(each.files) == 1:
            sets[place] = FileSet.single(each.files[0])
    return sets


def _set(names: dict[Path, Name]) -> FileSet:
    first = next(iter(names))
    title = names[first].image or image_name(first.absolute().parent)
    places: dict[tuple, Path] = {}
    problem = ""
    for file, name in names.items():
        frame, depth, channel = (name.parts.get(key, "") for key in AXIS_PARTS)
        # A bare number would be taken for a channel's place.
        place = int(frame or 0), int(depth or 0), f"ch{channel}" if channel.isdecimal() else channel
        if places.setdefault(place, file) != file:
            problem = f"{places[place].name} and {file.name} are named as the same part of one image."
    frames, depths, channels = (sorted(set(values)) for values in zip(*places, strict=True))
    channels.sort(key=lambda channel: (not COUNTERSTAIN.fullmatch(channel), natural_key(channel.casefold())))
    has_gap = any(len({b - a for a, b in pairwise(each)}) > 1 for each in (frames, depths))
    if has_gap or len(places) < len(frames) * len(depths) * len(channels):
        problem = f"A frame, a slice or a channel of {title} has no file."
    files = tuple(names) if problem else tuple(places[place] for place in product(frames, depths, channels))
    return FileSet(title, files, tuple(filter(None, channels)), len(frames), len(depths), problem=problem)


def _are_distinct(channels: Sequence[str]) -> bool:
    """Channels that have a number and a name differ in both. C1_dapi and C2_dapi are two wells."""
    pairs = [
        match.groups() for each in channels if (match := re.fullmatch(r"([a-z]+\d+)[ _-]?([a-z].*)", each.lower()))
    ]
    return all(len(set(column)) == len(pairs) for column in zip(*pairs, strict=True))


def _by_stain(names: dict[Path, str]) -> tuple[dict[Path, Name], list[Doubt]]:
    """Find the files whose names differ in one word alone, where at least one of those words is a stain."""
    slots: dict[tuple[str, str], dict[Path, str]] = defaultdict(dict)
    for file, name in names.items():
        for match in (match for words in _WORDS for match in words.finditer(name)):
            is_phrase = not STAIN.fullmatch(match[0]) and STAIN.search(match[0])
            if not (is_phrase or _DERIVED.fullmatch(match[0]) or _PREVIEW.fullmatch(match[0])):
                slots[name[: match.start()], name[match.end() :]][file] = match[0]
    evidence = {rest: _evidence(rest, list(words.values())) for rest, words in slots.items() if len(words) > 1}
    best: dict[Path, list[tuple[str, str]]] = defaultdict(list)
    for rest in sorted(filter(evidence.__getitem__, evidence), key=lambda rest: -evidence[rest]):
        for file in slots[rest]:
            if not best[file] or evidence[best[file][0]] == evidence[rest]:
                best[file].append(rest)
    found: dict[Path, Name] = {}
    doubts = []
    for rest in dict.fromkeys(rest for rests in best.values() for rest in rests):
        own = {file: Name(rest, {"channel": word}) for file, word in slots[rest].items()}
        if evidence[rest] > 1 and all(best[file] == [rest] for file in own):
            found |= own
        else:
            doubts.append(Doubt(_set(own), _pattern_for(*rest)))
    # A file that has lost its fellows is named like the others but for its numbers.
    forms = {_form(name.rest, name.parts["channel"]) for name in found.values()}
    for rest, words in slots.items():
        for file, word in words.items():
            if file not in found and _form(rest, word) in forms:
                found[file] = Name(rest, {"channel": word})
    return found, doubts


def _evidence(rest: tuple[str, str], words: list[str]) -> int:
    """Rate the words as channels: 0 if they are not, 1 if they may be, 2 if they are, and 3 with a counterstain."""
    known = [bool(STAIN.fullmatch(word)) for word in words]
    has_counterstain = any(map(COUNTERSTAIN.fullmatch, words))
    has_counter = any(_COUNTER.fullmatch(word) and not STAIN.fullmatch(word) for word in words)
    if all(known):
        # GFP_1 and mCherry_1 may as well be the first images of two conditions.
        return 3 if has_counterstain else 2 if rest[0] else 1
    if has_counter or len(words) > _MOST_CHANNELS or not any(known):
        return 0
    if has_counterstain:
        return 3 if re.search(r"\d", rest[0]) else 1
    return int(bool(rest[0]))


def _by_letter(names: dict[Path, str]) -> Iterator[Doubt]:
    """Find the names that differ only in c1, c2 and so on, or in w1 and w2. Beside a b1, c1 is a well."""
    slots: dict[tuple[str, str], dict[Path, re.Match[str]]] = defaultdict(dict)
    for file, name in names.items():
        for match in _LETTER.finditer(name):
            slots[name[: match.start()], name[match.end() :]][file] = match
    for rest, matches in slots.items():
        letters, numbers = {match[1].lower() for match in matches.values()}, [int(m[2]) for m in matches.values()]
        if letters in ({"c"}, {"w"}) and any(rest) and len(numbers) > 1 and min(numbers) <= 1 <= max(numbers) <= 8:
            own = {file: Name(rest, {"channel": match[0]}) for file, match in matches.items()}
            before = letters.pop() if rest[0][-1:].isdecimal() else rest[0]
            yield Doubt(_set(own), _pattern_for(before, rest[1]))


def _by_form(names: dict[Path, str]) -> Iterator[Doubt]:
    """Find a counterstain and another stain in names that also differ in a number, such as an exposure or a count."""
    forms: dict[str, dict[str, Path]] = defaultdict(dict)
    for file, name in sorted(names.items()):
        if match := COUNTERSTAIN.search(name) or STAIN.search(name):
            form = re.sub(r"\d+", "#", f"{name[: match.start()]}/{name[match.end() :]}")
            forms[form].setdefault(match[0].lower(), file)
    for stains in forms.values():
        if len(stains) > 1 and any(map(COUNTERSTAIN.fullmatch, stains)):
            yield Doubt(FileSet("", tuple(stains.values()), tuple(stains)), "")


def _with_previews(sets: list[FileSet], names: dict[Path, str]) -> list[FileSet]:
    """Give each image the thumbnails and overlays that are named after it."""
    places = {_letters(each.name): place for place, each in enumerate(sets)}
    previews = defaultdict(list)
    for file, name in _left(names, sets).items():
        parsed = parse_name(_THUMBNAIL.sub("", name), AUTO) if _is_thumbnail(file) else None
        owner = parsed.image if parsed else _PREVIEW.sub("", name) or image_name(file.absolute().parent)
        previews[places.get(_letters(owner))].append(file)
    return [replace(each, previews=tuple(previews[place])) for place, each in enumerate(sets)]


def _left(names: dict[Path, str], sets: Iterable[FileSet]) -> dict[Path, str]:
    taken = {file for each in sets for file in (*each.files, *each.previews)}
    return {file: name for file, name in names.items() if file not in taken}


def _is_thumbnail(file: Path) -> bool:
    return bool(_THUMBNAIL.search(image_name(file)))


def _letters(name: str) -> str:
    return re.sub(r"[\W_]+", "_", name.removesuffix("_ORG")).strip("_")


def _form(rest: tuple[str, ...], word: str) -> tuple[str, ...]:
    return (*(re.sub(r"[A-Z]?\d+", "#", piece) for piece in rest), word)


def _pattern_for(before: str, after: str) -> str:
    return f"{'*' + before[-1] if before else ''}{{channel}}{after[0] + '*' if after else ''}"
