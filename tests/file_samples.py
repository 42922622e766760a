"""Small images and files that the tests of reading, writing and batches share."""

import numpy as np
import tifffile
import zarr


def stripes(shape=(48, 64), levels=(40, 120, 200), noise=4, seed=0):
    """A uint8 image of bands along its last axis, and their labels."""
    truth = np.broadcast_to(np.arange(shape[-1]) * len(levels) // shape[-1], shape)
    image = np.take(levels, truth) + np.random.default_rng(seed).normal(0, noise, shape)
    return image.round().clip(1, 255).astype(np.uint8), (truth + 1).astype(np.uint8)


def unevenly_lit(shape, slope=60, seed=0):
    """Squares of three greys under a ramp that is wider than the gaps between them, and their labels."""
    random = np.random.default_rng(seed)
    truth = np.kron(random.integers(0, 3, np.floor_divide(shape, 25)), np.ones((25, 25), int))
    image = 100 + 40 * truth + np.linspace(-slope, slope, shape[1]) + random.normal(0, 6, shape)
    return image.astype(np.float32), truth + 1


def save_stripes(path, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    image, truth = stripes(**options)
    tifffile.imwrite(path, image)
    return truth


def save_ome_zarr(path, levels, axes, scale, zarr_format=3, chunks="auto", translation=None):
    """Each level after the first is half the size in Y and X."""
    kinds = {"t": {"type": "time", "unit": "second"}, "c": {"type": "channel"}}
    described = [{"name": name} | kinds.get(name, {"type": "space", "unit": "micrometer"}) for name in axes]
    group, datasets = zarr.create_group(path, zarr_format=zarr_format), []
    for index, level in enumerate(levels):
        group.create_array(f"s{index}", data=level, chunks=chunks)
        steps = [step * 2**index if name in "yx" else step for name, step in zip(axes, scale, strict=True)]
        moves = [{"type": "translation", "translation": translation}] if translation else []
        datasets.append({"path": f"s{index}", "coordinateTransformations": [{"type": "scale", "scale": steps}, *moves]})
    multiscale = {"axes": described, "datasets": datasets}
    if zarr_format == 3:
        group.attrs["ome"] = {"version": "0.5", "multiscales": [multiscale]}
    else:
        group.attrs["multiscales"] = [multiscale | {"version": "0.4"}]


def save_ome_set(folder, volume, header=None):
    """A file for each slice. Each has the whole header, or else points to the one file named `header` that does."""
    paths = [folder / f"set{z}.ome.tif" for z in range(len(volume))]
    planes = "".join(
        f'<TiffData FirstZ="{z}" IFD="0" PlaneCount="1"><UUID FileName="{path.name}">urn:uuid:{z}</UUID></TiffData>'
        for z, path in enumerate(paths)
    )
    sizes = " ".join(f'Size{letter}="{size}"' for letter, size in zip("TCZYX", (1, 1, *volume.shape), strict=True))
    sizes += ' PhysicalSizeX="0.5" PhysicalSizeY="0.5" PhysicalSizeZ="2"'
    image = f'<Image><Pixels DimensionOrder="XYZCT" Type="{volume.dtype}" {sizes}>{planes}</Pixels></Image>'

    def ome(number, body):
        return f'<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="urn:uuid:{number}">{body}</OME>'

    if header:
        (folder / header).write_text(ome("header", image))
    for z, path in enumerate(paths):
        body = image if header in (None, path.name) else f'<BinaryOnly MetadataFile="{header}"/>'
        tifffile.imwrite(path, volume[z], description=ome(z, body), metadata=None)
    return paths
