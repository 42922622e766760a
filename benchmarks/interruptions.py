"""Stop a batch at many different moments, and check that every output is whole and that a rerun finishes the job.

kill  with SIGKILL
disk  by filling FOLDER's file system, which should be a small one of its own. On Linux:
      unshare -rm sh -c 'mount -t tmpfs -o size=4m none /mnt && python benchmarks/interruptions.py disk /mnt'
"""

import argparse
import contextlib
import io
import shutil
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import nibabel
import numpy as np
import tifffile
import zarr

from napari_mmseg.cli import main as mmseg

LARGEST_DISK = 2**28


def generate(folder):
    folder.mkdir()
    random = np.random.default_rng(0)
    images = [random.normal(60 + 60 * (np.arange(150) // 50), 15, (120, 150)).astype("f4") for _ in range(4)]
    tifffile.imwrite(folder / "a.tif", images[0])
    nibabel.Nifti1Image(images[1], np.eye(4)).to_filename(folder / "b.nii.gz")
    zarr.create_array(folder / "c.zarr", data=images[2])
    tifffile.imwrite(folder / "d.tif", images[3])


def command(images, output):
    return ["segment", str(images), "-o", str(output), "--overlay", "--posterior"]


def segment(images, output):
    """The exit status, and what was printed as errors."""
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()) as errors:
        return mmseg(command(images, output)), errors.getvalue()


def outputs(folder):
    """The content of each visible file or Zarr folder."""
    return {
        path.name: {part.relative_to(path): part.read_bytes() for part in (path, *path.rglob("*")) if part.is_file()}
        for path in folder.glob("[!.]*")
    }


def started(images, output):
    """The command as a process of its own, once it has begun to write."""
    process = subprocess.Popen(
        [sys.executable, "-m", "napari_mmseg", *command(images, output)], stdout=subprocess.DEVNULL
    )
    while process.poll() is None and not any(output.glob("*")):
        time.sleep(0.001)
    return process


def kill(images, output, share, seconds):
    process = started(images, output)
    time.sleep(share * seconds)
    process.kill()
    process.wait()
    return True


def fill(images, output, share, n_bytes):
    ballast = output.with_name("ballast")
    ballast.write_bytes(bytes(shutil.disk_usage(output.parent).free - int(share * n_bytes)))
    status, errors = segment(images, output)
    ballast.unlink()
    is_clear = status == 0 or (errors.count("\n") == 1 and "is full" in errors)
    if not is_clear:
        print(errors, end="")
    return is_clear


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("how", choices=("kill", "disk"))
    parser.add_argument("folder", nargs="?", metavar="FOLDER", help="where the results go")
    parser.add_argument("--trials", type=int, default=40)
    arguments = parser.parse_args()
    with TemporaryDirectory() as inputs, TemporaryDirectory(dir=arguments.folder) as results:
        images, output = Path(inputs, "images"), Path(results, "out")
        if arguments.how == "disk" and shutil.disk_usage(results).total > LARGEST_DISK:
            parser.error("FOLDER must be on a small file system of its own, since that will be filled.")
        generate(images)
        segment(images, Path(inputs, "warm"))
        free, process = shutil.disk_usage(results).free, started(images, output)
        start = time.perf_counter()
        assert process.wait() == 0
        seconds, n_bytes, whole = time.perf_counter() - start, free - shutil.disk_usage(results).free, outputs(output)
        stop, extent = (kill, seconds) if arguments.how == "kill" else (fill, n_bytes)
        stages, unclear, broken, unfinished = [], 0, 0, 0
        for share in np.linspace(0, 1, arguments.trials):
            shutil.rmtree(output)
            unclear += not stop(images, output, share, extent)
            left = outputs(output)
            stages.append(len(left))
            broken += any(content != whole[name] for name, content in left.items())
            is_finished = segment(images, output) == (0, "") and outputs(output) == whole
            unfinished += not is_finished or any(output.rglob("*.partial-*"))
    print(f"the batches stopped with {sorted(set(stages))} of {len(whole)} outputs; {broken} left one half-written")
    print(f"{unclear} gave an unclear error; {unfinished} reruns did not end with exactly the files of a whole run")
    return bool(broken or unclear or unfinished or len(set(stages)) < 3)


if __name__ == "__main__":
    sys.exit(main())
