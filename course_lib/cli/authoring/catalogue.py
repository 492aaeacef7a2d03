"""Synchronize a language's .po files with the messages in the source.

A message of any file named lesson01.py goes in lesson01.po, and so on; the rest go in shared.po. A message used in
several files is translated once: in shared.po if it belongs there, and otherwise with the first lesson to use it.
"""

import ast
import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from course_lib.adapters.text_files import write_atomically
from course_lib.cli.authoring.files import AuthoringError

SHARED = "shared"


def extract_messages(source: Path) -> Iterator[str]:
    """Yield the text of each _("..."), question, exercise title and hint in the file `source`, in order."""
    literals: set[ast.AST] = set()
    for node in ast.walk(ast.parse(source.read_bytes())):
        match node:
            case ast.Call(func=ast.Name(id="_"), args=[ast.Constant(value=str()) as literal]):
                literals.add(literal)
            case ast.Call(func=ast.Name(id="_")):
                raise AuthoringError(f"{source}, line {node.lineno}: pass _() a string literal, then use .format().")
            case ast.Call(func=ast.Name(id="Question")):
                literals.update(ast.walk(node))
            case ast.Call(func=ast.Name(id="exercise"), args=[exercise_id, *_]):
                literals.update(set(ast.walk(node)) - {exercise_id})
    constants = [node for node in literals if isinstance(node, ast.Constant)]
    for node in sorted(constants, key=lambda node: (node.lineno, node.col_offset)):
        yield str(node.value)


def build_catalogues(package: Path, language: str) -> dict[Path, Any]:
    """Return the updated catalogues by path. Translations of changed messages become fuzzy or obsolete."""
    from babel.messages import Catalog

    directory = package / "locale" / language
    catalogues = {path.stem: read_catalogue(path) for path in directory.glob("*.po")}
    translated_entries = {
        entry.id: entry for entries in catalogues.values() for entry in entries if entry.id and entry.string
    }
    templates = {name: Catalog() for name in catalogues}
    catalogue_names: dict[str, str] = {}
    for source in sorted(
        package.rglob("*.py"),
        key=lambda path: (_get_catalogue_name(path) != SHARED, _get_catalogue_name(path), path.parts),
    ):
        for text in extract_messages(source):
            catalogue_name = catalogue_names.setdefault(text, _get_catalogue_name(source))
            if catalogue_name not in templates:
                templates[catalogue_name] = Catalog()
            templates[catalogue_name].add(text, locations=[(source.relative_to(package).as_posix(), 0)])
    for name, template in templates.items():
        if name not in catalogues:
            catalogues[name] = _create_catalogue(language)
        entries = catalogues[name]
        for text in (
            translated_entries.keys() & catalogue_names.keys()
        ):  # move each translation to its message's catalogue
            if catalogue_names[text] == name:
                entries[text] = translated_entries[text].clone()
            elif text in entries:
                entries.delete(text)
        entries.update(template, update_creation_date=False)
        entries.obsolete = {text: entry for text, entry in entries.obsolete.items() if entry.string}
        for entry in entries:
            entry.flags &= {"fuzzy"}  # Babel would flag "50% of" as python-format
    return {directory / f"{name}.po": entries for name, entries in sorted(catalogues.items())}


def update_catalogues(package: Path, language: str) -> dict[Path, Any]:
    """Write the files that `build_catalogues` changes."""
    catalogues = build_catalogues(package, language)
    for path, entries in catalogues.items():
        write_catalogue(entries, path)
    return catalogues


def list_untranslated_entries(entries: Any) -> list[str]:
    """List the fuzzy, missing and obsolete messages in `entries`, as "state: text"."""
    pending_entries = [
        ("fuzzy" if entry.string else "missing", entry.id) for entry in entries if entry.fuzzy or not entry.string
    ]
    return [
        f"{state}: {text}"
        for state, text in [*pending_entries, *(("obsolete", text) for text in entries.obsolete)]
        if text
    ]


def read_catalogue(path: Path) -> Any:
    """Read a .po file."""
    from babel.messages.pofile import PoFileError, read_po

    try:
        return read_po(io.BytesIO(path.read_bytes()), abort_invalid=True)
    except (PoFileError, ValueError) as error:
        raise AuthoringError(f"Cannot read {path}: {error}") from None


def write_catalogue(entries: Any, path: Path) -> None:
    """Write a .po file with no line numbers or wrapping, so that it changes only when its messages do."""
    from babel.messages.pofile import write_po

    buffer = io.BytesIO()
    write_po(buffer, entries, width=0, include_lineno=False)
    if not path.exists() or path.read_bytes() != buffer.getvalue():
        write_atomically(path, buffer.getvalue())


def _get_catalogue_name(source: Path) -> str:
    return source.stem if re.fullmatch(r"lesson\d\d", source.stem) else SHARED


def _create_catalogue(language: str) -> Any:
    from babel.messages import Catalog

    header_fields = {"project": "agent-course", "version": "1", "last_translator": "a model"}
    return Catalog(language, header_comment="# See docs/translating.md.", fuzzy=False, **header_fields)  # type: ignore[arg-type]
