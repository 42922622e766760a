"""What a batch may take from each result besides its labels and objects: maps, a mesh, and further shares."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from napari_mmseg.analysis.painting import unpainted
from napari_mmseg.batch.recipe import Measured
from napari_mmseg.batch.selection import Objects
from napari_mmseg.core.image import Layout
from napari_mmseg.core.mesh import Mesh
from napari_mmseg.core.state import State, Steps
from napari_mmseg.files.mesh_write import write_mesh
from napari_mmseg.files.read import ImageFile
from napari_mmseg.volumes.connectivity import connectivity_steps
from napari_mmseg.volumes.export import map_steps, overlay_steps
from napari_mmseg.volumes.lighting import lighting_of
from napari_mmseg.volumes.maps import MapKind
from napari_mmseg.volumes.mesh import check_mesh, class_mesh_steps, object_mesh_steps
from napari_mmseg.volumes.partial_volumes import unmixing_steps
from napari_mmseg.volumes.slices import slice_steps

MeshFormat = Literal["stl", "ply"]
SliceAxis = Literal["x", "y", "z"]

_MAPS: tuple[MapKind, ...] = ("posterior", "fractions", "unshaded")


@dataclass(frozen=True, kw_only=True)
class Extras:
    """The fields are options of `mmseg segment`. A `Job` has them all."""

    posterior: bool = False
    overlay: bool = False
    fractions: bool = False
    unshaded: bool = False
    partial_volumes: bool = False
    connectivity: bool = False
    slice_shares: SliceAxis | None = None
    mesh: int | str | tuple[int, ...] | None = None  # a class, as for `Objects`
    mesh_object: int | None = None
    mesh_step: int | None = None
    mesh_frame: int | None = None
    mesh_format: MeshFormat | None = None  # STL if it is not given

    @property
    def has_mesh(self) -> bool:
        return self.mesh is not None or self.mesh_object is not None

    @property
    def reads_labels(self) -> bool:
        """Whether any extra goes through the labels, so that a result in tiles should keep them."""
        tables = self.partial_volumes or self.connectivity or self.slice_shares is not None
        return tables or self.overlay or self.fractions or self.has_mesh

    @property
    def extra_terms(self) -> dict[str, Any]:
        """The options that decide what is in a file. A map is left out, since its file's name says all about it."""
        names = ("partial_volumes", "connectivity", "slice_shares", "mesh", "mesh_object", "mesh_step", "mesh_frame")
        return {name: value for name in names if (value := getattr(self, name))}

    def check_extras(self, has_objects: bool) -> None:
        if self.mesh is not None and self.mesh_object is not None:
            raise ValueError("A result has one mesh, so give either --mesh or --mesh-object.")
        if self.mesh_object is not None and not has_objects:
            raise ValueError("--mesh-object takes one of the objects. Add --objects CLASS.")
        for name in ("mesh_step", "mesh_frame", "mesh_format"):
            if getattr(self, name) is not None and not self.has_mesh:
                raise ValueError(f"--{name.replace('_', '-')} applies to a mesh. Add --mesh CLASS.")
        for name, least in (("mesh_step", 1), ("mesh_object", 1), ("mesh_frame", 0)):
            if (value := getattr(self, name)) is not None and value < least:
                raise ValueError(f"--{name.replace('_', '-')} must be {least} or more, not {value}.")

    def check_extras_for(self, layout: Layout) -> None:
        """Refuse before the fit what would be refused after it."""
        if self.has_mesh:
            check_mesh(layout, self.mesh_step, self.mesh_frame or 0)
        if self.has_mesh and layout.time_axis is not None and self.mesh_frame is None:
            raise ValueError("This is a time-lapse. Choose the frame of the mesh with --mesh-frame.")

    def extra_paths(self, folder: Path, name: str, map_ending: str) -> dict[str, Path]:
        """Return the files that the extras go to, by their kind."""
        endings: dict[str, str] = {kind: map_ending for kind in _MAPS if getattr(self, kind)}
        endings |= {"overlay": ".tif"} if self.overlay else {}
        endings |= {"slices": ".csv"} if self.slice_shares else {}
        endings |= {"mesh": f".{self.mesh_format or 'stl'}"} if self.has_mesh else {}
        return {kind: folder / f"{name}.{kind}{ending}" for kind, ending in endings.items()}

    def extra_steps(self, paths: dict[str, Path], measured: Measured, image: ImageFile) -> Steps[Measured]:
        """Write the maps and the mesh, and return what was measured with the further tables, columns and remarks."""
        state = measured.result.with_axis_names(image.calibration.axes)
        tables, remarks, unmixing = dict(measured.tables), [], None
        # The class rows of a time-lapse are sums over its frames, which these columns cannot be.
        rows = "frames" if "frames" in tables else "classes"
        if self.has_mesh:
            mesh = yield from self._mesh_steps(state, measured.objects)
            write_mesh(paths["mesh"], mesh, image.calibration)
            remarks.append(f"a mesh of {mesh.describe()}")
        if self.slice_shares:
            tables["slices"] = yield from slice_steps(state, self.slice_shares, image.unit)
        if self.connectivity:
            tables[rows] = _with_columns(tables[rows], (yield from connectivity_steps(state)))
        if self.partial_volumes:
            unmixing = yield from unmixing_steps(state)
            tables[rows] = _with_columns(tables[rows], unmixing.table(image.unit))
        for kind in _MAPS:
            if getattr(self, kind):
                # Labels that were corrected by hand have no posterior of their own.
                of = unpainted(state) if kind == "posterior" else state
                yield from map_steps(paths[kind], of, image.calibration, kind, unmixing)
        if self.unshaded and not lighting_of(state):
            remarks.append("no shading to remove")
        if self.overlay:
            yield from overlay_steps(paths["overlay"], state, image.calibration)
        return replace(measured, tables=tables, remarks=tuple(remarks))

    def _mesh_steps(self, state: State, objects: Any) -> Steps[Mesh]:
        step, frame = self.mesh_step, self.mesh_frame or 0
        if self.mesh is None:
            return object_mesh_steps(state, objects, self.mesh_object or 0, step, frame)
        if not (labels := Objects(self.mesh).labels_in(state)):
            raise ValueError(f"The image has no {self.mesh} class to make a mesh of.")
        return class_mesh_steps(state, labels, step, frame)


def _with_columns(table: dict[str, list], more: dict[str, list]) -> dict[str, list]:
    return table | {heading: column for heading, column in more.items() if heading not in table}
