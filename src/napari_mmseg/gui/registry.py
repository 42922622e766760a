"""The panels of the Segment dock, in their order. A place that is not one of those named here is a tab's title."""

from pkgutil import resolve_name

from napari_mmseg.gui.widgets import Panel

TOP, BESIDE_FOLDS, ABOVE_TABS, BELOW_TABS = "top", "beside the folds", "above the tabs", "below the tabs"
FOLDS = ("Channels, axes and mask", "Settings")

PANELS: list[tuple[str, type[Panel]]] = []


def register_panel(place: str, reference: str) -> None:
    """Register the class that "module:Name" names in the package `gui.panels`."""
    PANELS.append((place, resolve_name(f"napari_mmseg.gui.panels.{reference}")))


register_panel(TOP, "recovery:RecoveryPanel")
register_panel(TOP, "image:ImagePanel")
register_panel(TOP, "run:RunPanel")
register_panel(TOP, "chores:ChoresPanel")
register_panel(BESIDE_FOLDS, "undo:UndoPanel")
register_panel("Channels, axes and mask", "inputs:InputsPanel")
register_panel("Channels, axes and mask", "pixel_size:PixelSizePanel")
register_panel("Channels, axes and mask", "file_names:FileNamesPanel")
register_panel("Settings", "settings:SettingsPanel")
register_panel(ABOVE_TABS, "maps:MapsPanel")
register_panel("Classes", "history:HistoryPanel")
register_panel("Classes", "count:CountPanel")
register_panel("Classes", "classes:ClassesPanel")
register_panel("Classes", "excluded:ExcludedPanel")
register_panel("Pick", "suggestions:SuggestionsPanel")
register_panel("Paint", "strokes.panel:StrokesPanel")
register_panel("Objects", "objects.sources:ObjectSourcesPanel")
register_panel("Objects", "objects.panel:ObjectsPanel")
register_panel("Explore", "profiles.panel:ProfilesPanel")
register_panel("Explore", "shares:SharesPanel")
register_panel("Explore", "mesh:MeshPanel")
register_panel("Explore", "sweep:SweepPanel")
register_panel("Explore", "extra_layers:ExtraLayersPanel")
register_panel("Compare", "spot_check:SpotCheckPanel")
register_panel("Compare", "compare:ComparePanel")
register_panel("Save", "save.panel:SavePanel")
register_panel(BELOW_TABS, "readout:ReadoutPanel")
