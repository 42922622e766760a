import subprocess
import sys

import pytest

from napari_mmseg.files.atomic import atomic_path


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    target = tmp_path / "table.csv"
    target.write_text("old")
    with pytest.raises(RuntimeError), atomic_path(target) as temporary:
        temporary.write_text("half")
        raise RuntimeError
    assert target.read_text() == "old"
    assert list(tmp_path.iterdir()) == [target]


def test_a_folder_replaces_a_folder(tmp_path):
    target = tmp_path / "store"
    target.mkdir()
    (target / "old").touch()
    with atomic_path(target) as temporary:
        temporary.mkdir()
        (temporary / "new").touch()
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["new", "store"]


def test_what_a_killed_writer_left_is_cleared_by_the_next(tmp_path):
    target = tmp_path / "a[1].txt"
    dies = "import os, sys\nfrom napari_mmseg.files.atomic import atomic_path\n"
    dies += "with atomic_path(sys.argv[1]) as path:\n path.write_text('half'); os._exit(9)"
    subprocess.run([sys.executable, "-c", dies, target], check=False)
    assert len(list(tmp_path.iterdir())) == 1
    assert not target.exists()
    with atomic_path(target) as temporary:
        temporary.write_text("whole")
    assert list(tmp_path.iterdir()) == [target]


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(OSError, match="no folder"), atomic_path(tmp_path / "absent" / "a.txt"):
        pass
