"""Build translated notebooks: the English notebook's code and outputs, with translated markdown cells.

Each markdown cell stores the hash of its English source in the metadata key `translates`.
"""

import difflib
import os
import re
from functools import cache
from pathlib import Path
from typing import Any

from course_lib.adapters.translations import list_languages, load_translations, use_language
from course_lib.cli.authoring.files import hash_value, normalize_notebook, read_notebook, save_notebook
from course_lib.teaching import self_check
from course_lib.teaching.widgets import format_placeholder

TO_TRANSLATE, TO_DELETE = "to-translate", "to-delete"
NOTEBOOK_DIRECTORIES = ("notebooks", "exercises", "solutions")
LINK = re.compile(r"""(?:(?<=\]\()|(?<=src=")|(?<=href="))[^)#"\s]+""")


def list_editions(root: Path) -> list[str]:
    """List the languages that have a directory in notebooks/."""
    return [language for language in list_languages() if (root / "notebooks" / language).is_dir()]


def get_edition_path(english_path: Path, language: str) -> Path:
    """Return the path of the translation of `english_path` into `language`."""
    return english_path.parent / language / english_path.name


def build_edition(english_path: Path, language: str) -> Any:
    """Return the updated translated notebook. Outdated translations are tagged, never dropped."""
    path, notebook = get_edition_path(english_path, language), read_notebook(english_path)
    previous_cells = read_notebook(path).cells if path.exists() else []
    paired, unpaired = _pair_cells(previous_cells, notebook.cells)
    links = _build_link_map(english_path, language)
    for cell_index, cell in enumerate(notebook.cells):
        if cell.cell_type != "markdown":
            _translate_outputs(cell, language)
            continue
        previous_cell = paired.get(cell_index)
        cell.metadata["translates"] = hash_value(cell.source)
        if (
            previous_cell is None
            or previous_cell.metadata.get("translates") != cell.metadata.translates
            or TO_TRANSLATE in _get_tags(previous_cell)
        ):
            cell.metadata["tags"] = [*_get_tags(cell), TO_TRANSLATE]
        if previous_cell is not None and not _is_placeholder(previous_cell):
            cell.source = LINK.sub(lambda link: links.get(link[0], link[0]), previous_cell.source)
    for cell_index, previous_cell in reversed(unpaired):
        if not _is_placeholder(previous_cell):
            previous_cell.metadata["tags"] = [*(tag for tag in _get_tags(previous_cell) if tag != TO_DELETE), TO_DELETE]
            notebook.cells.insert(cell_index, previous_cell)
    normalize_notebook(notebook)
    return notebook


def write_edition(english_path: Path, language: str) -> Path:
    """Update the translated notebook, or create it from `english_path`. Return its path."""
    path = get_edition_path(english_path, language)
    save_notebook(build_edition(english_path, language), path)
    return path


def list_untranslated_cells(notebook: Any) -> list[str]:
    """List the cells tagged to-translate or to-delete, each by number, tag and first 60 characters."""
    cells = enumerate(notebook["cells"], 1)
    tags = (TO_TRANSLATE, TO_DELETE)
    return [
        f"cell {number} {tag}: {cell.source[:60]!r}" for number, cell in cells for tag in tags if tag in _get_tags(cell)
    ]


def find_links(prose: str) -> list[str]:
    """Return the link targets in `prose`, ignoring inline code such as `tools[name](...)`."""
    return LINK.findall(re.sub(r"`[^`\n]*`", "", prose))


def translate_link(link: str, english_path: Path, language: str) -> str:
    """Rewrite `link` relative to the translated notebook, targeting a translated file if one exists."""
    return link if ":" in link else _list_link_targets(link, english_path, language)[0]


def _list_link_targets(link: str, english_path: Path, language: str) -> list[str]:
    """List the translated and English candidate paths for `link`, the preferred one first."""
    root, target = english_path.resolve().parents[1], (english_path.parent / link).resolve()
    top_directory, *remaining_parts = Path(os.path.relpath(target, root)).parts or ["."]
    translated_path = (
        root.joinpath(top_directory, language, *remaining_parts)
        if top_directory in NOTEBOOK_DIRECTORIES
        else target.with_stem(f"{target.stem}.{language}")
    )
    files = (
        [translated_path, target]
        if translated_path.exists() or (top_directory in NOTEBOOK_DIRECTORIES and translated_path.suffix == ".ipynb")
        else [target, translated_path]
    )
    return [Path(os.path.relpath(file, english_path.resolve().parent / language)).as_posix() for file in files]


def _build_link_map(english_path: Path, language: str) -> dict[str, str]:
    """Map each link target that a translation may contain to the preferred target."""
    prose = "\n".join(cell.source for cell in read_notebook(english_path).cells if cell.cell_type == "markdown")
    targets = {link: _list_link_targets(link, english_path, language) for link in find_links(prose) if ":" not in link}
    return {link: candidates[0] for link, candidates in targets.items()} | {
        candidate: candidates[0] for candidates in targets.values() for candidate in candidates
    }


def _pair_cells(previous_cells: list[Any], cells: list[Any]) -> tuple[dict[int, Any], list[tuple[int, Any]]]:
    """Return the translations by index in `cells`, and the unpaired ones with their insertion indexes."""
    previous_keys = [
        cell.metadata.get("translates") if cell.cell_type == "markdown" else cell.source for cell in previous_cells
    ]
    current_keys = [hash_value(cell.source) if cell.cell_type == "markdown" else cell.source for cell in cells]
    unpaired_indexes = [index for index, cell in enumerate(previous_cells) if cell.cell_type == "markdown"]
    paired: dict[int, Any] = {}
    for cell_index, key in enumerate(current_keys):  # match unchanged English source at any index
        if matching_indexes := [index for index in unpaired_indexes if previous_keys[index] == key]:
            unpaired_indexes.remove(matching_indexes[0])
            paired[cell_index] = previous_cells[matching_indexes[0]]
    unpaired = []
    for _opcode, previous_start, previous_end, current_start, current_end in difflib.SequenceMatcher(
        None, previous_keys, current_keys, autojunk=False
    ).get_opcodes():
        available_indexes = [
            cell_index
            for cell_index in range(current_start, current_end)
            if cells[cell_index].cell_type == "markdown" and cell_index not in paired
        ]
        for previous_cell in (
            previous_cells[index] for index in unpaired_indexes if previous_start <= index < previous_end
        ):  # match changed English source within the same diff range
            if available_indexes:
                paired[available_indexes.pop(0)] = previous_cell
            else:
                unpaired.append((current_end, previous_cell))
    return paired, unpaired


def _get_tags(cell: Any) -> list[str]:
    return cell.metadata.get("tags", [])


def _is_placeholder(cell: Any) -> bool:
    """Return whether `cell` is tagged to-translate and still contains the English source."""
    return TO_TRANSLATE in _get_tags(cell) and hash_value(cell.source) == cell.metadata.get("translates")


def _translate_outputs(cell: Any, language: str) -> None:
    """Translate the stored self-check, widget placeholder and progress map outputs of `cell` in place."""
    match = re.search(r'^self_check\("(\d+)"\)', cell.source, re.M)
    for data in (output["data"] for output in cell.get("outputs", []) if "data" in output):
        if match:
            data.update(_render_self_check(match[1], language))
        elif re.search(r"^progress\(\)", cell.source, re.M):
            data.pop("text/html", None)  # the English map, whose relative links do not resolve from this directory
            data["text/plain"] = load_translations(language).get(data["text/plain"], data["text/plain"])
        elif placeholder := _translate_placeholders(language).get(data.get("text/plain")):
            data["text/plain"] = placeholder


@cache
def _translate_placeholders(language: str) -> dict[str, str]:
    translations, pattern = load_translations(language), format_placeholder("{purpose}")
    return {
        format_placeholder(message): translations.get(pattern, pattern).format(purpose=translation)
        for message, translation in translations.items()
    }


def _render_self_check(lesson: str, language: str) -> dict[str, str]:
    with use_language(language):
        page = self_check(lesson)
    return {"text/html": page._repr_html_(), "text/plain": page.text}
