import os
import stat
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from course_lib.adapters.text_files import EncodingError, read_text, write_atomically

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions and symbolic links")


def get_mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@posix_only
@pytest.mark.parametrize("mode", [0o600, 0o640, 0o666, 0o755])
def test_write_keeps_the_mode_and_never_exposes_the_content(tmp_path, monkeypatch, mode):
    path, temporary_modes = tmp_path / "log.jsonl", []
    path.write_bytes(b"old")
    path.chmod(mode)
    monkeypatch.setattr(os, "fsync", lambda descriptor: temporary_modes.append(os.fstat(descriptor).st_mode))
    write_atomically(path, b"new")
    assert (path.read_bytes(), get_mode(path)) == (b"new", mode)
    assert [stat.S_IMODE(each) & ~mode for each in temporary_modes] == [0]


def test_write_gives_a_new_file_the_default_mode(tmp_path):
    (tmp_path / "plain").write_bytes(b"")
    write_atomically(tmp_path / "directory" / "new", b"new")
    assert get_mode(tmp_path / "directory" / "new") == get_mode(tmp_path / "plain")


@posix_only
def test_write_follows_a_symbolic_link(tmp_path):
    (tmp_path / "target").write_bytes(b"old")
    (tmp_path / "link").symlink_to("target")
    write_atomically(tmp_path / "link", b"new")
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "target").read_bytes() == b"new"


@posix_only
def test_concurrent_writers_leave_one_complete_version(tmp_path):
    contents = [bytes([index]) * 100_000 for index in range(16)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda content: write_atomically(tmp_path / "file", content), contents))
    assert (tmp_path / "file").read_bytes() in contents
    assert list(tmp_path.iterdir()) == [tmp_path / "file"]


def test_failed_write_keeps_the_old_content(tmp_path):
    (tmp_path / "file").write_bytes(b"old")
    with pytest.raises(TypeError):
        write_atomically(tmp_path / "file", "not bytes")
    assert (tmp_path / "file").read_bytes() == b"old"
    assert list(tmp_path.iterdir()) == [tmp_path / "file"]


def test_write_refuses_a_directory(tmp_path):
    with pytest.raises(OSError, match=tmp_path.name):
        write_atomically(tmp_path, b"new")


def test_binary_file_is_refused_by_name(tmp_path):
    (tmp_path / "image.csv").write_bytes(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR")
    with pytest.raises(EncodingError, match="image.csv"):
        read_text(tmp_path / "image.csv")


KOREAN = "질문,정답\r\n환불이 가능한가요?,30일 이내에 가능합니다\r\n배송비는 얼마인가요?,3000원\r\n"
FRENCH = "Question;Answer\r\nOù est la gare ?;Près du musée\r\nQuel est le prix de l’entrée ?;15 €\r\n"
GERMAN = "Question;Answer\r\nWann öffnet das Geschäft?;Um fünf\r\nWelche Größen gibt es für Kinder?;Zwölf\r\n"
PORTUGUESE = "Question;Answer\r\nQual é o preço da devolução?;Não há custo\r\nOnde fica a estação?;São Paulo\r\n"
ENGLISH = "Question,Answer\r\nWhat’s the price?,£20\r\nIt’s broken – what now?,We’ll replace it\r\n"
ASCII_ROWS = "What time does the shop open on Saturday?,At nine\r\n" * 10_000


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        *((KOREAN, encoding) for encoding in ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp949"]),
        *((text, "cp1252") for text in [FRENCH, GERMAN, PORTUGUESE, ENGLISH]),
        ("What is the capital of Korea?,서울", "cp949"),
        ("q,똠방각하", "cp949"),
        (ASCII_ROWS + KOREAN, "cp949"),
        ("BM +AGE- \x1b[0m <meta charset='latin1'> é", "utf-8"),
        ("", "utf-8"),
    ],
    ids=lambda value: ascii(value[:20]),
)
def test_supported_encodings_are_read(tmp_path, text, encoding):
    (tmp_path / "cases.csv").write_bytes(text.encode(encoding))
    assert read_text(tmp_path / "cases.csv") == text


@pytest.mark.parametrize("prefix", ["", "Question,Answer\nWhat is it?,", ASCII_ROWS], ids=len)
@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Сколько стоит доставка?", "cp1251"),
        ("Москва", "cp1251"),
        ("送料はいくらですか", "shift_jis"),
        ("東京", "shift_jis"),
        ("运费是多少", "gbk"),
        ("北京", "gbk"),
        ("運費是多少", "big5"),
        ("Ile kosztuje wysyłka do Łodzi? Pięć złotych", "cp1250"),
        ("Mağaza kaçta açılıyor?", "cp1254"),
        ("Αθήνα", "cp1253"),
        (FRENCH, "mac-roman"),
        (GERMAN, "cp850"),
        ("Hello", "utf-16-le"),
        *((text, "cp1252") for text in ["Ação", "Zoë", "What’s", "€5", "Größe", "Äpfel", "Nuë Nüsä-Beçvâlü"]),
    ],
    ids=lambda value: ascii(value[:12]),
)
def test_uncertain_encodings_are_read_correctly_or_refused(tmp_path, prefix, text, encoding):
    path = tmp_path / "cases.csv"
    path.write_bytes((prefix + text).encode(encoding))
    assert read_text(path, encoding) == prefix + text
    with suppress(EncodingError):
        assert read_text(path) == prefix + text


def test_file_with_two_encodings_is_refused(tmp_path):
    (tmp_path / "cases.csv").write_bytes(ENGLISH.encode() + FRENCH.encode("cp1252"))
    with pytest.raises(EncodingError, match="cases.csv"):
        read_text(tmp_path / "cases.csv")


@pytest.mark.parametrize("encoding", ["utf-8", "no-such-encoding"])
def test_wrong_explicit_encoding_is_refused(tmp_path, encoding):
    (tmp_path / "cases.csv").write_bytes(KOREAN.encode("cp949"))
    with pytest.raises(EncodingError, match=encoding):
        read_text(tmp_path / "cases.csv", encoding)
