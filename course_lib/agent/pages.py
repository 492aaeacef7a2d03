"""Read the pages to search, and split them into passages and sentences."""

import re
import textwrap
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from course_lib.adapters.documents import read_documents, remove_embedded_files
from course_lib.adapters.markdown import Block, parse_markdown

COURSE_PAGES = Path(__file__).parent.parent / "data" / "pages"
MAX_SENTENCE_LENGTH = 500  # characters; a longer sentence is split between words
MAX_PASSAGE_LENGTH = 2000
ABBREVIATIONS = """approx appt apt assoc asst ave blvd ca capt cf co col corp dept dr esp est etc excl ext fig gen gov
    inc incl jr lt ltd max min mr mrs ms mt no prof rd ref rev sgt sr st tel vol univ vs""".split()  # noqa: SIM905
_SENTENCE_END = re.compile(r"""([.!?]["”')]? |[。！？])""")
_NON_FINAL_STOP = re.compile(r"(?:(?<![\w'’])[^\W\d]|^\d+|\d\. \d\d?)\.$")  # J., e.g., a list's 1., a date's 3. 5.


@dataclass(frozen=True)
class Passage:
    """A page, or a section of a long page."""

    title: str
    sentences: tuple[str, ...]


def read_pages(directory: str | Path = COURSE_PAGES) -> list[dict[str, str]]:
    """Every document in `directory`, as {"title", "text"}: `read_pages()[0]["title"]`."""
    return read_documents(Path(directory).expanduser())


def split_passages(pages: Iterable[Mapping[str, str]]) -> Iterator[Passage]:
    """Split pages into passages, so that one long document cannot match every query."""
    for number, page in enumerate(pages, 1):
        if not (isinstance(page, Mapping) and all(isinstance(page.get(key), str) for key in ("title", "text"))):
            raise ValueError(f'Page {number} must be a dict with a "title" and a "text", both strings.')
        title = " ".join(unicodedata.normalize("NFC", page["title"]).replace("_", " ").split())[:100]
        sentences = split_block(parse_markdown(unicodedata.normalize("NFC", remove_embedded_files(page["text"]))))
        yield from (Passage(title, tuple(group)) for group in _group_texts(sentences, MAX_PASSAGE_LENGTH))


def split_block(block: Block) -> list[str]:
    """The sentences of a block, each after its heading or lead-in. A list, an answer or a table row stays in one."""
    sentences = split_sentences(block.text) if block.kind == "paragraph" else _join_texts(split_sentences(block.text))
    nested: list[str] = []
    for kind, children in groupby(block.children, lambda child: child.kind):
        texts = [text for child in children for text in split_block(child)]
        nested += _join_texts(texts) if kind == "item" or (kind != "row" and block.kind != "heading") else texts
    separator = ": " if block.kind in ("heading", "item") and block.text[-1:].isalnum() else " "
    nested = [separator.join([*sentences[-1:], text]) for text in nested]
    return sentences[:-1] + nested if nested else sentences


def split_sentences(text: str) -> list[str]:
    """The sentences of a text, each on one line. A question stays with its answer."""
    sentences: list[str] = []
    for part in map(str.strip, _SENTENCE_END.sub("\\1\n", " ".join(text.split())).splitlines()):
        if sentences and len(sentences[-1] + part) < MAX_SENTENCE_LENGTH and _is_continuation(sentences[-1], part):
            sentences[-1] += f" {part}"
        else:
            sentences += textwrap.wrap(part, MAX_SENTENCE_LENGTH) if len(part) > MAX_SENTENCE_LENGTH else [part]
    return sentences


def _is_continuation(sentence: str, part: str) -> bool:
    last_word = sentence.rpartition(" ")[2].strip("(.")
    is_abbreviation = last_word.lower() in ABBREVIATIONS or bool(_NON_FINAL_STOP.search(sentence[-8:]))
    is_start = part.lstrip('"“')[:2].istitle() and part[0] != "("  # unlike the rest of "approx. €15" or "incl. VAT"
    return is_abbreviation or ("?" in sentence and part[-1] != "?") or (last_word.isascii() and not is_start)


def _group_texts(texts: list[str], max_length: int) -> list[list[str]]:
    groups: list[list[str]] = []
    for text in texts:
        if not groups or sum(map(len, groups[-1])) + len(text) > max_length:
            groups.append([])
        groups[-1].append(text)
    return groups


def _join_texts(texts: list[str]) -> list[str]:
    return [" ".join(group) for group in _group_texts(texts, MAX_SENTENCE_LENGTH)]
