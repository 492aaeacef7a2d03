"""Keep a learner's copy of the course up to date, without ever overwriting their work."""

import hashlib
import json
from itertools import count
from pathlib import Path

from course_lib.adapters.text_files import write_atomically
from course_lib.teaching.checks import VERDICT_MIME

COURSE_DIRECTORIES = ("notebooks", "exercises", "solutions")
# For each file, what the course last handed out: {"version": 1, "files": {name: {"content": ..., "bytes": ...}}}
MANIFEST = ".agent-course.json"
FIRST_MANIFEST = Path(__file__).parents[1] / "data" / "manifest-0.1.0.json"  # that release wrote none of its own


def update_course_copy(source: Path, directory: Path) -> list[str]:
    """Bring `directory` up to date with the course in `source`. Returns a line for each thing that was done.

    update_course_copy(get_course_directory(), Path("agent-course"))  # ["Updated notebooks/04_orchestrator.ipynb", ...]
    """
    if (previous := _load_manifest(directory)) is None:
        return ["A later version of the course made this directory, so it was left as it is. Upgrade the course."]
    is_new, current, changes = not directory.exists(), build_manifest(source), []
    for name, new in current.items():
        old, target = previous.get(name, {}), directory / name
        if not target.exists():
            write_atomically(target, (source / name).read_bytes())
            changes.append(f"Added {name}")
        elif new["bytes"] not in (old.get("bytes"), _hash_bytes(target.read_bytes())):
            destination = _find_unedited_path(directory, name, unedited_hashes={old.get("content"), new["content"]})
            if destination == name:
                write_atomically(target, (source / name).read_bytes())
                changes.append(f"Updated {name}")
            elif new["content"] != old.get("content"):  # new outputs alone are not worth a second file
                write_atomically(directory / destination, (source / name).read_bytes())
                changes.append(f"Kept your {name}. The new version is beside it: {Path(destination).name}")
    for name in sorted((previous.keys() - current.keys()).intersection(list_course_files(directory))):
        if hash_content(directory, name) == previous[name].get("content"):
            (directory / name).unlink()
            changes.append(f"Removed {name}, which is no longer in the course")
    if current != previous or not (directory / MANIFEST).exists():
        write_atomically(directory / MANIFEST, json.dumps({"version": 1, "files": current}, indent=1).encode())
    return [f"Copied {len(current)} files."] if is_new else changes or ["It is up to date."]


def list_course_files(directory: Path) -> list[str]:
    """The names of a course's files, without hidden ones such as Jupyter's checkpoints."""
    names = [
        file.relative_to(directory)
        for part in COURSE_DIRECTORIES
        for file in (directory / part).rglob("*")
        if file.is_file()
    ]
    return sorted(name.as_posix() for name in names if not any(step.startswith(".") for step in name.parts))


def build_manifest(directory: Path) -> dict[str, dict[str, str]]:
    """Two hashes for each file: one that only an edit changes, and one that any change does."""
    return {
        name: {"content": hash_content(directory, name), "bytes": _hash_bytes((directory / name).read_bytes())}
        for name in list_course_files(directory)
    }


def hash_content(directory: Path, name: str) -> str:
    """A hash that changes with a notebook's text, tags and exercise results, and not when it is merely run."""
    raw = (directory / name).read_bytes()
    try:
        cells = [cell for cell in json.loads(raw)["cells"] if "".join(cell["source"]).strip() or cell.get("outputs")]
        content = [[cell["cell_type"], "".join(cell["source"]), cell["metadata"].get("tags", [])] for cell in cells]
        if name.startswith("exercises/"):
            outputs = [output.get("data", {}) for cell in cells for output in cell.get("outputs", [])]
            verdicts = [data[VERDICT_MIME] for data in outputs if VERDICT_MIME in data]
            content += [verdict for verdict in verdicts if verdict["state"] != "not attempted"]
    except (ValueError, LookupError, TypeError, AttributeError):  # a picture, or a damaged notebook
        return _hash_bytes(raw)
    return _hash_bytes(json.dumps(content).encode())


def _find_unedited_path(directory: Path, name: str, unedited_hashes: set[str | None]) -> str:
    """The first of x.ipynb, x.new.ipynb, x.new2.ipynb, ... that holds no work."""
    destination, path, numbers = name, Path(name), count(1)
    while (directory / destination).exists() and hash_content(directory, destination) not in unedited_hashes:
        number = next(numbers)
        destination = path.with_suffix(f".new{number if number > 1 else ''}{path.suffix}").as_posix()
    return destination


def _load_manifest(directory: Path) -> dict[str, dict[str, str]] | None:
    """The stored manifest, or None if its format is unknown. A default is safe: a mismatch counts as an edit."""
    try:
        manifest = json.loads((directory / MANIFEST).read_bytes())
        if manifest["version"] != 1:
            return None
        return {name: dict(hashes) for name, hashes in manifest["files"].items()}
    except (FileNotFoundError, ValueError, LookupError, TypeError, AttributeError):
        return json.loads(FIRST_MANIFEST.read_bytes())["files"]


def _hash_bytes(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
