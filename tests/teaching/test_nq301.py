"""Downloading and reading NQ301. Every download here is from a loopback server."""

import hashlib
import json
import shutil
import socket
from collections import Counter

import pytest

from course_lib.teaching import nq301, public_data
from course_lib.teaching.public_data import DataError

CONTENT = b"one\ntwo\n"


def download_sample(name="set/file.txt", **options):
    return public_data.download_file(name, "", hashlib.sha256(CONTENT).hexdigest(), **options)


def test_a_download_prints_nothing_and_is_cached(data_host, capsys):
    (data_host / "file.txt").write_bytes(CONTENT)
    assert download_sample().read_bytes() == CONTENT
    (data_host / "file.txt").unlink()
    assert download_sample().read_bytes() == CONTENT
    output = capsys.readouterr()
    assert output.out == "" and output.err.count("\n") == 1  # the loopback server logs its one request


def test_a_corrupt_cached_copy_is_downloaded_again(data_host):
    (data_host / "file.txt").write_bytes(CONTENT)
    download_sample().write_bytes(b"one\n")
    assert download_sample().read_bytes() == CONTENT


def test_a_redirect_is_followed(data_host):
    (data_host / "moved").mkdir()  # the server redirects /moved to /moved/
    (data_host / "moved" / "index.html").write_bytes(CONTENT)
    assert download_sample("set/moved").read_bytes() == CONTENT


def test_only_the_filtered_lines_are_hashed_and_saved(data_host):
    (data_host / "file.txt").write_bytes(b"one\r\nthree\ntwo")
    assert download_sample(line_filter=lambda line: len(line) == 3).read_bytes() == CONTENT


@pytest.mark.parametrize("line_filter", [None, json.loads])
def test_content_with_the_wrong_hash_is_discarded(data_host, line_filter):
    (data_host / "file.txt").write_bytes(b"<html>Sign in to the wifi</html>")
    with pytest.raises(DataError, match="file.txt.*SHA-256"):
        download_sample(line_filter=line_filter)
    assert [path for path in public_data.CACHE_DIRECTORY.rglob("*") if path.is_file()] == []


def test_an_http_error_names_its_status(data_host):
    with pytest.raises(DataError, match=r"file.txt.*\b404\b"):
        download_sample()


def test_an_unwritable_cache_directory_is_named(data_host):
    (data_host / "file.txt").write_bytes(CONTENT)
    public_data.CACHE_DIRECTORY.write_bytes(b"a file at the path of the directory")
    with pytest.raises(DataError) as caught:
        download_sample()
    assert str(public_data.CACHE_DIRECTORY) in str(caught.value)


@pytest.mark.parametrize("is_listening", [False, True], ids=["connection refused", "read timeout"])
def test_a_network_error_is_two_lines_without_a_traceback(data_host, monkeypatch, is_listening):
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        if is_listening:
            server.listen()
        monkeypatch.setattr(public_data, "BASE_URL", f"http://127.0.0.1:{server.getsockname()[1]}/")
        monkeypatch.setattr(public_data, "READ_TIMEOUT_SECONDS", 0.1)
        with pytest.raises(DataError) as caught:
            nq301.load_answers()
    cause, remedy = caught.value._render_traceback_()
    assert public_data.BASE_URL in cause and "COURSE_DATA_DIR" in remedy


def test_a_file_missing_from_the_data_directory_is_named(data_host, monkeypatch):
    monkeypatch.setenv("COURSE_DATA_DIR", str(data_host))
    with pytest.raises(DataError, match="COURSE_DATA_DIR.*zeroshot"):
        nq301.load_outputs()


@pytest.mark.data
def test_the_download_and_both_kinds_of_copy_give_the_same_rows(data_dir, data_host, monkeypatch):
    shutil.copytree(data_dir / "nq301", data_host / "nq301", copy_function=shutil.copyfile)
    extra_row = b'{"question": "an invented question", "answer": ["x"], "prediction": "x"}\n'
    for path in data_host.glob("nq301/model_outputs/NQ_*"):  # the original files contain other questions too
        path.write_bytes(extra_row + path.read_bytes() + extra_row)
    monkeypatch.setattr(nq301, "ORIGIN", "nq301/")
    answers, outputs = nq301.load_answers(), nq301.load_outputs()
    for directory in data_dir, data_host:
        monkeypatch.setenv("COURSE_DATA_DIR", str(directory))
        assert (nq301.load_answers(), nq301.load_outputs()) == (answers, outputs)

    assert Counter(answer.accepted for answer in answers) == {True: 816, False: 674}
    assert Counter(output.system for output in outputs) == dict.fromkeys(nq301.SYSTEMS, 301)
    halves = {(row.question, row.half) for row in [*answers, *outputs]}
    assert Counter(half for _, half in halves) == {"dev": 150, "test": 151}
