"""Parse Markdown, and the HTML in it, into a tree of blocks that contains only the visible text."""

import copy
import html
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cache
from itertools import groupby
from typing import Any, Literal

HIDDEN_SELECTOR = "del, s, strike, script, style, template, head, [hidden]"
HIDDEN_STYLE = re.compile(r"display\s*:\s*none|visibility\s*:\s*hidden|line-through", re.IGNORECASE)
INLINE_TAG_NAMES = "a abbr b br cite code del em font i img ins kbd mark q s small span strike strong sub sup time u"
INLINE_TAGS = set(INLINE_TAG_NAMES.split())
# Text without any of these is plain prose, for which the parser would take most of the indexing time.
INLINE_MARKUP = re.compile(r"<[A-Za-z!]|\||`|\*\*|~~|&#?\w+;")
BLOCK_MARKUP = re.compile(r"\n[ \t]*(?:[-+*#>=_\[]|1[.)]\s)")
QUESTION_MARKER = re.compile(r"(?:Q|Question|질문|문)\s?\d*\s?[:.)：]")
BULLET = re.compile(r"[•◦▪‣●○■□·ㆍ①-⑳\uf0a7\uf0b7]|(?:\d{1,2}|[a-z가나다라마바사아])[.)]\s")  # U+F0xx: Word's bullets
BLOCK_BOUNDARY = re.compile(
    rf"""\n(?:\s*\n                                       # a blank line
    |[ \t]*(?={QUESTION_MARKER.pattern})
    |(?:(?<=[.:?!]\n)|(?!\d+\W\s[a-z]))             # not a wrapped line, such as "2) and"
     [ \t]*(?={BULLET.pattern}))""",
    re.VERBOSE,
)
QUESTION_LINE = re.compile(r"^(?=[^a-z\n].*[?？] *$)", re.MULTILINE)
LINK_COMMENT = re.compile(r"^\[[^\]\n]*\]: *(?:#|<>)(?: .*)?$", re.MULTILINE)  # [//]: # (a comment)
MAX_LABEL_LENGTH = 60  # characters; a shorter paragraph with no full stop is a label for what follows
MAX_SPAN = 100  # the limit on a table cell's colspan and rowspan


@dataclass(frozen=True)
class Block:
    """A unit of text, and the blocks that it introduces: `Block("paragraph", "We sell:", [Block("item", "- tea")])`."""

    kind: Literal["heading", "question", "paragraph", "item", "row", "cell"]
    text: str
    children: list["Block"] = field(default_factory=list)


class Level(IntEnum):
    """Outline levels below the headings, which are 1 to 6. A block contains the next blocks of a greater level."""

    BOLD_LINE = 7
    MARKED_QUESTION = 8
    QUESTION = 9
    LEAD_IN = 10
    LABEL = 11
    PARAGRAPH = 12
    ITEM = 13


Outline = Iterator[tuple[int, Block]]


def parse_markdown(text: str) -> Block:
    """The root block of a document. Comments, and hidden or struck-out text, are omitted.

    parse_markdown("## Fees\\nA year costs 18 euros.").children[0].text  # "Fees"
    """
    if not (INLINE_MARKUP.search(text) or BLOCK_MARKUP.search(f"\n{text}")):
        return Block("heading", "", _build_tree(_read_paragraphs(text)))
    # An inline tag with no matching start or end tag, such as <Enter>, is text.
    tag_names = set(re.findall(r"<(\w+)", text.lower())) & set(re.findall(r"</(\w+)", text.lower())) | {"br", "img"}
    markup = _build_parser().render(LINK_COMMENT.sub("", text), {"tag_names": tag_names})
    return Block("heading", "", _build_tree(_read_elements(_parse_html(markup))))


def _parse_html(markup: str) -> Any:
    """The visible elements of `markup`."""
    from bs4 import BeautifulSoup

    soup = BeautifulSoup(f"{markup}\n", "html.parser")
    for element in [*soup.select(HIDDEN_SELECTOR), *soup.find_all(style=HIDDEN_STYLE)]:
        element.extract()
    for element in soup.find_all("br"):
        element.replace_with("\n")
    for element in soup.find_all(lambda element: element.name not in INLINE_TAGS):
        element.insert(0, " ")  # separates the text of adjacent blocks in get_text()
        element.append(" ")
    return soup


@cache
def _build_parser() -> Any:
    """A Markdown parser that keeps syntax that is common in plain text: `2*3*4`, `<Enter>`, backslashes and URLs."""
    from markdown_it import MarkdownIt

    def render_tag(_renderer: Any, tokens: Any, index: int, _options: Any, environment: dict[str, Any]) -> str:
        source = tokens[index].content
        name = re.split(r"[\s/]", source.lower().strip("</>"))[0]
        return source if name.startswith("!") or name in environment["tag_names"] else html.escape(source)

    def render_emphasis(_renderer: Any, tokens: Any, index: int, *_: Any) -> str:
        return tokens[index].markup

    def render_item(_renderer: Any, tokens: Any, index: int, *_: Any) -> str:
        return f'<li data-marker="{tokens[index].info}.">' if tokens[index].info else "<li>"

    parser = MarkdownIt("commonmark", {"maxNesting": 100}).enable(["table", "strikethrough"])
    parser.disable(["code", "escape", "link", "image", "reference", "newline"])
    parser.add_render_rule("html_inline", render_tag)
    parser.add_render_rule("em_open", render_emphasis)
    parser.add_render_rule("em_close", render_emphasis)
    parser.add_render_rule("list_item_open", render_item)
    return parser


def _build_tree(outline: Iterable[tuple[int, Block]]) -> list[Block]:
    """Nest each block under the nearest earlier block of a lower level."""
    root = Block("heading", "")
    stack = [(0, root)]
    for level, block in outline:
        previous_level, previous = stack[-1]
        closed_level = level
        if (
            previous.kind == "question"
            and previous_level >= Level.ITEM
            and level > Level.LEAD_IN
            and block.kind != "question"
        ):
            level = closed_level = max(level, previous_level + 1)  # the answer to a numbered question
        elif Level.QUESTION <= level <= Level.PARAGRAPH <= previous_level:
            closed_level = Level.QUESTION  # an unmarked question or a lead-in introduces one paragraph or list
        while stack[-1][0] >= closed_level:
            stack.pop()
        stack[-1][1].children.append(block)
        stack.append((level, block))
    return root.children


def _read_elements(parent: Any, item_level: int = Level.ITEM) -> Outline:
    for is_inline, group in groupby(parent.children, lambda node: node.name is None or node.name in INLINE_TAGS):
        if is_inline:
            yield from _read_inline_nodes(list(group))
        else:
            for element in group:
                yield from _read_element(element, item_level)


def _read_element(element: Any, item_level: int) -> Outline:
    if re.fullmatch("h[1-6]|dt|summary", element.name):
        yield from _make_heading(int(element.name[1]) if element.name[0] == "h" else Level.BOLD_LINE, element.text)
    elif element.name == "table" and _has_only_cell_text(element):
        yield from ((item_level, block) for block in _read_table(element))
    elif element.name == "li":
        item = copy.copy(element)  # an item in a merged cell is read more than once
        nested = [child.extract() for child in item.find_all(["ul", "ol", "table"], recursive=False)]
        if text := _get_text(item):
            yield item_level, _make_item(f"{item.get('data-marker', '-')} {text}")
        for child in nested:
            yield from _read_element(child, item_level + 1)
    else:
        yield from _read_elements(element, item_level + (element.name in ("ul", "ol")))


def _read_inline_nodes(nodes: list[Any]) -> Outline:
    """The paragraphs in `nodes`. A first line in bold is a heading, unless it is a sentence."""
    text = "".join(node.text for node in nodes).strip()
    first_line, _, body = text.partition("\n")
    bold_texts = [node.text.strip() for node in nodes if node.name in ("b", "strong")]
    if bold_texts[:1] in ([text], [first_line.strip()]) and not bold_texts[0].endswith((".", "!")):
        yield from _make_heading(Level.BOLD_LINE, bold_texts[0])
        text = "" if bold_texts[0] == text else body
    yield from _read_paragraphs(text)


def _make_heading(level: int, text: str) -> Outline:
    if text := " ".join(text.split()):
        yield level, Block("question" if text.endswith(("?", "？")) or QUESTION_MARKER.match(text) else "heading", text)


def _read_paragraphs(text: str) -> Outline:
    """Classify plain text, as in a PDF, by its markers and its final punctuation."""
    for paragraph in filter(None, map(str.strip, _split_paragraphs(text))):
        if QUESTION_MARKER.match(paragraph):
            question, *answer = re.split(r"(?<=[?？])\s|\n", paragraph, maxsplit=1)
            yield from _make_heading(Level.MARKED_QUESTION, question)
            yield from ((Level.PARAGRAPH, Block("paragraph", each)) for each in answer)
        elif BULLET.match(paragraph):
            yield Level.ITEM, _make_item(paragraph)
        elif rows := _read_delimited_rows(paragraph):
            yield from ((Level.ITEM, row) for row in rows)
        else:
            yield _get_paragraph_level(paragraph), Block("paragraph", paragraph)


def _split_paragraphs(text: str) -> Iterator[str]:
    for paragraph in BLOCK_BOUNDARY.split(text):
        parts = QUESTION_LINE.split(paragraph) if "\n" in paragraph else []
        yield from parts if len(parts) > 2 else [paragraph]  # a single match may be the end of a wrapped question


def _get_paragraph_level(text: str) -> Level:
    if text.endswith(("?", "？")):
        return Level.QUESTION
    if text.endswith((":", "：")):
        return Level.LEAD_IN
    is_sentence = text.rstrip("\"”')").endswith((".", "!", "。"))
    return Level.PARAGRAPH if is_sentence or len(text) > MAX_LABEL_LENGTH or "](" in text else Level.LABEL


def _make_item(text: str) -> Block:
    return Block("question" if text.endswith(("?", "？")) else "item", text)


def _read_delimited_rows(text: str) -> list[Block]:
    """The rows of a plain-text table, whose lines have equally many cells between tabs or pipes. Otherwise none."""
    rows = [line.strip().replace("\t", "|").strip("|").split("|") for line in text.split("\n")]
    if len(rows) < 2 or len(rows[0]) < 2 or any(len(row) != len(rows[0]) for row in rows):
        return []
    markup = "".join(f"<tr><td>{'</td><td>'.join(map(html.escape, row))}</td></tr>" for row in rows)
    return _read_table(_parse_html(f"<table>{markup}</table>").table)


def _has_only_cell_text(table: Any) -> bool:
    """False for an empty table, or one with text outside its cells, as after an unclosed tag."""
    strings = [string for string in table.strings if string.strip()]
    cells = [string.find_parent(["td", "th", "caption"]) for string in strings]
    return bool(table.tr and table.tr.find(["td", "th"], recursive=False)) and all(
        cell and cell.parent.name == ("table" if cell.name == "caption" else "tr") for cell in cells
    )


def _get_text(element: Any) -> str:
    return " ".join(element.text.split())


def _read_table(table: Any) -> list[Block]:
    """A block for each row, in which each cell follows its column name."""
    rows = _expand_merged_cells(table)
    captions = [_get_text(caption) for caption in table.find_all("caption", recursive=False)]
    while len(rows) > 1 and len(rows[0]) > 1 and all(cell is rows[0][0] for cell in rows[0]):
        captions.append(_get_text(rows.pop(0)[0]))
    if all(len(row) == 1 for row in rows):  # a single column is a frame around ordinary blocks
        blocks = _build_tree(entry for row in rows for entry in _read_elements(row[0]))
    else:
        header_count = _count_header_rows(rows)
        columns = zip(*rows[:header_count], strict=False)
        names = [" ".join(dict.fromkeys(map(_get_text, cells))).strip() for cells in columns]
        blocks = [block for row in rows[header_count:] for block in _read_row(row, names)]
        # An unmarked first row of two cells may be a header or data, so it precedes each row as it is.
        if not header_count and len(rows) > 1 and not re.match(r"\W*\d", _get_text(rows[0][-1])):
            captions.append(" | ".join(map(_get_text, rows[0])))
            blocks = blocks[1:]
    return [Block("row", f"{' '.join(captions)}:", blocks)] if any(captions) else blocks


def _expand_merged_cells(table: Any) -> list[list[Any]]:
    """The table's rows, with a merged cell repeated at each position that it covers."""
    grid: dict[int, dict[int, Any]] = {}
    rows = [row for row in table.find_all("tr") if row.find_parent("table") is table]
    for row_index, row in enumerate(rows):
        column_index = 0
        for cell in row.find_all(["td", "th"], recursive=False):
            while column_index in grid.get(row_index, {}):
                column_index += 1
            for index in range(row_index, min(row_index + _get_span(cell, "rowspan"), len(rows))):
                columns = range(column_index, column_index + _get_span(cell, "colspan"))
                grid.setdefault(index, {}).update(dict.fromkeys(columns, cell))
    return [[cells[index] for index in sorted(cells)] for _, cells in sorted(grid.items())]


def _get_span(cell: Any, attribute: str) -> int:
    value = cell.get(attribute, "")
    return max(1, min(int(value), MAX_SPAN)) if value.isdecimal() else 1


def _count_header_rows(rows: list[list[Any]]) -> int:
    first_row = rows[0]
    if len(rows) == 1 or any(cell.table for cell in first_row):
        return 0
    if len(first_row) <= 2 and not all(cell.name == "th" or cell.strong or not _get_text(cell) for cell in first_row):
        return 0
    has_merged_cell = len(set(map(id, first_row))) < len(first_row)  # its columns are named in the second row
    return 2 if has_merged_cell and len(rows) > 2 else 1


def _read_row(row: list[Any], names: list[str]) -> list[Block]:
    """The row's block, or none if it is empty. Its text is the first cell, and its children are the other cells."""
    text, cells = "", []
    for index, cell in enumerate(row):
        name = f"{names[index].rstrip(':')}:" if index < len(names) and names[index] else ""
        if not _get_text(cell) or (index and cell is row[index - 1] and not name):
            continue
        if text or cell.table:
            cells.append(Block("cell", f"| {name}".strip(), _build_tree(_read_elements(cell))))
        else:
            text = f"{name} {_get_text(cell)}".strip()
    return [Block("row", text, cells)] if text or cells else []
