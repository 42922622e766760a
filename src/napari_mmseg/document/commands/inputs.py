"""Commands that set up the next run on the chosen image."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, TypeVar

from napari_mmseg.core.settings import Settings
from napari_mmseg.document.axes import Role
from napari_mmseg.document.document import Document
from napari_mmseg.document.source import Channel
from napari_mmseg.document.work import Option, Work

T = TypeVar("T")


def set_role(document: Document, axis: int, role: Role) -> None:
    document.do("changing an axis", with_role(document.work, axis, role), by_hand=False)


def set_channels(document: Document, channels: Iterable[Channel]) -> None:
    document.do("changing the channels", with_channels(document.work, channels), by_hand=False)


def set_mask(document: Document, layer_id: str | None) -> None:
    document.do("changing the mask", with_choices(document.work, mask=layer_id))


def set_preset(document: Document, preset: str) -> None:
    _change_settings(document, "preset", document.work.changed(document.work.chosen, preset=preset))


def set_setting(document: Document, name: str, value: Any) -> None:
    work = document.work
    value = getattr(Settings(**{name: value}), name)  # This also refuses a value that is out of range.
    work = work.changed(work.chosen, overrides={**work.of(work.chosen).overrides, name: value})
    _change_settings(document, f"setting “{Settings.model_fields[name].title}”", work)


def reset_settings(document: Document) -> None:
    document.do("resetting the settings", document.work.changed(document.work.chosen, overrides={}), by_hand=False)


def set_option(document: Document, option: Option[T], value: T) -> None:
    document.do(f"changing {option.title}", with_option(document.work, option, value))


def with_option(work: Work, option: Option[T], value: T) -> Work:
    return replace(work, options={**work.options, option.name: value})


def with_settings(work: Work, image: str, settings: Settings) -> Work:
    return work.changed(image, preset=settings.preset, overrides=settings.overrides())


def with_choices(work: Work, **fields: Any) -> Work:
    return work.changed(work.chosen, choices=replace(work.of(work.chosen).choices, **fields))


def with_role(work: Work, axis: int, role: Role) -> Work:
    """The channels are chosen anew if the axis becomes their axis, or stops being that."""
    roles = list(work.inputs.roles)
    channels = None if Role.CHANNEL in (role, roles[axis]) else work.inputs.choices.channels
    roles[axis] = role
    return with_choices(work, roles=tuple(roles), channels=channels)


def with_channels(work: Work, channels: Iterable[Channel]) -> Work:
    return with_choices(work, channels=tuple(channel.key for channel in channels))


def _change_settings(document: Document, what: str, work: Work) -> None:
    """One change after another to the same setting makes a single undo step."""
    title = f"changing the {what}"
    is_repeated = document.last_title == title and document.past[-1].work.chosen == work.chosen
    document.do(title, work, by_hand=False, amends=is_repeated)
