"""Resumable downloads, from a loopback server that replaces Hugging Face."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from course_lib.adapters import hugging_face

CONTENT = b"0123456789"


class HubHandler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.send_headers(0)

    def do_GET(self):
        offset = int(self.headers.get("Range", "bytes=0-").removeprefix("bytes=").removesuffix("-"))
        offset = offset if self.server.supports_ranges else 0
        self.server.offsets.append(offset)
        self.send_headers(offset)
        self.wfile.write(CONTENT[offset:])

    def send_headers(self, offset):
        self.send_response(206 if offset else 200)
        self.send_header("ETag", f'"{self.server.etag}"')
        self.send_header("Content-Length", str(len(CONTENT) - offset))
        if offset:
            self.send_header("Content-Range", f"bytes {offset}-{len(CONTENT) - 1}/{len(CONTENT)}")
        self.end_headers()


@pytest.fixture
def hub(monkeypatch):
    from huggingface_hub import close_session, constants

    with HTTPServer(("127.0.0.1", 0), HubHandler) as server:
        server.offsets, server.supports_ranges, server.etag = [], True, hashlib.sha256(CONTENT).hexdigest()
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(hugging_face, "hf_hub_url", lambda *_, **__: f"http://127.0.0.1:{server.server_port}/file")
        close_session()  # the hub's shared client reads the proxy variables when it is created
        yield server
        close_session()
        server.shutdown()


def download_weights(directory):
    hugging_face.download_file("publisher/model", "main", directory / "weights.bin")
    return {path.name: path.read_bytes() for path in directory.iterdir()}


@pytest.mark.parametrize("etag", [hashlib.sha256(CONTENT).hexdigest(), "f" * 40], ids=["sha256", "git object id"])
def test_a_file_is_downloaded_once(hub, tmp_path, etag):
    hub.etag = etag
    assert download_weights(tmp_path / "new") == download_weights(tmp_path / "new") == {"weights.bin": CONTENT}
    assert hub.offsets == [0]


@pytest.mark.parametrize(
    "partial_size, supports_ranges, expected_offsets", [(0, True, [0]), (4, True, [4]), (10, True, []), (4, False, [0])]
)
def test_a_partial_download_is_resumed(hub, tmp_path, partial_size, supports_ranges, expected_offsets):
    hub.supports_ranges = supports_ranges
    (tmp_path / "weights.bin.partial").write_bytes(CONTENT[:partial_size])
    assert download_weights(tmp_path) == {"weights.bin": CONTENT}
    assert hub.offsets == expected_offsets


def test_a_corrupt_download_is_deleted_so_that_the_next_attempt_succeeds(hub, tmp_path):
    (tmp_path / "weights.bin.partial").write_bytes(b"\0\0\0\0")
    with pytest.raises(OSError, match="weights.bin"):
        download_weights(tmp_path)
    assert list(tmp_path.iterdir()) == []
    assert download_weights(tmp_path) == {"weights.bin": CONTENT}
