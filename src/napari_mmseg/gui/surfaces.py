"""Meshes as Surface layers, and the 3-D view that shows them."""

from weakref import WeakSet

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image, Labels, Layer, Surface
from napari.utils.colormaps import Colormap

from napari_mmseg.core.mesh import Mesh
from napari_mmseg.document.source import LayerSource
from napari_mmseg.gui.napari_layers import arguments_of

_ANGLES = (-20, 30, 110)  # of the camera, so that three sides of a volume show


def surface_layer(mesh: Mesh, source: LayerSource, pixel: list[int], name: str, colour: str) -> Surface:
    """Return a layer that lies on the source's image. `pixel` is an index into the layer, for the axes it lacks."""
    channel_axis = source.placement.channel_axis
    vertices = np.tile(np.array(pixel, np.float32), (len(mesh.vertices), 1))
    axes = [axis + (channel_axis is not None and axis >= channel_axis) for axis in mesh.axes]
    # Beyond the centres of the outermost voxels, the layer would shift the slider's steps off the image's slices.
    vertices[:, axes] = np.clip(mesh.vertices / mesh.spacing, 0, np.take(source.shape, mesh.axes) - 1)
    # As for the labels, a first axis of channels is left out, so that the surface shows on every channel.
    return Surface(
        (vertices[:, int(channel_axis == 0) :], mesh.faces),
        name=f"{source.name} {name} surface",
        colormap=Colormap([colour, colour], name=f"mmseg {colour}"),
        shading="smooth",
        blending="opaque",
        **arguments_of(source.placement.spread_transform()),
    )


class SurfaceView:
    """Turns the viewer to 3-D with the volumes hidden, and shows them again when the user turns it back.

    In 3-D, napari would load the whole of every volume that is visible, and they would hide the surface besides.
    """

    def __init__(self, viewer: ViewerModel) -> None:
        self._viewer = viewer
        self._hidden: WeakSet[Layer] = WeakSet()
        self._added: WeakSet[Layer] = WeakSet()
        viewer.dims.events.ndisplay.connect(self._on_turned, position="last")

    def show(self, surface: Surface) -> None:
        """Add the layer, in place of an earlier one that still has its name."""
        viewer, dims = self._viewer, self._viewer.dims
        for layer in list(viewer.layers):
            if layer in self._added and layer.name == surface.name:
                viewer.layers.remove(layer)
            elif isinstance(layer, Image | Labels) and layer.visible:
                layer.visible = False
                self._hidden.add(layer)
        is_turning = dims.ndisplay == 2
        spanned = np.flatnonzero(np.ptp(surface.vertices, axis=0)) + dims.ndim - surface.ndim
        dims.order = sorted(dims.order, key=lambda axis: axis in spanned)
        dims.ndisplay = 3
        self._added.add(surface)
        viewer.layers.append(surface)
        if is_turning:
            viewer.scene.camera.angles = _ANGLES
            viewer.reset_view(reset_camera_angle=False)

    def turn_back(self) -> None:
        if self._hidden:
            self._viewer.dims.ndisplay = 2

    def _on_turned(self) -> None:
        if self._viewer.dims.ndisplay == 2:
            for layer in self._hidden:
                layer.visible = True
            self._hidden.clear()
