"""Find, read and write the notebooks of a checkout."""

import hashlib
import json
from collections import Counter
from pathlib import Path
from typing import Any

from course_lib.adapters.text_files import write_atomically

KEPT_CELL_METADATA = ("tags", "slideshow", "translates")


class AuthoringError(Exception):
    """An error that the author must fix, described by its message."""


def find_checkout() -> Path:
    """Return the root of the checkout that contains the working directory."""
    working_directory = Path.cwd().resolve()
    for directory in (working_directory, *working_directory.parents):
        if (directory / "solutions").is_dir() and (directory / "course_lib").is_dir():
            return directory
    raise AuthoringError(
        "Run this in a checkout of the course: the directory that contains solutions/ and course_lib/."
    )


def list_notebooks(root: Path) -> list[Path]:
    """List the English notebooks under `root` whose outputs are stored."""
    return sorted([*root.glob("notebooks/*.ipynb"), *root.glob("solutions/*.ipynb")])


def read_notebook(path: Path) -> Any:
    """Read a notebook."""
    import nbformat

    try:
        return nbformat.read(path, as_version=4)
    except (OSError, ValueError) as error:
        raise AuthoringError(f"Cannot read the notebook {path}: {error}") from None


def save_notebook(notebook: Any, path: Path) -> None:
    """Write a notebook."""
    import nbformat

    write_atomically(path, (nbformat.writes(notebook) + "\n").encode())


def normalize_notebook(notebook: Any) -> None:
    """Remove metadata that varies between runs or machines, and derive each cell's id from its source."""
    kernel = {"display_name": "Python 3 (ipykernel)", "language": "python", "name": "python3"}
    notebook.update(metadata={"kernelspec": kernel, "language_info": {"name": "python"}}, nbformat_minor=5)
    source_counts: Counter[str] = Counter()
    for cell in notebook.cells:
        source_counts[cell.source] += 1
        cell.id = hash_value([cell.source, source_counts[cell.source]])
        cell.metadata = {key: value for key, value in cell.metadata.items() if key in KEPT_CELL_METADATA and value}


def hash_value(value: Any) -> str:
    """Return the first 12 hex digits of the SHA-256 hash of `value` serialized as JSON."""
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:12]
