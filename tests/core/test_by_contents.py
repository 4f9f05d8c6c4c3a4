import os

from edrisk.core.by_contents import by_contents


def test_folders_share_a_result_until_a_file_differs(tmp_path):
    load = by_contents("limit.txt")(lambda folder: [(folder / "limit.txt").read_text()])
    for name in "ab":
        (tmp_path / name).mkdir()
        (tmp_path / name / "limit.txt").write_text("6.5")
    assert load(tmp_path / "a") is load(tmp_path / "b")

    path = tmp_path / "a" / "limit.txt"
    before = path.stat()
    path.write_text("6.0")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (load(tmp_path / "a"), load(tmp_path / "b")) == (["6.0"], ["6.5"])
