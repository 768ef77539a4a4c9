"""Saving a file changes its contents, and nothing else about it."""

import os
import stat

import pytest

import webpte
from webpte.files import write_atomically


def test_a_link_stays_a_link_and_a_private_file_stays_private(tmp_path):
    (tmp_path / "file").touch(0o600)
    (tmp_path / "link").symlink_to("file")
    write_atomically(tmp_path / "link", b"new")
    assert (tmp_path / "link").is_symlink() and (tmp_path / "file").read_bytes() == b"new"
    assert stat.S_IMODE((tmp_path / "file").stat().st_mode) == 0o600


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with open(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_atomically(tmp_path / "pipe", b"new")
        assert reader.read() == b"new" and (tmp_path / "pipe").is_fifo()


@pytest.mark.parametrize(("name", "cause"), [("file/below", "Not a directory"), (".", "Is a directory")])
def test_a_place_that_can_hold_no_file_is_named(tmp_path, name, cause):
    (tmp_path / "file").touch()
    with pytest.raises(webpte.Error, match=cause):
        write_atomically(tmp_path / name, b"new")
    assert os.listdir(tmp_path) == ["file"]
