"""The buttons that open models, recipes and projects. They are in two places, since they are of use before a run."""

from functools import partial

from qtpy.QtWidgets import QFileDialog, QPushButton

from napari_mmseg.analysis.script import Script, call, import_of
from napari_mmseg.api import load_model
from napari_mmseg.batch.recipe import Recipe
from napari_mmseg.batch.recipe_file import load_recipe
from napari_mmseg.document.commands import fits, recipes
from napari_mmseg.gui.saving import folder_of
from napari_mmseg.gui.session import Session
from napari_mmseg.gui.widgets import Panel

_PROJECT_TIP = "The layers, results, strokes, masks and edits, to go on with another day. Keep it with its images."


def file_buttons(panel: Panel) -> list[QPushButton]:
    project, model, recipe = panel.session.project, partial(_apply_model, panel), partial(_run_recipe, panel)
    return [
        panel.button("Apply a saved model…", "Label the chosen image with the classes in a model file.", model),
        panel.button("Run a recipe…", "Do to the chosen image all that a saved recipe holds.", recipe),
        panel.button("Open project…", "Bring back the window as it was saved.", project.ask_to_open),
        panel.button("Save project…", _PROJECT_TIP, project.ask_to_save),
    ]


def model_origin(path: str) -> Script:
    return Script().then(f"model = {call('load_model', path)}", "from napari_mmseg import load_model")


def recipe_origin(path: str) -> Script:
    return Script().then(f"model = {call('load_recipe', path)}.model", import_of(load_recipe))


def start_recipe(session: Session, recipe: Recipe, origin: Script | None) -> None:
    """Run a recipe on the chosen image. `origin` is as for `recipes.run_recipe`."""
    recipes.set_up(session.document, recipe)
    if recipe.spacing is not None:
        session.viewer.reset_view()
    session.start(recipes.run_recipe(session.document.work, recipe, origin))


def _ask(panel: Panel, title: str, kind: str) -> str:
    panel.work.inputs.source()  # refuses, before the dialog, when there is no image
    return QFileDialog.getOpenFileName(panel, title, str(folder_of(panel.work)), f"{kind} (*.json)")[0]


def _apply_model(panel: Panel) -> None:
    if path := _ask(panel, "Apply a model", "Model"):
        panel.session.start(fits.apply_to_chosen(panel.work, load_model(path), model_origin(path)))


def _run_recipe(panel: Panel) -> None:
    if path := _ask(panel, "Run a recipe", "Recipe"):
        start_recipe(panel.session, load_recipe(path), recipe_origin(path))
