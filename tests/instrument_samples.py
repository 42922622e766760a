"""Small files in the formats of instruments, laid out as their software writes them."""

import json
import struct
import zlib

import h5py
import mrcfile
import nrrd
import numpy as np
import pydicom
import tifffile
from pydicom.dataset import Dataset, FileMetaDataset

PATIENT = "Surname^Given"


def save_czi(path, data, metres=None, corners=None, claimed_side=None):
    """`data` is (scenes, T, C, Z, Y, X) uint16. `metres` has sizes by letter. With `corners`, the scenes are tiles."""

    def segment(name, body):
        body += bytes(-len(body) % 32)
        return struct.pack("<16sqq", name, len(body), len(body)) + body

    height, width = (claimed_side or side for side in data.shape[-2:])
    blocks, entries = b"", b""
    for index in np.ndindex(data.shape[:-2]):
        top, left = corners[index[0]] if corners else (0, 0)
        extents = [(b"X", left, width), (b"Y", top, height)]
        extents += [(name.encode(), at, 1) for name, at in zip("MTCZ" if corners else "STCZ", index, strict=True)]
        entry = struct.pack("<2siqiiB5xi", b"DV", 1, 544 + len(blocks), 0, 0, 0, len(extents))
        entry += b"".join(struct.pack("<4siifi", name, start, size, 0, size) for name, start, size in extents)
        head = struct.pack("<iiq", 0, 0, data[index].nbytes) + entry
        blocks += segment(b"ZISRAWSUBBLOCK", head.ljust(256, b"\0") + data[index].tobytes())
        entries += entry
    sizes = "".join(f'<Distance Id="{axis}"><Value>{size}</Value></Distance>' for axis, size in (metres or {}).items())
    xml = f"<ImageDocument><Metadata><Scaling><Items>{sizes}</Items></Scaling></Metadata></ImageDocument>".encode()
    metadata = segment(b"ZISRAWMETADATA", struct.pack("<ii248x", len(xml), 0) + xml)
    directory = segment(b"ZISRAWDIRECTORY", struct.pack("<i124x", np.prod(data.shape[:-2])) + entries)
    places = 544 + len(blocks) + len(metadata), 544 + len(blocks)
    header = segment(b"ZISRAWFILE", struct.pack("<ii8x32xiqqiq", 1, 0, 0, *places, 0, 0).ljust(512, b"\0"))
    path.write_bytes(header + blocks + metadata + directory)


def _nd2_value(name, value):
    label = (name + "\0").encode("utf-16-le")

    def tagged(kind, body):
        return bytes([kind, len(label) // 2]) + label + body

    if isinstance(value, dict | list):
        named = value.items() if isinstance(value, dict) else [("", item) for item in value]
        items = b"".join(_nd2_value(*item) for item in named)
        return tagged(11, struct.pack("<IQ", len(value), 14 + len(label) + len(items)) + items + bytes(8 * len(value)))
    if isinstance(value, str):
        return tagged(8, (value + "\0").encode("utf-16-le"))
    kind, code = {bool: (1, "?"), int: (3, "<I"), float: (6, "<d")}[type(value)]
    return tagged(kind, struct.pack(code, value))


def save_nd2(path, data, microns=None, claimed_side=None):
    """`data` is (positions, Z, Y, X, C) uint16, with slices 2 µm apart."""
    n_positions, n_slices, height, width, n_channels = data.shape
    height, width = claimed_side or height, claimed_side or width
    attributes = {"uiWidth": width, "uiWidthBytes": 2 * width * n_channels, "uiHeight": height, "uiComp": n_channels}
    attributes |= {"uiBpcInMemory": 16, "uiBpcSignificant": 16, "uiSequenceCount": n_positions * n_slices}
    attributes |= {"eCompression": 2, "ePixelType": 1, "uiVirtualComponents": n_channels}
    depths = {"uiCount": n_slices, "dZStep": 2.0, "dZLow": 0.0, "dZHigh": 2.0 * (n_slices - 1), "iType": 2}
    points = [{"dPosX": 100.0 * n, "dPosY": 0.0, "dPosZ": 0.0, "dPosName": ""} for n in range(n_positions)]
    loops = {"eType": 2, "uLoopPars": {"uiCount": n_positions, "Points": points}, "uiNextLevelCount": 1}
    loops["ppNextLevelEx"] = [{"eType": 4, "uLoopPars": depths, "uiNextLevelCount": 0}]
    planes = {f"a{n}": {"uiCompCount": 1, "sDescription": f"dye {n}"} for n in range(n_channels)}
    picture = {"dCalibration": microns or 1.0, "bCalibrated": microns is not None, "dAspect": 1.0}
    picture["sPicturePlanes"] = {"uiCount": n_channels, "uiCompCount": n_channels, "sPlaneNew": planes}
    chunks = {
        "ND2 FILE SIGNATURE CHUNK NAME01!": b"Ver3.0".ljust(64, b"\0"),
        "ImageAttributesLV!": _nd2_value("SLxImageAttributes", attributes),
        "ImageMetadataLV!": _nd2_value("SLxExperiment", loops),
        "ImageMetadataSeqLV|0!": _nd2_value("SLxPictureMetadata", picture),
    } | {f"ImageDataSeq|{n}!": bytes(8) + frame.tobytes() for n, frame in enumerate(np.concatenate(data))}

    def chunk(name, body):
        return struct.pack("<IIQ", 0x0ABECEDA, len(name), len(body)) + name.encode() + body

    whole, listing = b"", b""
    for name, body in chunks.items():
        listing += name.encode() + struct.pack("<QQ", len(whole), len(body)) if whole else b""
        whole += chunk(name, body)
    listing += b"ND2 CHUNK MAP SIGNATURE 0000001!" + struct.pack("<Q", len(whole))
    path.write_bytes(whole + chunk("ND2 FILEMAP SIGNATURE NAME 0001!", listing))


def save_dm(path, data, scales, claimed_side=None, tags=None):
    """`data` is uint16, and `scales` has a step and a unit for each of its axes. The ending gives the version."""
    count = ">Q" if path.suffix == ".dm4" else ">I"

    def numbers(*values):
        return b"".join(struct.pack(count, value) for value in values)

    def body(value):
        if isinstance(value, dict | list):
            named = value.items() if isinstance(value, dict) else [("", item) for item in value]
            return b"\0\0" + numbers(len(value)) + b"".join(entry(*item) for item in named)
        if isinstance(value, str):
            value = np.frombuffer(value.encode("utf-16-le"), "<u2")
        if isinstance(value, np.ndarray):
            return b"%%%%" + numbers(3, 20, 4, value.size) + value.tobytes()
        kind, code = (6, "<f") if isinstance(value, float) else (5, "<I")
        return b"%%%%" + numbers(1, kind) + struct.pack(code, value)

    def entry(name, value):
        head = struct.pack(">BH", 20 if isinstance(value, dict | list) else 21, len(name)) + name.encode()
        return head + (numbers(len(body(value))) if path.suffix == ".dm4" else b"") + body(value)

    calibrations = {"Dimension": [{"Origin": 0.0, "Scale": float(step), "Units": unit} for step, unit in scales[::-1]]}
    sizes = [claimed_side or size for size in data.shape[::-1]]
    image = {"Calibrations": calibrations, "Data": data, "DataType": 10, "Dimensions": sizes, "PixelDepth": 2}
    root = body({"ImageList": [{"ImageData": image, "ImageTags": tags or {}, "Name": "image"}]})
    header = struct.pack(">I", int(path.suffix[-1])) + numbers(len(root) + 4) + struct.pack(">I", 1)
    path.write_bytes(header + root + bytes(8))


def save_lif(path, images, claimed_side=None):
    """`images` has (tiles, Z, C, Y, X) uint16 by name. Pixels are 0.5 µm, and the stage goes down by 2 µm a slice."""
    elements, blocks = "", b""
    for name, data in images.items():
        channels = "".join(
            f'<ChannelDescription DataType="0" ChannelTag="0" Resolution="16" NameOfMeasuredQuantity="" Min="0" '
            f'Max="65535" Unit="" LUTName="Red" IsLUTInverted="0" BytesInc="{n * data.strides[2]}" BitInc="0"/>'
            for n in range(data.shape[2])
        )
        shape = (*data.shape[:3], *(claimed_side or side for side in data.shape[3:]))
        dimensions = "".join(
            f'<DimensionDescription DimID="{number}" NumberOfElements="{shape[axis]}" Origin="0" Unit="m" BitInc="0" '
            f'Length="{step * (shape[axis] - 1)}" BytesInc="{2 * int(np.prod(shape[axis + 1 :]))}"/>'
            for number, axis, step in ((1, 4, 5e-7), (2, 3, 5e-7), (3, 1, -2e-6), (10, 0, 0))
        )
        elements += (
            f'<Element Name="{name}"><Data><Image><ImageDescription><Channels>{channels}</Channels><Dimensions>'
            f'{dimensions}</Dimensions></ImageDescription></Image></Data><Memory MemoryBlockID="{name}"/></Element>'
        )
        blocks += struct.pack("<IIBQBI", 0x70, 14 + 2 * len(name), 0x2A, data.nbytes, 0x2A, len(name))
        blocks += name.encode("utf-16-le") + data.tobytes()
    xml = f'<LMSDataContainerHeader Version="2"><Element Name="all"><Children>{elements}</Children></Element>'
    xml += "</LMSDataContainerHeader>"
    path.write_bytes(struct.pack("<IIBI", 0x70, 2 * len(xml) + 5, 0x2A, len(xml)) + xml.encode("utf-16-le") + blocks)


def save_mrc(path, volume, angstroms=(3, 2, 1), **fields):
    """`angstroms` is along X, Y and Z."""
    with mrcfile.new(path, volume, "gzip" if path.suffix == ".gz" else None) as file:
        file.voxel_size = angstroms
        for name, value in fields.items():
            file.header[name] = value


def dicom_slice(pixels, position=(0, 0, 0), series="1.2.3", **attributes):
    """A CT slice of uint16 or int16, with rows 0.5 mm apart and columns 0.25 mm."""
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.SOPClassUID = pydicom.uid.CTImageStorage
    dataset.set_pixel_data(pixels, "MONOCHROME2", 16)
    dataset.PatientName, dataset.PatientID, dataset.SeriesDescription = PATIENT, PATIENT, PATIENT
    dataset.SeriesInstanceUID, dataset.PixelSpacing = series, [0.5, 0.25]
    dataset.ImagePositionPatient, dataset.ImageOrientationPatient = list(map(float, position)), [1, 0, 0, 0, 1, 0]
    dataset.update(attributes)
    return dataset


def save_dicom(path, pixels, **attributes):
    dicom_slice(pixels, **attributes).save_as(path, enforce_file_format=True)


def save_dicom_series(folder, volume, step=(0, 0, 2), prefix="IM", **attributes):
    """The files have no ending, and neither their names nor their numbers are in the slices' order."""
    folder.mkdir(exist_ok=True)
    for number, index in enumerate(np.random.default_rng(1).permutation(len(volume))):
        position = np.multiply(step, index) + (10, 20, -30)  # noqa: RUF005
        save_dicom(folder / f"{prefix}{number}", volume[index], position=position, InstanceNumber=number, **attributes)


def functional_group(**sequences):
    """Each sequence has one item, with the attributes that are given for it."""
    group = Dataset()
    for name, attributes in sequences.items():
        setattr(group, name, [Dataset()])
        group[name][0].update(attributes)
    return group


def save_enhanced_dicom(path, volume, step=(0, 0, 3), orientation=(1, 0, 0, 0, 1, 0), syntax=None):
    """One CT file with a position for each frame. `syntax` may be a compressed or a deflated one."""
    dataset = dicom_slice(volume, SOPClassUID=pydicom.uid.EnhancedCTImageStorage)
    del dataset.PixelSpacing, dataset.ImagePositionPatient, dataset.ImageOrientationPatient
    dataset.SharedFunctionalGroupsSequence = [
        functional_group(
            PixelMeasuresSequence={"PixelSpacing": [0.5, 0.25]},
            PlaneOrientationSequence={"ImageOrientationPatient": list(orientation)},
        )
    ]
    places = np.outer(np.arange(len(volume)), step) + np.array([10.0, 20, -30])
    dataset.PerFrameFunctionalGroupsSequence = [
        functional_group(PlanePositionSequence={"ImagePositionPatient": place}) for place in places.tolist()
    ]
    if syntax is not None and syntax.is_compressed:
        dataset.compress(syntax)
    elif syntax is not None:
        dataset.file_meta.TransferSyntaxUID = syntax
    dataset.save_as(path, enforce_file_format=True)


def save_nrrd(path, volume, **fields):
    header = {name.replace("_", " "): value for name, value in fields.items()}
    nrrd.write(str(path), volume, header, index_order="C")


def save_metaimage(path, volume, packed=False, **fields):
    """`volume` is uint16, in either byte order."""
    samples = zlib.compress(volume.tobytes()) if packed else volume.tobytes()
    header = {"ObjectType": "Image", "NDims": volume.ndim, "BinaryData": True, "CompressedData": packed}
    header |= {"BinaryDataByteOrderMSB": volume.dtype.byteorder == ">", "ElementType": "MET_USHORT"}
    header |= {"DimSize": " ".join(map(str, volume.shape[::-1]))} | fields
    header["ElementDataFile"] = "LOCAL" if path.suffix == ".mha" else path.with_suffix(".raw").name
    path.write_text("".join(f"{key} = {value}\n" for key, value in header.items()))
    with (path if path.suffix == ".mha" else path.with_suffix(".raw")).open("ab") as file:
        file.write(samples)


def save_hdf5(path, data, keys=None, name="exported_data", **attributes):
    with h5py.File(path, "a") as file:
        dataset = file.create_dataset(name, data=data, chunks=True)
        dataset.attrs.update(attributes)
        if keys:
            dataset.attrs["axistags"] = json.dumps({"axes": [{"key": key, "resolution": 0} for key in keys]})


def save_envi(path, cube, interleave="bil", **fields):
    """`cube` is (bands, Y, X) uint16."""
    header = dict(zip(("bands", "lines", "samples"), cube.shape, strict=True), interleave=interleave, data_type=12)
    lines = (f"{key.replace('_', ' ')} = {value}\n" for key, value in (header | fields).items())
    path.write_text("ENVI\n" + "".join(lines))
    order = {"bsq": (0, 1, 2), "bil": (1, 0, 2), "bip": (1, 2, 0)}[interleave]
    path.with_suffix(".raw").write_bytes(cube.transpose(order).tobytes())


def save_lsm(path, volume, info_bytes=464):
    """`volume` is (Z, Y, X) uint16, shown in red. Pixels are 0.5 µm, and each plane is followed by its thumbnail."""
    info = np.zeros((), tifffile.TIFF.CZ_LSMINFO)
    fields = {"MagicNumber": 67127628, "StructureSize": info_bytes, "DimensionChannels": 1, "DimensionTime": 1}
    fields |= {"VoxelSizeX": 5e-7, "VoxelSizeY": 5e-7, "VoxelSizeZ": 2e-6 if len(volume) > 1 else 1e-19}
    for name, value in (fields | {f"Dimension{n}": size for n, size in zip("ZYX", volume.shape, strict=True)}).items():
        info[name] = value
    red = np.outer([1, 0, 0], np.arange(2**16)).astype(np.uint16)
    with tifffile.TiffWriter(path) as file:
        for index, plane in enumerate(volume):
            first = {
                "extratags": [(34412, "B", info_bytes, info.tobytes().ljust(info_bytes, b"\0"), True)],
                "colormap": red,
            }
            file.write(plane, metadata=None, **({} if index else first))
            file.write(np.zeros((3, 4, 4), np.uint8), metadata=None, subfiletype=1, photometric="rgb", planarconfig=2)


def save_svs(path, rgb):
    def described(text):
        return {"description": f"Aperio Image Library v11\n{text}", "metadata": None, "photometric": "rgb"}

    with tifffile.TiffWriter(path) as file:
        file.write(rgb, tile=(16, 16), compression="zlib", **described("slide|AppMag = 20|MPP = 0.4990|Left = 25"))
        file.write(rgb[::4, ::4], **described("thumbnail"))
        file.write(rgb[:9, :9], subfiletype=1, **described("label 9x9"))


def save_micromanager(path, frames, microns=0.5, positions=None, n_positions=None):
    """`frames` is (T, positions, Y, X) uint16, 5 s apart. `positions` numbers those that are in this file."""
    positions = positions or range(frames.shape[1])
    summary = {"MicroManagerVersion": "2.0", "Prefix": path.name.partition("_MMStack")[0], "Interval_ms": 5000}
    summary |= {"Frames": len(frames), "Positions": n_positions or frames.shape[1], "Channels": 1, "Slices": 1}
    text, notes = json.dumps(summary).encode(), json.dumps({"PixelSizeUm": microns}).encode() + b"\0"
    start, (height, width), n_bytes = 40 + len(text), frames.shape[2:], frames[0, 0].nbytes
    pages, index = b"", b""
    for number, (time, position) in enumerate(np.ndindex(frames.shape[:2]), 1):
        here = start + len(pages)
        after = here + 162 + n_bytes
        tags = [(256, 4, 1, width), (257, 4, 1, height), (258, 3, 1, 16), (259, 3, 1, 1), (262, 3, 1, 1)]
        tags += [(273, 4, 1, here + 162), (277, 3, 1, 1), (278, 4, 1, height), (279, 4, 1, n_bytes)]
        tags += [(282, 5, 1, after), (283, 5, 1, after), (296, 3, 1, 3), (51123, 2, len(notes), after + 8)]
        following = 0 if number == np.prod(frames.shape[:2]) else after + 8 + len(notes)
        pages += b"\x0d\0" + b"".join(struct.pack("<HHII", *tag) for tag in tags) + struct.pack("<I", following)
        pages += frames[time, position].tobytes() + struct.pack("<II", 10000, 1) + notes
        index += struct.pack("<5I", 0, 0, time, positions[position], here)
    header = b"II*\0" + struct.pack(
        "<9I", start, 54773648, start + len(pages), 483765892, 0, 99384722, 0, 2355492, len(text)
    )
    path.write_bytes(header + text + pages + struct.pack("<II", 3453623, len(index) // 20) + index)


def save_with_text(path, pixels, code, text, **options):
    """A TIFF at a screen's 64 dpi, with a maker's text in a private tag."""
    encoded = text.replace("\n", "\r\n").encode("latin-1")
    options = {"resolution": (64, 64), "resolutionunit": "inch", "metadata": None} | options
    tifffile.imwrite(path, pixels, extratags=[(code, "s", 0, encoded, True)], **options)


def save_fei(path, pixels, rows, columns=None):
    scan = "[Scan]\nPixelWidth=3.4e-006\nPixelHeight=3.4e-006\n"
    save_with_text(
        path, pixels, 34682, f"{scan}[Image]\nResolutionX={columns or pixels.shape[1]}\nResolutionY={rows}\n"
    )
