"""All that was done in the Segment dock as a recipe, and a recipe done in it."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from napari_mmseg.analysis.script import Script, call, import_of
from napari_mmseg.batch.corrections import Correction, pixel_digest
from napari_mmseg.batch.recipe import Recipe
from napari_mmseg.batch.recipe_file import load_recipe
from napari_mmseg.gui import commands
from napari_mmseg.gui.panels.inputs import InputsPanel
from napari_mmseg.gui.panels.object_tools import paint_over
from napari_mmseg.gui.panels.objects import ObjectsPanel
from napari_mmseg.gui.panels.profiles import ProfilesPanel
from napari_mmseg.gui.panels.settings import SettingsPanel
from napari_mmseg.gui.reader import ORIGIN, Origin, read_layers
from napari_mmseg.gui.recipes import named_model, recipe_of, set_up
from napari_mmseg.gui.result import Result
from napari_mmseg.gui.source import LayerSource


class Study:
    def __init__(
        self, inputs: InputsPanel, settings: SettingsPanel, objects: ObjectsPanel, profiles: ProfilesPanel
    ) -> None:
        self.inputs, self.settings, self.objects, self.profiles = inputs, settings, objects, profiles
        self.session = inputs.session
        self._task = self.session.new_task()
        self._awaited: tuple[LayerSource, Callable[[Result], None]] | None = None
        self.session.changed.connect(inputs.guarded(self._go_on))

    def recipe(self) -> Recipe:
        """With the classes of the result, and what was corrected by hand."""
        if (result := self.session.settled) is None:
            raise ValueError("There is no current result. Segment one image in the Segment dock first.")
        model = named_model(result.source, result.state.model)
        model.feature_set()  # refuses a result that has no classes to carry over
        measures = {"objects": self.objects.wanted, "thickness": self.profiles.wants_thickness}
        return recipe_of(result.source, model=model, corrections=self._corrections(result), **measures)

    def recipe_to_fit(self) -> Recipe:
        """With the settings and the inputs as they are now. Its objects are the bright or the dark ones."""
        objects, result = self.objects.wanted, self.session.settled
        if objects is not None and result is not None:
            own = objects.labels_in(result.state)[0]
            is_dark = own in replace(objects, label="dark").labels_in(result.state)
            objects = replace(objects, label="dark" if is_dark else "bright")
        fields = {"settings": self.settings.settings(), "objects": objects, "thickness": self.profiles.wants_thickness}
        return Recipe(**fields) if self.inputs.picker.layer is None else recipe_of(self.inputs.source(), **fields)  # type: ignore[arg-type]

    def run_file(self, path: str) -> None:
        line = f"model = {call('load_recipe', path)}.model"
        self.run(load_recipe(path), Script().then(line, import_of(load_recipe)))

    def run(self, recipe: Recipe, origin: Script | None, then: Callable[[Result], None] = lambda result: None) -> None:
        """On the chosen image. `origin` sets `model`. Without it the model is the result's, whose strokes go on."""
        session, cluster = self.session, self.settings.cluster.text().strip()

        def start(source: LayerSource) -> None:
            if recipe.fitted is None:
                self.settings.choose(recipe.settings)
                commands.run(session, source, recipe.settings, cluster=cluster)
            elif origin is None and session.settled is not None:
                commands.carry(session, session.settled, source, cluster)
            else:
                commands.apply_model(session, source, recipe.fitted, origin or Script(), cluster)
            self.when_done(source, finish)

        def finish(result: Result) -> None:
            then(result)
            self._measure(recipe, result)

        session.say("Starting…")
        set_up(self.inputs, recipe, self._task, start)

    def open_image(self, path: Path, recipe: Recipe) -> None:
        """Show it alone, and choose it."""
        viewer, options = self.session.viewer, {"axes": recipe.axes, "series": recipe.series}

        def is_own(layer: object) -> bool:
            origin = getattr(layer, "metadata", {}).get(ORIGIN)
            return isinstance(origin, Origin) and Path(origin.path).resolve() == path.resolve()

        if not any(map(is_own, viewer.layers)):
            for data, style, kind in read_layers(str(path), **options):  # type: ignore[arg-type]
                getattr(viewer, f"add_{kind}")(data, **style)
        for layer in viewer.layers:
            if ORIGIN in layer.metadata:
                layer.visible = is_own(layer)
        self.inputs.picker.choose(next(filter(is_own, viewer.layers), None))
        viewer.reset_view()

    def when_done(self, source: LayerSource, action: Callable[[Result], None]) -> None:
        """Once the fit under way has given its result."""
        self._awaited = source, action

    def _go_on(self) -> None:
        if self._awaited is not None and self.session.fit is None:
            (source, action), self._awaited = self._awaited, None
            if (result := self.session.result) is not None and result.source is source:
                action(result)

    def _measure(self, recipe: Recipe, result: Result) -> None:
        self.profiles.wants_thickness = recipe.thickness
        if result.tiles is not None:
            return
        mark, outputs = pixel_digest(result.state.image), self.session.outputs
        own = next((each for each in recipe.corrections if each.image == mark), Correction(mark))
        outputs.show("labels", True)
        if own.labels is not None and (layer := outputs.layer("labels")) is not None:
            paint_over(layer, result.source.placement.spread(own.of(result.state).labels))
        if recipe.objects is not None:
            self.objects.find_with(recipe.objects, own.objects)

    def _corrections(self, result: Result) -> tuple[Correction, ...]:
        """The model alone would not keep every painted pixel in its class."""
        if result.tiles is not None:
            return ()
        labels: dict[str, np.ndarray] = {}
        strokes = self.session.strokes.current
        for _, source, state in result.teachers:
            if (sheet := strokes.sheet_on(source)) is not None and (painted := sheet.read().drawn(source.shape)).any():
                labels[pixel_digest(state.image)] = painted * (painted <= result.state.n_classes)
        sheet, shown = strokes.sheet_on(result.source), self.session.as_painted()
        if shown is not result or (sheet is not None and len(sheet.read().pixels)):
            labels[pixel_digest(result.state.image)] = shown.state.labels
        objects = self.objects.edits()
        return tuple(Correction(mark, labels.get(mark), objects.get(mark)) for mark in sorted({*labels, *objects}))
