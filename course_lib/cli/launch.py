"""Open the course in JupyterLab."""

import argparse
import sys
from pathlib import Path

from course_lib.cli import course_copy
from course_lib.model import ModelError, local

PACKAGE = Path(__file__).parents[1]
PACKED_LESSONS = PACKAGE / "lessons"  # only in a wheel; a checkout keeps the lessons beside the package
FIRST_LESSON = "notebooks/00_start_here.ipynb"
SOURCE_LANGUAGE = "en"  # the language of notebooks/ itself


def get_course_directory() -> Path:
    """The directory that holds notebooks/, exercises/ and solutions/ as they were shipped."""
    return PACKED_LESSONS if PACKED_LESSONS.is_dir() else PACKAGE.parent


def get_edition_directory(language: str) -> Path:
    """Where a language's lessons are, within the course. Any directory of notebooks/ with a lesson 00 is a language.

    get_edition_directory("ko")  # Path("notebooks/ko")
    """
    translated = sorted((get_course_directory() / "notebooks").glob(f"[!.]*/{Path(FIRST_LESSON).name}"))
    known = {SOURCE_LANGUAGE: Path("notebooks")} | {
        first.parent.name: first.parent.relative_to(get_course_directory()) for first in translated
    }
    if language not in known:
        raise ValueError(f"The course has no edition in {language!r}. Choose from: {', '.join(known)}.")
    return known[language]


def find_learner_directory() -> Path:
    """The copy of the course that we are standing in, or else ./agent-course."""
    working_directory = Path.cwd()
    for directory in (working_directory, *working_directory.parents):
        if (directory / course_copy.MANIFEST).exists() or (directory / FIRST_LESSON).exists():
            return directory
    return working_directory / "agent-course"


def prepare_course(directory: Path, arguments: list[str]) -> list[str]:
    """Bring the course in `directory` up to date. Returns the options with which Jupyter opens it, `arguments` last."""
    parser = argparse.ArgumentParser(prog="agent-course", add_help=False, allow_abbrev=False)
    parser.add_argument("--lang", default=SOURCE_LANGUAGE)
    course_options, jupyter_options = parser.parse_known_args(arguments)
    try:
        first = get_edition_directory(course_options.lang) / Path(FIRST_LESSON).name
    except ValueError as error:
        parser.error(str(error))
    if not (directory / PACKAGE.name / "cli" / "launch.py").exists():  # a checkout is for git to update
        try:
            changes = course_copy.update_course_copy(get_course_directory(), directory)
        except OSError as error:
            parser.exit(2, f"The course could not be copied to {directory}: {error}\nMend that, or start elsewhere.\n")
        print(f"Your copy of the course is in {directory}", *changes, sep="\n  ", flush=True)
    defaults = {
        "--ServerApp.root_dir": str(directory),
        "--LabApp.default_url": f"/lab/tree/{first.as_posix()}",
        "--ServerApp.allow_root": "True",  # in a container, root is often the only user; the token is still needed
        # Without these, JupyterLab would greet the learner with a question about news, and reach for the internet.
        "--LabApp.app_settings_dir": str(PACKAGE / "data" / "jupyterlab"),
        "--LabApp.news_url": "None",
        "--LabApp.check_for_updates_class": "jupyterlab.NeverCheckForUpdate",
    }
    given_names = {option.partition("=")[0] for option in jupyter_options}
    return [f"{name}={value}" for name, value in defaults.items() if name not in given_names] + jupyter_options


def open_course(arguments: list[str]) -> None:
    """Start the local model if it is installed, then run JupyterLab until it is shut down."""
    options = prepare_course(
        find_learner_directory() if get_course_directory() == PACKED_LESSONS else get_course_directory(), arguments
    )
    try:
        if local.is_installed() and local.is_enabled():
            local.start_server()
    except ModelError as error:
        print(f"{error}\nThe lessons will run from their recordings.", file=sys.stderr)
    from jupyterlab.labapp import main as jupyterlab

    jupyterlab(options)
