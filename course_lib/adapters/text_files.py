"""Read a text file without corrupting its characters, and write one without losing data."""

import codecs
import hashlib
import json
import os
import re
import stat
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

# The legacy encodings that are read, and the factor by which each must outscore every different decoding.
MIN_CONFIDENCE_RATIOS = {"cp949": 3, "cp1252": 1.05}
MIN_NON_ASCII_BYTES = 4  # fewer are plausible in several encodings
# These are candidates only so that a file in one of them is refused.
OTHER_ENCODINGS = "cp1250 cp1251 cp1253 cp1254 cp1255 cp1256 cp1257 cp850 cp874 cp932 big5 euc-jp gb18030 mac-roman"
_encode_json = json.JSONEncoder(ensure_ascii=False, default=str, skipkeys=True).encode


class EncodingError(ValueError):
    """A file is not text, or its encoding is uncertain. The message names the file."""


def read_text(path: Path, encoding: str | None = None) -> str:
    """The text of a file: `read_text(Path("cases.csv"))`. Raises `EncodingError` if `encoding` would be a guess."""
    data = path.read_bytes()
    cause = f"is not {encoding} text" if encoding else "is not UTF-8 text, and its encoding cannot be identified"
    with suppress(UnicodeError, LookupError):
        if name := encoding or _detect_encoding(data):
            if "\0" not in (text := data.decode(name)):
                return text.lstrip("\ufeff")
            cause = "contains a NUL character, so it is binary, or UTF-16 with no byte-order mark"
    raise EncodingError(f'{path} {cause}. Save it as UTF-8 (in Excel, "CSV UTF-8").')


def _detect_encoding(data: bytes) -> str | None:
    if data.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if _is_utf8(data):
        return "utf-8"
    from chardet import detect_all

    # ASCII cells are left out, because they make every file look like English in cp1252.
    cells = [cell for cell in re.split(rb"[,;\t\r\n]", data) if not cell.isascii()]
    sample, names = b"\n".join(cells), [*MIN_CONFIDENCE_RATIOS, *OTHER_ENCODINGS.split()]
    best, *others = detect_all(sample, ignore_threshold=True, include_encodings=names, compat_names=False)
    name = best["encoding"]
    if name not in MIN_CONFIDENCE_RATIOS or sum(byte > 127 for byte in sample) < MIN_NON_ASCII_BYTES:
        return None
    if name == "cp1252" and any(map(_is_utf8, cells)):  # a UTF-8 file to which another program appended
        return None
    min_confidence = best["confidence"] / MIN_CONFIDENCE_RATIOS[name]
    plausible = [name, *(str(each["encoding"]) for each in others if each["confidence"] >= min_confidence)]
    return name if len({sample.decode(each, "replace") for each in plausible}) == 1 else None


def _is_utf8(data: bytes) -> bool:
    return data.decode("utf-8", "ignore").encode() == data


def encode_json_line(value: Any) -> bytes:
    """One line of a JSON Lines file. A lone surrogate, which a model can emit, is written as an escape sequence."""
    return (_encode_json(value) + "\n").encode("utf-8", "backslashreplace")


def write_atomically(path: Path, content: bytes) -> None:
    """Replace a file in one step, so that an interruption or a concurrent writer leaves one complete version.

    An existing file keeps its permissions, and a symbolic link keeps pointing to it.
    """
    target = path.resolve()
    if target.exists() and not target.is_file():
        raise OSError(f"{path} is not a regular file. Give the path of a file to write.")
    target.parent.mkdir(parents=True, exist_ok=True)
    mode = stat.S_IMODE(target.stat().st_mode) if target.exists() else None
    temporary_path = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        temporary_path.touch(0o666 if mode is None else 0o600, exist_ok=False)
        with temporary_path.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if mode is not None:
            temporary_path.chmod(mode)
        temporary_path.replace(target)
    finally:
        temporary_path.unlink(missing_ok=True)


def write_unless_edited(path: str | os.PathLike[str], content: bytes, kind: str) -> None:
    """Write a file, and its checksum in a hidden file that later proves that it is an unedited file of this kind."""

    def compute_checksum(data: bytes) -> bytes:
        return f"{kind} {hashlib.sha256(data).hexdigest()}".encode()

    file = Path(path).expanduser().resolve()
    checksum_file = file.with_name(f".{file.name}.sha256")
    checksum = checksum_file.read_bytes() if checksum_file.is_file() else None
    existing = file.read_bytes() if file.is_file() else None
    if file.exists() and (
        existing is None or (existing not in (b"", content) and compute_checksum(existing) != checksum)
    ):
        raise FileExistsError(
            f"{path} was edited or is not a saved {kind}, so it was kept. Use another path, or delete it."
        )
    write_atomically(file, content)
    write_atomically(checksum_file, compute_checksum(content))


def remove_control_characters(text: str) -> str:
    """The text without terminal escape codes and lone surrogates, so that it is safe to print."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "", text).encode("utf-8", "backslashreplace").decode()
