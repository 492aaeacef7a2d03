"""`agent-course gradebook`: where a class stands, from a directory of its notebooks."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from course_lib.cli.eval_output import print_safely
from course_lib.cli.gradebook import report
from course_lib.cli.gradebook.learners import Learner, group_files_by_learner
from course_lib.cli.gradebook.rerun import run_notebook
from course_lib.teaching.saved import read_saved_results


def run_gradebook_command(
    directory: Annotated[Path, Argument(metavar="DIR", exists=True, file_okay=False, help="The learners' notebooks.")],
    out: Annotated[Path, Option(file_okay=False, help="Directory for gradebook.csv and gradebook.html.")] = Path(),
    rerun: Annotated[bool, Option("--rerun", help="Run the learners' code afresh. This is not a sandbox.")] = False,
    timeout: Annotated[float, Option(min=1, help="With --rerun, seconds allowed for one notebook.")] = 120,
) -> None:
    """Show where a class stands, as a CSV and a heat map. Without --rerun, no learner's code is run."""
    from tqdm import tqdm

    run = partial(run_notebook, seconds=timeout) if rerun else None
    try:
        report.check_overwrite(out)  # now, and not only after a long rerun
        files = group_files_by_learner(directory, out)
        if not any(files.values()):
            raise FileNotFoundError(
                f"There are no notebooks in {directory}. Give the directory that holds the learners' work."
            )
        learners = [
            Learner.from_notebooks(name, [read_saved_results(path, run) for path in paths], directory)
            for name, paths in tqdm(files.items(), unit="learner", leave=False, disable=None if rerun else True)
        ]
        report.write_gradebook(learners, out, rerun)
    except OSError as error:
        print_safely(str(error), is_error=True)
        raise typer.Exit(2) from None
    print_safely(f"Learners: {len(learners)}. With a note to read: {sum(bool(each.notes) for each in learners)}.")
    for summary in report.summarize_failures(learners)[:3]:
        print_safely(f"Stuck on {summary.exercise.id} ({summary.exercise.title}): {len(summary.stuck)}")
    print_safely(f"Wrote {out / report.CSV} and {out / report.HTML}")
