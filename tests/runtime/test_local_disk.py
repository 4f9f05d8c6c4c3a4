"""A local folder stands in for a network's: only the list of mounts says that it is NFS."""

import os
import tempfile
from pathlib import Path

import duckdb
import pytest

from edrisk.runtime import local_disk


@pytest.fixture
def share(tmp_path, monkeypatch):
    folder = tmp_path / "ed share"
    (folder / "fast").mkdir(parents=True)
    (tmp_path / "local").mkdir()
    point = str(folder).replace(" ", r"\040")
    (tmp_path / "mounts").write_text(f"/dev/a / ext4 rw\nnas:/ed {point} nfs4 rw\n/dev/b {point}/fast xfs rw\n")
    monkeypatch.setattr(local_disk, "_MOUNTS", tmp_path / "mounts")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "local"))
    return folder


def test_the_nearest_mount_decides(share, tmp_path):
    (tmp_path / "link").symlink_to(share)
    paths = [share / "a" / "b", tmp_path / "link" / "a", share / "fast" / "a", tmp_path / "ed share 2"]
    assert list(map(local_disk.is_on_network, paths)) == [True, True, False, False]


def test_a_database_on_the_network_is_changed_through_a_local_copy(share, tmp_path):
    path = share / "staged.duckdb"
    with local_disk.opened(path) as db:
        db.execute("CREATE TABLE visits AS SELECT 1 AS id")
    with local_disk.opened(path) as db:
        [(file,)] = db.sql("SELECT path FROM duckdb_databases() WHERE path IS NOT NULL").fetchall()
        assert Path(file).is_relative_to(tmp_path / "local")
        db.execute("INSERT INTO visits VALUES (2)")
        with local_disk.opened(path) as inner:
            inner.execute("INSERT INTO visits SELECT max(id) + 1 FROM visits")
    written = path.stat().st_ino
    with local_disk.opened(path) as db:
        assert db.sql("FROM visits").fetchall() == [(1,), (2,), (3,)]
    with pytest.raises(duckdb.Error), local_disk.opened(path) as db:
        db.execute("DELETE FROM visits; FROM nonesuch")
    assert path.stat().st_ino == written
    assert list((tmp_path / "local").iterdir()) == []


def test_only_a_dead_processs_local_folder_is_removed(share, tmp_path):
    dead = tmp_path / "local" / "edrisk-scratch-dead"
    with local_disk.scratch_folder(share) as alive:
        dead.mkdir()
        (dead / "staged.duckdb").touch()
        for folder in (dead, alive):
            os.utime(folder, (0, 0))
        with local_disk.scratch_folder(share):
            assert (alive.exists(), dead.exists()) == (True, False)
