"""Automated rules for what a translation must preserve. Each find_*_faults function returns messages."""

import re
import string
import unicodedata
from collections import Counter

from markdown_it import MarkdownIt

from course_lib.cli.authoring import editions
from course_lib.cli.authoring.files import hash_value, read_notebook

MARKDOWN = MarkdownIt("commonmark").enable("table")
BLOCKS = {"heading_open": "headings", "list_item_open": "list items", "tr_open": "table rows"}


def parse_tokens(text):
    return [part for block in MARKDOWN.parse(text) for part in [block, *(block.children or [])]]


def list_token_contents(text, *token_types):
    return [token.content for token in parse_tokens(text) if token.type in token_types]


def extract_numbers(text):
    """Return the numbers written in digits, except large ones that Korean rescales: 1.7 billion is 17억."""
    text = re.sub(r"[\d.,]+ (thousand|million|billion)", "", editions.LINK.sub("", text))
    return {number.replace(",", "") for number in re.findall(r"\d+(?:,\d{3})*(?:\.\d+)?", text)}


def find_rendering_faults(text):
    """CommonMark does not close bold between a bracket and a letter, and GitHub strikes out text between two tildes."""
    faults = []
    for block in MARKDOWN.parse(re.sub(r"\\[*~]", "", text)):
        plain_text = "".join(token.content for token in block.children or [] if token.type == "text")
        if re.search(r"\*\*|\S\*|\*\S", plain_text):
            faults.append(f"an asterisk shows; write **용어**(term), with the bracket outside: {plain_text[:60]!r}")
        if plain_text.count("~") > 1:
            faults.append(f"two tildes strike text out; write \\~: {plain_text[:60]!r}")
    return faults + ["the text is not in NFC"] * (not unicodedata.is_normalized("NFC", text))


def find_prose_faults(english, translation, translate_link=lambda link: link):
    """Compare `translation` with `english`. `translate_link` maps an English link target to its translated form."""
    faults = [fault for fault in find_rendering_faults(translation) if not find_rendering_faults(english)]
    if translation == english and re.search("[a-z] [a-z]", "".join(list_token_contents(english, "text"))):
        faults.append("it is still in English")
    if missing := extract_numbers(english) - extract_numbers(translation):
        faults.append(f"numbers are missing: {sorted(missing)}")
    if missing := set(list_token_contents(english, "code_inline", "fence")) - set(
        list_token_contents(translation, "code_inline", "fence")
    ):
        faults.append(f"code is missing: {sorted(missing)}")
    if missing := set(map(translate_link, editions.find_links(english))) - set(editions.find_links(translation)):
        faults.append(f"links are missing: {sorted(missing)}")
    missing = Counter(token.type for token in parse_tokens(english)) - Counter(
        token.type for token in parse_tokens(translation)
    )
    return faults + [
        f"{missing[token_type]} of the {name} are missing" for token_type, name in BLOCKS.items() if missing[token_type]
    ]


def find_notebook_faults(english_path, language):
    """Compare a stored translation with the English notebook, cell by cell."""
    path, expected_notebook = (
        editions.get_edition_path(english_path, language),
        editions.build_edition(english_path, language),
    )
    if not path.exists():
        return [f"{path.name} is missing. Run: agent-course exercises"]
    faults, stored_notebook = editions.list_untranslated_cells(expected_notebook), read_notebook(path)
    if [(cell.source, cell.get("outputs")) for cell in stored_notebook.cells] != [
        (c.source, c.get("outputs")) for c in expected_notebook.cells
    ]:
        faults.append("its code, outputs or links are out of date. Run: agent-course exercises")
    sources_by_hash = {hash_value(cell.source): cell.source for cell in read_notebook(english_path).cells}
    for number, cell in enumerate(expected_notebook.cells, 1):
        if cell.cell_type == "markdown" and not editions.list_untranslated_cells({"cells": [cell]}):
            cell_faults = find_prose_faults(
                sources_by_hash[cell.metadata.translates],
                cell.source,
                lambda link: editions.translate_link(link, english_path, language),
            )
            faults += [f"cell {number} {cell.source[:30]!r}: {fault}" for fault in cell_faults]
    return faults


def extract_placeholders(text):
    """Return the format fields of `text`, or None if it is not a valid format string."""
    try:
        fields = {field[1:] for field in string.Formatter().parse(text) if field[1] is not None}
    except ValueError:
        return None
    return fields if all(re.fullmatch(r"[\w.\[\]]*", name) for name, _, _ in fields) else None


def find_message_faults(english, translation):
    """A width, as in {count:7}, may differ between languages."""
    expected, actual = (extract_placeholders(re.sub(r":\d+(?=[.}])", ":", text)) for text in (english, translation))
    faults = [f"the placeholders should be {expected}, not {actual}"] * (expected is not None and actual != expected)
    if missing := set(re.findall("`[^`]+`", english)) - set(re.findall("`[^`]+`", translation)):
        faults.append(f"code is missing: {sorted(missing)}")
    if missing := extract_numbers(re.sub(r"\{.*?\}", "", english)) - extract_numbers(translation):
        faults.append(f"numbers are missing: {sorted(missing)}")
    return faults
