"""CLI commands for authoring and translating lessons."""

from pathlib import Path
from typing import Annotated

import typer

from course_lib.adapters.translations import list_languages
from course_lib.cli.authoring import catalogue, editions
from course_lib.cli.authoring.files import AuthoringError, find_checkout, list_notebooks, read_notebook
from course_lib.cli.authoring.recording import RECORDINGS, WIDGET_MIME, delete_unused_recordings, record_notebook
from course_lib.cli.authoring.stubs import build_exercise, is_edited, remove_solutions, write_exercise

__all__ = [
    "RECORDINGS",
    "WIDGET_MIME",
    "AuthoringError",
    "list_notebooks",
    "build_exercise",
    "is_edited",
    "read_notebook",
    "remove_solutions",
]

app = typer.Typer(help="Generate the exercises and record the lessons. Run these in a checkout of the course.")


@app.command("exercises")
def run_exercises_command(
    names: Annotated[list[str] | None, typer.Argument(help="Such as 01 or 01_tools. Default: all.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Overwrite exercises that have been edited.")] = False,
) -> None:
    """Generate exercises/ from solutions/, and update the code and outputs of each translated edition."""
    try:
        root = find_checkout()
        for name in names or [""]:
            if not (matching_paths := [path for path in list_notebooks(root) if path.stem.startswith(Path(name).stem)]):
                raise AuthoringError(f"No notebook in notebooks/ or solutions/ has a name that starts with {name!r}.")
            for english_path in matching_paths:
                written_paths = [
                    editions.write_edition(english_path, language) for language in editions.list_editions(root)
                ]
                if english_path.parent.name == "solutions":
                    written_paths += [
                        write_exercise(solution, force=force) for solution in [english_path, *written_paths]
                    ]
                for path in written_paths:
                    pending_count = len(editions.list_untranslated_cells(read_notebook(path)))
                    note = f" (cells for a translator: {pending_count})" if pending_count else ""
                    typer.echo(f"Wrote {path.relative_to(root).as_posix()}{note}")
    except AuthoringError as error:
        raise _report_error(error) from None


@app.command("messages")
def run_messages_command() -> None:
    """Update the .po files of hints, check messages and widget labels from the source."""
    try:
        package = find_checkout() / "course_lib"
        for language in list_languages():
            for path, entries in catalogue.update_catalogues(package, language).items():
                if pending_count := len(catalogue.list_untranslated_entries(entries)):
                    typer.echo(
                        f"{path.relative_to(package.parent).as_posix()} (entries for a translator: {pending_count})"
                    )
    except AuthoringError as error:
        raise _report_error(error) from None


@app.command("record")
def run_record_command(
    notebooks: Annotated[list[Path] | None, typer.Argument(help="Default: all of notebooks/ and solutions/.")] = None,
) -> None:
    """Execute notebooks and store their outputs. Unrecorded requests go to the local model."""
    try:
        root = find_checkout()
        paths = [path.resolve() for path in notebooks or list_notebooks(root)]
        if unknown_paths := [path for path in paths if path not in list_notebooks(root)]:
            raise AuthoringError(f"{unknown_paths[0]} is not a notebook in notebooks/ or solutions/.")
        for path in paths:
            seconds = record_notebook(path, root)
            typer.echo(f"{path.relative_to(root).as_posix()}: {seconds:.1f} s from recordings")
    except AuthoringError as error:
        raise _report_error(error) from None
    if not notebooks:
        for deleted_path in delete_unused_recordings(root):
            typer.echo(f"Deleted {deleted_path.name}, whose notebook no longer exists")


def _report_error(error: AuthoringError) -> typer.Exit:
    typer.echo(error, err=True)
    return typer.Exit(1)
