import hashlib
import os
from decimal import Decimal

import pytest

from tests.support.tool_host import Outcome


@pytest.fixture
def root(host):
    (root := host.folder / "data").mkdir()
    (root / "notes").mkdir()
    (root / "a.txt").write_bytes(b"\xef\xbb\xbfone\r\ntwo pears\r\n")
    (root / "notes/b.txt").write_text("pears\n")
    return root


@pytest.fixture
def do(host, root):
    def do(operation, policy=None, **arguments):
        host.install("files", operation, {"root": "data"})
        return host.act(arguments, policy=policy)

    return do


def test_list_count_search_and_read(do):
    assert do("list").result == {"rows": [{"path": "a.txt", "type": "file"}, {"path": "notes", "type": "folder"}]}
    assert do("count") == Outcome("COMPLETED", {"files": 2, "folders": 1})
    hits = [{"path": "a.txt", "line": 2, "text": "two pears"}, {"path": "notes/b.txt", "line": 1, "text": "pears"}]
    assert do("search", query="pears") == Outcome("COMPLETED", {"rows": hits})
    assert do("search", query=".*") == Outcome("COMPLETED", {"rows": []})
    assert do("read_text", path="./notes/b.txt").result["text"] == "pears\n"
    assert do("hash", path="notes/b.txt").result["sha256"] == hashlib.sha256(b"pears\n").hexdigest()


def test_what_is_written_is_read_back_exactly(do):
    value = {"total": Decimal("19.90"), "id": 9007199254740993, "name": "é"}
    written = do("write_json", path="out/2026/sum.json", value=value).result
    assert repr(do("read_json", path="out/2026/sum.json").result) == repr(written | {"value": value})


def test_a_write_replaces_a_file_whole_and_keeps_its_permissions(do, root):
    (root / "notes/b.txt").chmod(0o640)
    with (root / "notes/b.txt").open() as reader:
        do("write_text", path="notes/b.txt", text="plums")
        assert reader.read() == "pears\n"
    [file] = (root / "notes").iterdir()
    assert (file.read_text(), file.stat().st_mode & 0o777) == ("plums", 0o640)


def test_a_file_reaches_the_disk_before_it_gets_its_name(do, root, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    assert do("write_text", path="notes/b.txt", text="plums").state == "TOOL_ERROR"
    assert [file.read_text() for file in (root / "notes").iterdir()] == ["pears\n"]


def test_no_path_leads_out_of_the_root(do, root, tmp_path):
    (outside := tmp_path / "private.txt").write_text("private")
    (root / "link").symlink_to(outside)
    (root / "door").symlink_to(tmp_path)
    os.mkfifo(root / "pipe")
    for path in ("../../private.txt", str(outside), "link", "door/private.txt", "pipe", "", "a\x00", "x" * 300):
        assert do("read_text", path=path).state in ("NOT_SENT", "TOOL_ERROR")
        assert do("write_text", path=path, text="changed").state in ("NOT_SENT", "TOOL_ERROR")
    assert do("list", path="door").state == "TOOL_ERROR"
    assert do("search", query="private") == Outcome("COMPLETED", {"rows": []}, truncated=True)
    assert outside.read_text() == "private"


def test_a_partial_look_never_passes_for_absence(do, root, monkeypatch):
    assert do("search", {"max_rows": 1}, query="pears").truncated
    assert do("list", {"max_rows": 1}).truncated
    with monkeypatch.context() as patch:
        patch.setattr("workers.tools.adapters.files.MAX_ENTRIES", 2)
        assert do("count").truncated
    (root / "old.txt").write_bytes("plums".encode("utf-16"))
    assert do("search", query="plums") == Outcome("COMPLETED", {"rows": []}, truncated=True)
    assert "not UTF-8" in do("read_text", path="old.txt").error


def test_a_file_over_the_limit_is_refused_and_not_cut(do, root):
    assert "larger than 5 bytes" in do("read_text", {"max_bytes": 5}, path="a.txt").error
    assert do("write_text", {"max_bytes": 5}, path="new.txt", text="123456").state == "NOT_SENT"
    assert not (root / "new.txt").exists()


def test_a_root_cannot_hold_the_worker_s_own_files(host, root):
    assert "overlaps" in host.refusal("files", "list", {"root": "."})
    assert "overlaps" in host.refusal("files", "list", {"root": os.path.dirname(pytest.__file__)})  # noqa: PTH120
    (root / "token").write_text("token-of-the-shop")
    assert "overlaps" in host.refusal("files", "list", {"root": "data", "token": {"file": "data/token"}})
    host.program("data/tool.py", "")
    host.write(
        {"shop.run@1": {"adapter": "run", "source": "shop", "entry": "data/tool.py"}}, {"shop": {"root": "data"}}
    )
    assert (host.load().tools, "overlaps" in host.errors) == ({}, True)


def test_the_working_folder_does_not_choose_the_root(do, tmp_path, monkeypatch):
    (tmp_path / "data").mkdir()
    monkeypatch.chdir(tmp_path)
    assert do("count").result["files"] == 2
