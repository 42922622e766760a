"""One model of the parameters, for Python, the command line and the window alike."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

Preset = Literal["default", "texture", "photo", "mm-paper", "mm-paper-superpixels", "byy"]

MAX_CLASSES = 255  # labels are one byte
MAX_TEXTURE_SCALE = 256

PRESET_VALUES: dict[str, dict[str, Any]] = {
    "texture": {"max_classes": 20},
    "mm-paper": {"max_classes": 7, "max_iterations": 300},
    "mm-paper-superpixels": {"max_classes": 15, "max_iterations": 30},  # as in the paper; later, π goes flat
    "byy": {"max_classes": 20, "max_iterations": 500, "n_superpixels": 600},
}

_COMMON = ("n_classes", "max_classes", "seed", "threads")
_MIXTURE = (*_COMMON, "epsilon", "use_local_weights", "use_global_weights", "max_iterations")
# The settings that have an effect under each preset.
PRESET_SETTINGS: dict[str, tuple[str, ...]] = {
    "default": (*_MIXTURE, "smoothness", "correct_shading"),
    "texture": (*(name for name in _MIXTURE if name != "seed"), "smoothness", "texture_scale"),
    "photo": ("n_classes", "seed"),
    "mm-paper": _MIXTURE,
    "mm-paper-superpixels": (*_MIXTURE, "n_superpixels"),
    "byy": (*_COMMON, "max_iterations", "n_superpixels"),
}


class Settings(BaseModel):
    """A preset and the values that override it. A bad value raises a one-line `ValueError`."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    preset: Preset = Field(
        default="default",
        title="Preset",
        description="default suits scientific images, texture tells patterns apart and photo outlines the regions "
        "of a photograph. The others are the published methods.",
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
    max_classes: int = Field(
        default=12,
        ge=1,
        le=MAX_CLASSES,
        title="Start from",
        description="How many classes the search starts with: more than you expect. Unused when the count is given.",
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
    correct_shading: bool = Field(
        default=True,
        title="Correct shading",
        description="Even out uneven lighting, where that explains the image better.",
    )
    use_local_weights: bool = Field(
        default=True,
        title="Local weights",
        description="Let neighbouring pixels agree on a class, up to the edges. Off, each pixel is judged alone.",
    )
    use_global_weights: bool = Field(
        default=True,
        title="Global weights",
        description="Let classes that are not needed fade out. Off, every starting class stays.",
    )
    max_iterations: int = Field(
        default=100,
        ge=1,
        le=100_000,
        title="Iteration limit",
        description="Stop after this many iterations, even if the fit is still changing.",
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
        if isinstance(values, dict):
            return PRESET_VALUES.get(str(values.get("preset")), {}) | values
        return values

    def changed(self, **values: Any) -> "Settings":
        """A checked copy with some values replaced."""
        return Settings(**(self.model_dump() | values))

    def overrides(self) -> dict[str, Any]:
        """The values that differ from the preset's own."""
        plain = Settings(preset=self.preset)
        return {name: value for name, value in self if value != getattr(plain, name)}


def _first_problem(error: ValidationError) -> str:
    problem = error.errors()[0]
    name = ".".join(map(str, problem["loc"]))
    if problem["type"] == "extra_forbidden":
        return f"There is no setting named {name}. Choose from: {', '.join(Settings.model_fields)}."
    return f"{problem['msg'].replace('Input', name, 1)}, not {problem['input']!r}."
