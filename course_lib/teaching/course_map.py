"""A map of the course, with the exercises that the learner has solved and the next step."""

import html
import json
import os
from pathlib import Path
from urllib.parse import quote

from course_lib.panels import BLUE, GREEN, GREY, ORANGE, RED, Html, escape, panel, prose, stack
from course_lib.teaching.checks import load_exercises
from course_lib.teaching.language import _
from course_lib.teaching.saved import STATE_SYMBOLS, find_notebooks, read_saved_results, select_best_result

STATE_COLOURS = {"right": GREEN, "not yet": RED, "not checked": ORANGE, "unreadable": ORANGE, "not attempted": GREY}
STATE_LABELS = {
    "right": _("solved"),
    "not yet": _("not yet"),
    "not checked": _("run its check again"),
    "not attempted": _("not attempted"),
    "unreadable": _("file cannot be read"),
}
LESSON_NUMBERS_BY_PART = {
    _("Part 1: build the agent"): range(5),
    _("Part 2: measure it"): range(5, 12),
    _("Part 3: take it to work"): range(12, 100),
}


def progress() -> Html:
    """The lessons, and each exercise's state in your saved notebooks. Its plain text is the same for everyone.

    progress()
    """
    root = _find_course_root()
    edition = Path(*Path.cwd().relative_to(root).parts[1:])  # empty in notebooks/, and "ko" in notebooks/ko/
    lessons = _find_lessons(root / "notebooks" / edition) or _find_lessons(root / "notebooks")
    sheets = {number: root / "exercises" / path.relative_to(root / "notebooks") for number, path in lessons.items()}
    notebooks = [read_saved_results(path) for path in find_notebooks(root / "exercises")]
    results = select_best_result(pair for notebook in notebooks for pair in notebook.results.items())
    exercise_ids = [key for number in lessons for key in load_exercises(number)]
    states = {key: results[key].state if key in results else "not attempted" for key in exercise_ids}

    blocks = [_render_next_step(states, lessons, sheets)]
    for title, numbers in LESSON_NUMBERS_BY_PART.items():
        if rows := [_render_row(lessons[key], sheets[key], states) for key in lessons if int(key) in numbers]:
            blocks += [Html(f'<div style="margin:10px 0 2px"><b>{escape(title)}</b></div>', ""), *rows]
    legend = " \u2003 ".join(f"{STATE_SYMBOLS[state]}\u00a0{label}" for state, label in STATE_LABELS.items())
    unreadable_names = [notebook.path.relative_to(root).as_posix() for notebook in notebooks if notebook.error]
    warnings = [_("`{name}` could not be counted.").format(name=name) for name in unreadable_names]
    footer = _("This map reads your saved notebooks. After a check, save that notebook and run this cell again.")
    blocks += map(prose, [legend, *warnings, footer])
    plain_text = _(
        "A map of the course. In JupyterLab it shows the exercises solved in your saved notebooks, and what to do next."
    )
    return Html(f'<div class="course-progress">{stack(*blocks).markup}</div>', plain_text)


def _find_course_root() -> Path:
    for directory in (Path.cwd(), *Path.cwd().parents):
        if (directory / "notebooks").is_dir() and (directory / "exercises").is_dir():
            return directory
    message = _("{path} is outside the course directory, which contains `notebooks` and `exercises`. Run this there.")
    raise FileNotFoundError(message.format(path=Path.cwd()))


def _find_lessons(directory: Path) -> dict[str, Path]:
    """The lesson paths by number. The shortest name wins, which excludes a copy such as 01_tools-Copy1.ipynb."""
    paths = sorted(directory.glob("[0-9][0-9]_*.ipynb"), key=lambda path: -len(path.name))
    return dict(sorted({path.name[:2]: path for path in paths}.items()))


def _read_title(lesson: Path) -> str:
    """A lesson's first heading, or its file name if it has no heading or cannot be parsed."""
    try:
        text = "\n".join("".join(cell["source"]) for cell in json.loads(lesson.read_bytes())["cells"])
        return [line[2:] for line in text.split("\n") if line.startswith("# ")][0]
    except (OSError, ValueError, LookupError, TypeError):
        return lesson.stem


def _render_next_step(states: dict[str, str], lessons: dict[str, Path], sheets: dict[str, Path]) -> Html:
    """Recommend the first unsolved exercise from the highest started lesson on, since a learner may start anywhere."""
    unsolved = [key for key, state in states.items() if state != "right"]
    started_lessons = {key[:2] for key, state in states.items() if state not in ("not attempted", "unreadable")}
    title = _("Exercises solved: {solved} of {total}").format(solved=len(states) - len(unsolved), total=len(states))
    if not unsolved:
        advice = _("That is all of them. Next, put the same methods to work on a system of your own.")
        return panel(title, prose(advice), colour=GREEN)
    key = next((key for key in unsolved if key[:2] >= max(started_lessons, default="")), unsolved[0])
    if states[key] == "not checked":
        advice = _("Next: run your answer to exercise {exercise} and its check, then save the notebook.")
    elif key[:2] in started_lessons:
        advice = _("Next: carry on with exercise {exercise}.")
    else:
        advice = _("Next: read {lesson}, then try exercise {exercise}.")
    lesson = _format_link(lessons[key[:2]], _read_title(lessons[key[:2]]))
    exercise = _format_link(sheets[key[:2]], f"{key} ({load_exercises(key[:2])[key].title})")
    return panel(title, Html(f"<div>{escape(advice).format(lesson=lesson, exercise=exercise)}</div>", ""), colour=BLUE)


def _render_row(lesson: Path, sheet: Path, states: dict[str, str]) -> Html:
    link = _format_link(lesson, _read_title(lesson))
    markup = f'<span style="display:inline-block;width:330px;margin:2px 0">{link}</span>'
    for key, exercise in load_exercises(lesson.name[:2]).items():
        state = states[key]
        fill = f"background-color:rgba({STATE_COLOURS[state]},{0.1 if state == 'not attempted' else 0.3})"
        tooltip = html.escape(f"{exercise.title}: {STATE_LABELS[state]}")
        link = _format_link(sheet, f"{STATE_SYMBOLS[state]} {key}", tooltip, "color:inherit;text-decoration:none")
        markup += f'<span style="display:inline-block;width:62px;text-align:center;margin:2px;{fill}">{link}</span>'
    return Html(f'<div style="margin-left:16px">{markup}</div>', "")


def _format_link(path: Path, text: str, tooltip: str = "", style: str = "") -> str:
    url = quote(Path(os.path.relpath(path)).as_posix())
    return f'<a href="{url}" title="{tooltip}" style="{style}">{escape(text)}</a>'
