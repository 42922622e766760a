"""One model of the parameters, for Python, the command line and the window alike."""

from copy import copy
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, ValidationInfo, field_validator, model_validator
from pydantic.fields import FieldInfo
from pydantic_core import PydanticCustomError

from napari_mmseg.core.presets import PRESETS

MAX_CLASSES = 255  # labels are one byte
MAX_TEXTURE_SCALE = 256
# Each feature bank's name leads to its description. `features/registry.py` fills this in, as `core` may not import it.
BANK_DESCRIPTIONS: dict[str, str] = {}


class Settings(BaseModel):
    """A preset and the values that override it.

    `segment` takes these fields as keyword arguments, and `State.settings` holds those of a result.
    `Settings.model_fields[name]` has each field's description, default and limits, which `mmseg segment --help` prints
    too.

    Parameters
    ----------
    **values
        The fields to set, such as `preset`, `n_classes` and `smoothness`. The preset decides the rest.

    Raises
    ------
    ValueError
        If a name is unknown or a value is out of range. The message is one line.

    Examples
    --------
    >>> Settings(preset="texture").max_classes
    20
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    preset: str = Field(
        default="default",
        title="Preset",
        description="default suits scientific images, texture tells patterns apart and photo outlines the regions "
        "of a photograph. mm-paper, mm-paper-superpixels and byy are the published methods. The rest are the "
        "suggestions, each named after what it finds.",
    )
    smoothness: float = Field(
        default=1.0,
        ge=0,
        le=10,
        title="Smoothness",
        description="1 follows the noise measured in the image. Raise it if the result is speckled, "
        "lower it if fine detail is lost.",
    )
    n_classes: int | None = Field(
        default=None,
        ge=1,
        le=MAX_CLASSES,
        title="Classes",
        description="How many kinds of material or tissue there are. Leave it unset to have the count found.",
    )
    features: str = Field(
        default="auto",
        title="Features",
        description="What strokes learn from. auto starts with values, and takes filters once a stroke corrects the "
        "result.",
    )
    max_classes: int = Field(
        default=12,
        ge=1,
        le=MAX_CLASSES,
        title="Start from",
        description="How many classes the fit starts with: more than you expect.",
    )
    epsilon: float = Field(
        default=5.0,
        gt=0,
        le=1e6,
        title="Keep classes (ε)",
        description="Higher keeps more classes, lower keeps only the main ones.",
    )
    texture_scale: float | None = Field(
        default=None,
        ge=2,
        le=MAX_TEXTURE_SCALE,
        title="Texture scale",
        description="The radius, in pixels, of the patch that shows what a texture looks like. Raise it for coarse "
        "patterns, lower it for small regions. Leave it unset to have it found.",
    )
    n_superpixels: int = Field(
        default=200,
        ge=1,
        le=20_000,
        title="Superpixels",
        description="About how many small patches of one colour each frame is cut into. A patch takes one class, "
        "so more of them keep finer detail.",
    )
    exclude_artefacts: bool = Field(
        default=True,
        title="Leave out artefacts",
        description="Leave padding, scale bars, specks and fibres out of the fit and the tables. They get the label 0.",
    )
    correct_shading: bool = Field(
        default=True,
        title="Correct shading",
        description="Even out uneven lighting, bleaching and flicker, where the image shows them.",
    )
    use_local_weights: bool = Field(
        default=True,
        title="Local weights",
        description="Let neighbouring pixels agree on a class, up to the edges. Off, each pixel is judged alone.",
    )
    use_line_process: bool = Field(
        default=True,
        title="Stop at edges",
        description="Let the edge weights ⟨u⟩ hold smoothing back at edges. Off, all neighbours count alike.",
    )
    use_global_weights: bool = Field(
        default=True,
        title="Global weights",
        description="Let classes that are not needed fade out. Off, every starting class stays.",
    )
    max_iterations: int = Field(
        default=5000,
        ge=1,
        le=100_000,
        title="Iteration limit",
        description="The most iterations that a run takes. A low limit hurries the fit, or cuts it short.",
    )
    seed: int = Field(
        default=0,
        ge=0,
        lt=2**31,
        title="Seed",
        description="The same image, settings and seed always give the same labels.",
    )
    threads: int | None = Field(
        default=None,
        ge=1,
        le=1024,
        title="Threads",
        description="How many processor cores to use; all of them if unset. It does not change the result.",
    )

    def __init__(self, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            raise ValueError(_first_problem(error)) from None

    @model_validator(mode="before")
    @classmethod
    def _start_from_preset(cls, values: Any) -> Any:
        if isinstance(values, dict) and (preset := PRESETS.get(str(values.get("preset")))):
            return preset.defaults | values
        return values

    @field_validator("preset", "features", mode="before")
    @classmethod
    def _require_registered(cls, name: Any, info: ValidationInfo) -> str:
        *others, last = choices = _choices(str(info.field_name))
        if name not in choices:
            message = f"Input should be {', '.join(map(repr, others))} or {last!r}"
            raise PydanticCustomError("unknown_name", "{message}", {"message": message})
        return name

    @property
    def effective_smoothness(self) -> float:
        """The smoothness, or 0 if the local weights are switched off."""
        return self.smoothness * self.use_local_weights

    def is_on(self, name: str) -> bool:
        """Tell whether a switch is on and has an effect in this preset."""
        return name in PRESETS[self.preset].settings and bool(dict(self)[name])

    def changed(self, **values: Any) -> "Settings":
        """Return a checked copy in which these fields are replaced."""
        return Settings(**(self.model_dump() | values))

    def overrides(self) -> dict[str, Any]:
        """Return the fields whose values differ from the preset's own."""
        plain = dict(Settings(preset=self.preset))
        return {name: value for name, value in self if value != plain[name]}


def setting_field(name: str) -> FieldInfo:
    """Return a setting's field, from which the command line and the window build its control.

    Presets and feature banks are registered after `Settings` is defined, so their choices are filled in here.
    """
    field = copy(Settings.model_fields[name])
    if name in ("preset", "features"):
        field.annotation = Literal[*_choices(name)]  # type: ignore[assignment]
    if name == "features":
        sentences = [f"{bank} {description}." for bank, description in BANK_DESCRIPTIONS.items()]
        field.description = " ".join([str(field.description), *sentences])
    return field


def _choices(name: str) -> tuple[str, ...]:
    return tuple(PRESETS) if name == "preset" else ("auto", *BANK_DESCRIPTIONS)


def _first_problem(error: ValidationError) -> str:
    problem = error.errors()[0]
    name = ".".join(map(str, problem["loc"]))
    if problem["type"] == "extra_forbidden":
        return f"There is no setting named {name}. Choose from: {', '.join(Settings.model_fields)}."
    return f"{problem['msg'].replace('Input', name, 1)}, not {problem['input']!r}."
