"""Convert a Word document to HTML that contains only the text that Word shows as current."""

import html
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from course_lib.adapters.extras import import_extra

W = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
OMITTED_TAGS = {"del", "moveFrom", "Fallback"}  # a Fallback repeats a text box for older programs
HIDING_PROPERTIES = ("vanish", "strike", "dstrike")
CHARACTERS = {"tab": " ", "ptab": " ", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
Styles = dict[str | None, Any]


def convert_word_to_html(path: Path) -> str:
    """The body of a .docx file, with its tracked changes accepted: `convert_word_to_html(Path("rules.docx"))`."""
    document = import_extra("docx", "documents").Document(str(path))
    styles = {style.get(f"{W}styleId"): style for style in document.styles.element.iter(f"{W}style")}
    return _convert_blocks(document.element.body, styles)


def _find_elements(parent: Any, *tags: str) -> Iterator[Any]:
    """The outermost descendants with one of `tags`, through any wrapper: an insertion, a content control, a link."""
    for child in parent.iterchildren("*"):
        tag = child.tag.rpartition("}")[2]
        if tag in tags:
            yield child
        elif tag not in OMITTED_TAGS:
            yield from _find_elements(child, *tags)


def _get_property(path: str, styles: Styles, *elements: Any) -> str | None:
    """The value at `path`, such as "rPr/vanish", on the first of `elements` that sets it or whose style does."""
    for element in elements:
        for _ in range(len(styles) + 1):  # bounds a cycle of styles
            if (setting := element.find(W + path.replace("/", f"/{W}"))) is not None:
                return setting.get(f"{W}val", "1")
            paths = (f"{W}rPr/{W}rStyle", f"{W}pPr/{W}pStyle", f"{W}basedOn")
            style_ids = [reference.get(f"{W}val") for each in paths for reference in element.findall(each)]
            if not style_ids or (element := styles.get(style_ids[0])) is None:
                break
    return None


def _is_enabled(path: str, styles: Styles, *elements: Any) -> bool:
    return _get_property(path, styles, *elements) not in (None, "0", "false", "off")


def _convert_blocks(parent: Any, styles: Styles) -> str:
    blocks = (
        _convert_table(element, styles) if element.tag == f"{W}tbl" else _convert_paragraph(element, styles)
        for element in _find_elements(parent, "p", "tbl")
    )
    return "\n".join(filter(None, blocks))


def _convert_paragraph(paragraph: Any, styles: Styles) -> str:
    text, text_boxes, is_bold = "", "", True
    for run in _find_elements(paragraph, "r"):
        if any(_is_enabled(f"rPr/{name}", styles, run, paragraph) for name in HIDING_PROPERTIES):
            continue
        for element in _find_elements(run, "t", "txbxContent", *CHARACTERS):
            if element.tag == f"{W}txbxContent":
                text_boxes += _convert_blocks(element, styles)
            else:
                text += CHARACTERS.get(element.tag.removeprefix(W), element.text or "")
                is_bold &= not (element.text or "").strip() or _is_enabled("rPr/b", styles, run, paragraph)
    if not text.strip():
        return text_boxes
    content = html.escape(text, quote=False).replace("\n", "<br>")
    style_name = (_get_property("name", styles, paragraph) or "").lower()
    outline_level = 0 if style_name == "title" else int(_get_property("pPr/outlineLvl", styles, paragraph) or 9)
    if outline_level < 9:  # 9 is body text
        tag = f"h{min(outline_level + 1, 6)}"
        return f"<{tag}>{content}</{tag}>{text_boxes}"
    if _is_enabled("pPr/numPr/numId", styles, paragraph):
        style_depth = re.fullmatch(r"list \w+ (\d)", style_name)  # as in the built-in style List Bullet 2
        depth = int(_get_property("pPr/numPr/ilvl", styles, paragraph) or 0) + int(style_depth[1] if style_depth else 1)
        return f"{'<ul>' * depth}<li>{content}</li>{'</ul>' * depth}{text_boxes}"
    return f"<p><strong>{content}</strong></p>{text_boxes}" if is_bold else f"<p>{content}</p>{text_boxes}"


def _convert_table(table: Any, styles: Styles) -> str:
    rows = []
    content_by_column: dict[int, str] = {}
    for row in _find_elements(table, "tr"):
        if _is_enabled("trPr/del", styles, row) or _is_enabled("trPr/hidden", styles, row):
            continue
        tag = "th" if _is_enabled("trPr/tblHeader", styles, row) else "td"
        column_index = int(_get_property("trPr/gridBefore", styles, row) or 0)
        cells = [f'<{tag} colspan="{column_index}"></{tag}>'] if column_index else []
        for cell in _find_elements(row, "tc"):
            if _get_property("tcPr/vMerge", styles, cell) in (None, "restart"):  # otherwise it continues the cell above
                content_by_column[column_index] = _convert_blocks(cell, styles)
            span = int(_get_property("tcPr/gridSpan", styles, cell) or 1)
            cells.append(f'<{tag} colspan="{span}">{content_by_column.get(column_index, "")}</{tag}>')
            column_index += span
        rows.append(f"<tr>{''.join(cells)}</tr>")
    return f"<table>{''.join(rows)}</table>" if any(content_by_column.values()) or len(rows) > 1 else ""
