"""The capstone project: copy the example, load its system, and check it for mistakes before the model runs."""

import runpy
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from course_lib.agent.examples import Example
from course_lib.agent.loop import Agent
from course_lib.agent.tools import Tool, ToolError
from course_lib.evals.dataset import Case, get_split
from course_lib.teaching.language import _

EXAMPLE = Path(__file__).parents[1] / "data" / "capstone"


def start_project(project_directory: str | Path) -> Path:
    """Copy the example project into a directory, overwriting nothing. One that has a my_app.py is left unchanged.

    project = start_project("my-project")
    """
    directory = Path(project_directory).expanduser().resolve()
    if not (directory / "my_app.py").exists():
        if not (directory / "documents").exists():
            (directory / "documents").mkdir(parents=True)
            for path in (EXAMPLE / "documents").glob("*.md"):
                shutil.copyfile(path, directory / "documents" / path.name)
        for name in ("cases.csv", "my_app.py"):
            if not (directory / name).exists():
                shutil.copyfile(EXAMPLE / name, directory / name)
    return directory


def load_agent(project_directory: str | Path) -> Callable[..., Any]:
    """The `answer` in a project's my_app.py: an Agent or any function. Unlike `import`, each call rereads the files.

    load_agent(EXAMPLE)("When will repair R-311 be ready?")
    """
    path = Path(project_directory).expanduser().resolve() / "my_app.py"
    modules_before = set(sys.modules)
    sys.path.insert(0, str(path.parent))  # my_app.py may import its sibling modules
    try:
        system = runpy.run_path(str(path)).get("answer")
    finally:
        sys.path.remove(str(path.parent))
        for name in sys.modules.keys() - modules_before:  # a cached sibling module would hide the next edit to it
            if path.with_name(f"{name}.py").is_file():
                del sys.modules[name]
    if not callable(system):
        message = _("{path} must define `answer` as a function or an agent, as in: answer = Agent([...])")
        raise ValueError(message.format(path=path))
    return system


def slips(system: Callable[..., Any], cases: Sequence[Case]) -> list[str]:
    """Mistakes in the cases, and in an Agent's examples, that would invalidate a run. No system or tool is called.

    slips(load_agent(EXAMPLE), load_dataset(EXAMPLE / "cases.csv"))  # []
    """
    if not isinstance(system, Agent) or system.examples is None:
        return list(_find_case_mistakes(cases, examples=()))
    mistakes = [*_find_example_mistakes(system.examples, system.tools), *_find_case_mistakes(cases, system.examples)]
    return list(dict.fromkeys(mistakes))


def _find_example_mistakes(examples: Sequence[Example], tools: Sequence[Tool]) -> Iterator[str]:
    validators = {tool.name: tool.validate_arguments for tool in tools}
    uses = [use for example in examples for use in example.uses]
    for use in uses:
        if use.tool not in validators:
            yield _("A worked example calls {tool}, and the agent has no such tool.").format(tool=use.tool)
            continue
        try:
            validators[use.tool](use.arguments)
        except ToolError as error:
            yield _("A worked example does not fit its tool. {error}").format(error=error)
    for name in validators:
        if all(use.tool != name for use in uses):
            yield _("No worked example calls {tool}.").format(tool=name)


def _find_case_mistakes(cases: Sequence[Case], examples: Sequence[Example]) -> Iterator[str]:
    example_questions, seen_questions = {_normalize_question(example.question) for example in examples}, set()
    if not (has_splits := any("split" in case.columns for case in cases)):
        yield _("The spreadsheet needs a column named Split, with dev or test in each row.")
    for case in cases:
        if case.reference is None:
            yield _("Case {id} has no reference. Fill in a column named Answer.").format(id=case.id)
        if has_splits and get_split(case) not in ("dev", "test"):
            yield _("Case {id} needs dev or test in a column named Split.").format(id=case.id)
        if (question := _normalize_question(case.input)) in example_questions:
            yield _("Case {id} is also a worked example, so the model has its answer.").format(id=case.id)
        elif question in seen_questions:
            yield _("Case {id} repeats an earlier question.").format(id=case.id)
        seen_questions.add(question)


def _normalize_question(text: str) -> str:
    return " ".join(text.casefold().split()).rstrip("?.! ")
