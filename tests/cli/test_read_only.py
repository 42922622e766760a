import os
import shutil
import subprocess
import sys
from pathlib import Path

import napari_mmseg

PROGRAM = """
import numpy as np
from napari_mmseg.cli import main
from napari_mmseg.core import moments
main(["--version"])
print(moments.__file__, moments.label_moments(np.ones(4, int), np.arange(4)[None], 1).means.item())
"""


def test_it_runs_where_no_compiled_code_can_be_kept(tmp_path):
    """Files stand where the caches' folders would be, since permissions do not bind root."""
    package = tmp_path / "napari_mmseg"
    shutil.copytree(Path(napari_mmseg.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    for module in package.rglob("__init__.py"):
        module.with_name("__pycache__").touch()
    (tmp_path / "home").touch()
    environment = {name: value for name, value in os.environ.items() if "CACHE" not in name}
    environment |= {"HOME": str(tmp_path / "home"), "PYTHONPATH": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", PROGRAM], env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.startswith("napari-mmseg ")
    assert done.stdout.endswith(f"{package / 'core' / 'moments.py'} 1.5\n")
