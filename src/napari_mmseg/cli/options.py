"""An option for each field of `Settings`."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin

import typer

from napari_mmseg.core.presets import PRESETS
from napari_mmseg.core.settings import Settings, setting_field

Command = TypeVar("Command", bound=Callable[..., Any])


def with_settings(command: Command) -> Command:
    """Replace a command's `**settings` with the options. Those not given arrive as None."""
    signature = inspect.signature(command)
    own = [parameter for parameter in signature.parameters.values() if parameter.kind != parameter.VAR_KEYWORD]
    added = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=_annotation(name))
        for name in Settings.model_fields
    ]
    command.__signature__ = signature.replace(parameters=[*own, *added])  # type: ignore[attr-defined]
    command.__annotations__ |= {parameter.name: parameter.annotation for parameter in added}
    return command


def settings_of(options: dict[str, Any]) -> Settings:
    given = {name: value for name, value in options.items() if value is not None}
    settings = Settings(**given)
    for name in given.keys() - {"preset", *PRESETS[settings.preset].settings}:
        raise ValueError(f"--{name.replace('_', '-')} has no effect under the preset {settings.preset}.")
    if settings.features != "auto":
        raise ValueError(
            "--features is for strokes. Paint in the window or in Python, save the model, and give --model."
        )
    return settings


def _annotation(name: str) -> Any:
    field = setting_field(name)
    kind: Any = field.annotation
    default = {True: "on", False: "off"}[field.default] if isinstance(field.default, bool) else field.default
    choices = get_args(kind) if get_origin(kind) is Literal else ()
    text = f"One of {', '.join(choices)}. {field.description}" if choices else field.description
    varies = any(name in preset.defaults for preset in PRESETS.values())
    if default is not None:
        text = f"{text} [default: {default}{', or as the preset sets it' * varies}]"
    option = typer.Option(help=text, show_default=False, metavar="NAME" if choices else None)
    return Annotated[kind | None, option]
