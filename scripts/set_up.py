"""What the other scripts need installed. Each step is skipped when it has been done."""

import hashlib
import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
QT_LIBRARIES = (
    *("fonts-dejavu-core", "libdbus-1-3", "libegl1", "libfontconfig1", "libgl1", "libgl1-mesa-dri", "libglib2.0-0"),
    *("libglx-mesa0", "libxcb-cursor0", "libxcb-icccm4", "libxcb-image0", "libxcb-keysyms1", "libxcb-randr0"),
    *("libxcb-render-util0", "libxcb-shape0", "libxcb-xinerama0", "libxkbcommon-x11-0"),
)

if sys.version_info < (3, 11):  # noqa: UP036 (any Python may start these scripts)
    sys.exit(f"napari-mmseg needs Python 3.11 or newer, and this is {sys.version.split()[0]}.")


def run(*command, **options):
    """Run a command in the clone, and end the script if it fails."""
    if status := subprocess.run(command, cwd=ROOT, **options).returncode:
        sys.exit(status)


def system_packages(*packages):
    """On Debian and its relatives, install those of the packages that are missing. Elsewhere, do nothing."""
    if sys.platform != "linux" or not shutil.which("apt-get"):
        return
    # Newer releases rename some packages, and provide the old names.
    query = ["dpkg-query", "-W", "-f", "${db:Status-Status} ${Package} ${Provides}\n"]
    lines = subprocess.check_output(query, text=True).replace(",", " ").splitlines()
    installed = {name for line in lines if line.startswith("installed") for name in line.split()}
    if missing := [package for package in packages if package not in installed]:
        print("Installing system packages:", *missing, flush=True)
        apt = ["sudo"] * (os.geteuid() != 0) + ["env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]
        run(*apt, "update")
        run(*apt, "install", "--no-install-recommends", *missing)


def environment(name, extras, *requirements):
    """Install the project in a virtual environment, and return the folder of its programs.

    The install is editable, and is renewed when pyproject.toml changes.
    """
    folder = ROOT / name
    programs, stamp = folder / ("Scripts" if sys.platform == "win32" else "bin"), folder / "installed"
    digest = hashlib.sha256((ROOT / "pyproject.toml").read_bytes()).hexdigest()
    wanted = " ".join([str(ROOT), extras, *requirements, digest])
    installed = stamp.read_text("utf-8") if stamp.exists() else ""
    if installed == wanted:
        return programs
    print(f"Installing napari-mmseg[{extras}] in {name}. The first time, this takes a few minutes.", flush=True)
    if not installed.startswith(f"{ROOT} "):  # An environment does not survive a move of the clone.
        if not find_spec("ensurepip"):
            system_packages("python3-venv")
        run(sys.executable, "-m", "venv", "--clear", folder)
    run(programs / "python", "-m", "pip", "install", "--quiet", "--editable", f".[{extras}]", *requirements)
    stamp.write_text(wanted, "utf-8")
    return programs


def main_environment():
    system_packages(*QT_LIBRARIES)
    return environment(".venv-pyqt6", "pyqt6,test,docs")
