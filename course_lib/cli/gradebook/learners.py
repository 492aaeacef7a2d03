"""Work out whose each file is, and what each learner has done."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from course_lib.teaching.checks import Exercise, load_exercises
from course_lib.teaching.saved import (
    ExerciseResult,
    NotebookResults,
    find_notebooks,
    is_hidden,
    is_notebook_candidate,
    select_best_result,
)

LMS_NAME_PATTERNS = [  # how course websites name a download; the groups say who handed it in
    r"(.+)_(\d+)_assignsubmission_file.*",  # Moodle
    r".*?_(.+?)_attempt_\d{4}-\d\d-\d\d.*",  # Blackboard
    r"([^_]+)_(?:late_)?(\d+)_\d{6,}_.*",  # Canvas
]


@dataclass(frozen=True)
class Learner:
    """One row of the gradebook: a result for every exercise in the course, and notes on the files."""

    name: str
    results: dict[str, ExerciseResult]
    notes: list[str]

    @classmethod
    def from_notebooks(cls, name: str, notebooks: list[NotebookResults], directory: Path) -> "Learner":
        found = select_best_result(pair for notebook in notebooks for pair in notebook.results.items())
        notes = [f"{each.path.relative_to(directory).as_posix()}: {each.error}" for each in notebooks if each.error]
        if not found:
            notes.append("No exercise notebook was found.")
        if unknown := sorted(found.keys() - load_all_exercises().keys()):
            notes.append(f"Not in this version of the course: {', '.join(unknown)}.")
        attempt_counts = Counter(
            key
            for each in notebooks
            for key, result in each.results.items()
            if result.verdict and result.state != "not attempted"
        )
        if repeated := sorted({key[:2] for key, count in attempt_counts.items() if count > 1}):
            notes.append(
                f"Several notebooks answer lesson {', '.join(repeated)}, and the best result counts. "
                f"If they are different people's, give each a directory directly in {directory}."
            )
        return cls(name, {key: found.get(key, ExerciseResult("missing")) for key in load_all_exercises()}, notes)

    @property
    def solved(self) -> int:
        return sum(result.state == "right" for result in self.results.values())


@cache
def load_all_exercises() -> dict[str, Exercise]:
    """Every exercise in the course, by id."""
    return {key: exercise for number in range(100) for key, exercise in load_exercises(f"{number:02}").items()}


def group_files_by_learner(directory: Path, output_directory: Path) -> dict[str, list[Path]]:
    """Each learner's files, by name. Every subdirectory but `output_directory` is a learner, even if it is empty."""
    if (directory / "exercises").is_dir() and (directory / "notebooks").is_dir():  # one learner's copy of the course
        return {directory.resolve().name: find_notebooks(directory)}
    files: dict[str, list[Path]] = {}
    spellings: dict[str, str] = {}  # Ana_01_tools.ipynb and ana_02_system_prompt.ipynb are one learner's
    for path in sorted(directory.iterdir()):
        if path.is_dir() and not is_hidden(path.name):
            if (found := find_notebooks(path)) or not output_directory.resolve().is_relative_to(path.resolve()):
                files.setdefault(_parse_lms_name(path.name) or _normalize_name(path.name), []).extend(found)
        elif is_notebook_candidate(path):
            name = parse_learner_name(path.name)
            files.setdefault(spellings.setdefault(name.casefold(), name), []).append(path)
    return dict(sorted(files.items(), key=lambda pair: pair[0].casefold()))


def parse_learner_name(file_name: str) -> str:
    """Whose a file is, when all are in one directory. A file that names nobody gets a row of its own.

    parse_learner_name("01_tools - Ana Silva.ipynb")  # "Ana Silva"
    """
    stem = _normalize_name(re.sub(r"(\.ipynb)?(\.\w+)?$", "", file_name, count=1, flags=re.I))
    name = re.sub(rf"(?<!\d)({_build_lesson_pattern()})(-\d\b)?|\(\d+\)|-Copy\d+|^Copy of ", "", stem, flags=re.I)
    return _parse_lms_name(name) or name.strip(" _-.") or stem


def _parse_lms_name(name: str) -> str:
    matches = (re.fullmatch(pattern, _normalize_name(name), re.I) for pattern in LMS_NAME_PATTERNS)
    return next((" ".join(match.groups()) for match in matches if match), "")


@cache
def _build_lesson_pattern() -> str:
    """A pattern for the names of the exercise notebooks, in a wheel or in a checkout."""
    package = Path(__file__).parents[2]
    paths = [*package.glob("lessons/exercises/*.ipynb")] or [*package.parent.glob("exercises/[0-9][0-9]_*.ipynb")]
    return "|".join(re.escape(path.stem).replace("_", "[_ -]") for path in sorted(paths))


def _normalize_name(name: str) -> str:
    """macOS writes Hangul in file names as separate letters."""
    return unicodedata.normalize("NFC", name)
