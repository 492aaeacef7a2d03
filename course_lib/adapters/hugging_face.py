"""Download a file from Hugging Face. The hub's own `hf_hub_download` discards a partial file when it is interrupted."""

import hashlib
import os
from pathlib import Path

from huggingface_hub import constants, get_hf_file_metadata, hf_hub_url
from huggingface_hub.file_download import http_get
from huggingface_hub.utils import build_hf_headers

SHA256_HEX_LENGTH = 64


def download_file(repository: str, revision: str, output_path: Path) -> None:
    """Download the repository's file that has the name of `output_path`, resuming a partial download.

    `output_path` exists only once it is complete, and is then not downloaded again.

    Example:
        download_file("sentence-transformers/all-MiniLM-L6-v2", "main", Path("downloads/config.json"))
    """
    if output_path.exists():
        return
    url = hf_hub_url(repository, output_path.name, revision=revision)
    metadata = get_hf_file_metadata(url, timeout=constants.HF_HUB_ETAG_TIMEOUT)
    partial_path = output_path.with_name(f"{output_path.name}.partial")
    partial_path.parent.mkdir(parents=True, exist_ok=True)
    with partial_path.open("a+b") as file:
        http_get(
            url,
            file,
            resume_size=file.tell(),
            expected_size=metadata.size,
            headers=build_hf_headers(),
            displayed_filename=output_path.name,
        )
        file.flush()
        os.fsync(file.fileno())  # so that a power failure cannot leave an incomplete `output_path`
        file.seek(0)
        checksum = hashlib.file_digest(file, "sha256").hexdigest()
    if len(metadata.etag or "") == SHA256_HEX_LENGTH and checksum != metadata.etag:  # a large file's ETag is its hash
        partial_path.unlink()
        raise OSError(f"{output_path.name} has the SHA-256 {checksum}, not {metadata.etag}, and was deleted.")
    partial_path.replace(output_path)
