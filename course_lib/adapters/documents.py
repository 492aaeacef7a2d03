"""Read a directory of text, PDF and Word documents as pages, each with a title and a text."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from course_lib.adapters.extras import MissingExtraError, import_extra
from course_lib.adapters.markdown import parse_markdown
from course_lib.adapters.text_files import read_text
from course_lib.adapters.word import convert_word_to_html

SUPPORTED_SUFFIXES = (".md", ".markdown", ".txt", ".pdf", ".docx")
# These raise an error, because skipping one would silently leave its facts out of the index.
REJECTED_SUFFIXES = (
    ".doc",
    ".odt",
    ".rtf",
    ".pages",
    ".hwp",
    ".hwpx",
    ".ppt",
    ".pptx",
    ".odp",
    ".htm",
    ".html",
    ".epub",
)
FORMAT_NAMES = ".md, .txt, .pdf or .docx"
DATA_URI = re.compile(
    r"""\bdata:[a-z]+/[^\s,]{1,100},  # the media type and encoding
        [^\s)"'>]*+                 # the content
        (?:\s++[a-z0-9+/=]{40,}+)*+ # further lines of wrapped base64""",
    re.IGNORECASE | re.VERBOSE,
)
EMPTY_IMAGE = re.compile(r"!\[[^\[\]]*+\]\(\s*+\)")
FRONT_MATTER = re.compile(r"\A---\n[\w-]+:.*\n(?:.+\n)*?---$", re.MULTILINE)
# A PDF page is a scan if images cover this fraction of it, and it has less text than a stamp or a footer has.
MIN_SCAN_COVERAGE = 0.25
MAX_SCAN_TEXT_LENGTH = 80


class ScannedPageError(ValueError):
    """A PDF has pages whose text is an image. The message names the file and the pages."""


def read_documents(directory: Path) -> list[dict[str, str]]:
    """Every document in `directory` and below it. The title is a leading `# heading`, or else the file name.

    Documents that share a title or a file name have their path in the title, as in "berlin/hours".

    read_documents(Path("documents"))[0]["title"]
    """
    if not directory.is_dir():
        raise ValueError(
            f"{directory} is not a directory. Give a directory of {FORMAT_NAMES} files, or a list of pages."
        )
    paths = sorted(_find_documents(directory, set(directory.resolve().parents)), key=Path.as_posix)
    if not paths:
        raise ValueError(f"{directory} contains no {FORMAT_NAMES} file. Save the documents in one of those formats.")
    pages = [_read_page(path) for path in paths]
    names = [
        {_normalize_name(path.stem), _normalize_name(page["title"])} for path, page in zip(paths, pages, strict=True)
    ]
    name_counts = Counter(name for page_names in names for name in page_names)
    for path, page, page_names in zip(paths, pages, names, strict=True):
        if any(name_counts[name] > 1 for name in page_names):
            location = path.relative_to(directory).with_suffix("").as_posix()
            page["title"] = location if len(page_names) == 1 else f"{location}: {page['title']}"
    return pages


def _normalize_name(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", unicodedata.normalize("NFC", name).casefold())


def _find_documents(directory: Path, visited: set[Path]) -> Iterator[Path]:
    """The documents in and below `directory`. Links are followed, except to a directory in `visited`."""
    if directory.resolve() in visited:
        return
    visited.add(directory.resolve())
    for path in sorted(directory.iterdir(), key=lambda path: (path.is_symlink(), path.name)):
        if path.name.startswith((".", "~$")):  # ~$ is a Word lock file
            continue
        if path.is_dir():
            yield from _find_documents(path, visited)
        elif path.suffix.lower() in SUPPORTED_SUFFIXES + REJECTED_SUFFIXES and path.is_file():
            yield path


def _read_page(path: Path) -> dict[str, str]:
    text = FRONT_MATTER.sub("", remove_embedded_files(read_document(path))).strip()
    first_line, _, body = text.partition("\n")
    # A heading with an unclosed comment stays in the text, where the parser sees the whole comment.
    if first_line.startswith("# ") and body and first_line.count("<!--") == first_line.count("-->"):
        headings = parse_markdown(first_line).children
        return {"title": headings[0].text if headings else path.stem, "text": body.strip()}
    return {"title": path.stem.strip(), "text": text}


def read_document(path: Path) -> str:
    """The text of a file, as Markdown or, for Word, HTML. Raises `ValueError` when it cannot be extracted.

    read_document(Path("handbook.pdf"))
    """
    suffix = path.suffix.lower()
    if suffix in REJECTED_SUFFIXES:
        raise ValueError(f"{path} has an unsupported format. Save it as {FORMAT_NAMES}, or remove it.")
    if suffix not in (".pdf", ".docx"):
        return "\n".join(read_text(path).splitlines())
    try:
        text = _extract_pdf_text(path) if suffix == ".pdf" else convert_word_to_html(path)
    except (MissingExtraError, ScannedPageError):
        raise
    except Exception as error:  # a corrupt file can raise any exception in its parser
        advice = "Save it again, with no password, or remove it."
        raise ValueError(f"{path} cannot be opened ({type(error).__name__}). {advice}") from error
    if not text.strip():
        raise ValueError(f"{path} contains no text. If it is a scan, run text recognition (OCR) on it, or remove it.")
    return text


def remove_embedded_files(text: str) -> str:
    """`text` without the images and other files that Markdown and HTML embed as data URIs.

    remove_embedded_files("![logo](data:image/png;base64,iVBORw0K)Open daily.")  # "Open daily."
    """
    return EMPTY_IMAGE.sub("", DATA_URI.sub("", text)) if "data:" in text.lower() else text


def _extract_pdf_text(path: Path) -> str:
    pages = [_read_pdf_page(page) for page in import_extra("pypdf", "documents").PdfReader(path).pages]
    scanned_numbers = [
        str(number)
        for number, (text, image_coverage) in enumerate(pages, 1)
        if image_coverage >= MIN_SCAN_COVERAGE and len(text) < MAX_SCAN_TEXT_LENGTH
        if not (number == 1 and text and len(pages) > 1)  # a cover often has a picture and a short title
    ]
    if scanned_numbers:
        raise ScannedPageError(
            f"{path} has an image in place of text on page {', '.join(scanned_numbers[:10])}. "
            "Run text recognition (OCR) on the file, or remove those pages."
        )
    return "\n".join(text for text, _ in pages)  # a sentence can continue on the next page


def _read_pdf_page(page: Any) -> tuple[str, float]:
    """The text of a page, and the fraction of its area that images cover."""
    image_areas = []

    def record_image_area(operator: bytes, _operands: Any, matrix: list[float], _text_matrix: Any) -> None:
        if operator in (b"Do", b"INLINE IMAGE"):  # an image is a unit square, transformed by `matrix`
            image_areas.append(abs(matrix[0] * matrix[3] - matrix[1] * matrix[2]))

    text = page.extract_text(visitor_operand_before=record_image_area)
    return text.strip(), sum(image_areas) / abs(page.mediabox.width * page.mediabox.height)
