import errno
import os
import subprocess
import sys
from functools import partial
from pathlib import Path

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


def replace_store(target):
    with atomic_path(target) as temporary:
        temporary.mkdir()
        (temporary / "chunk").write_text("new")


@pytest.fixture
def store(tmp_path):
    (tmp_path / "a.zarr").mkdir()
    (tmp_path / "a.zarr" / "chunk").write_text("old")
    return tmp_path / "a.zarr"


def refuse_moves_to(target, monkeypatch, *names):
    def refusing(move, source, destination):
        if destination == target:
            raise OSError(errno.EIO, "Input/output error")
        move(source, destination)

    for name in names:
        monkeypatch.setattr(os, name, partial(refusing, getattr(os, name)))


def test_the_old_folder_comes_back_if_the_new_one_cannot_be_moved_in(store, monkeypatch):
    refuse_moves_to(store, monkeypatch, "replace")
    with pytest.raises(OSError, match=r"a\.zarr"):
        replace_store(store)
    assert (store / "chunk").read_text() == "old"
    assert list(store.parent.iterdir()) == [store]


def test_an_old_folder_that_cannot_come_back_is_kept_and_named(store, monkeypatch):
    refuse_moves_to(store, monkeypatch, "replace", "rename")
    with pytest.raises(OSError, match="It is kept as") as raised:
        replace_store(store)
    kept = Path(str(raised.value).partition("kept as ")[2].removesuffix("."))
    assert (kept / "chunk").read_text() == "old"


def test_a_folder_that_a_killed_writer_had_set_aside_comes_back(store):
    dies = "import os, sys\nfrom napari_mmseg.files.atomic import atomic_path\nos.replace = lambda *_: os._exit(9)\n"
    subprocess.run([sys.executable, "-c", f"{dies}with atomic_path(sys.argv[1]) as path: path.mkdir()", store])
    assert not store.exists()
    with pytest.raises(RuntimeError), atomic_path(store):
        raise RuntimeError
    assert (store / "chunk").read_text() == "old"


def test_a_file_never_takes_the_place_of_a_folder(store):
    with pytest.raises(OSError, match="a folder has that name"), atomic_path(store) as temporary:
        temporary.write_text("a file")
    assert (store / "chunk").read_text() == "old"
