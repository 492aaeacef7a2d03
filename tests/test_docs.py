import importlib
import re
import runpy
import shlex
from functools import partial
from pathlib import Path

import pytest
import typer.main

import course_lib
from course_lib import MODEL, Agent, calculator, cli, client, load_dataset, load_run, run_eval
from course_lib.evals.dataset import save_dataset
from course_lib.evals.online import RequestLog, assign
from course_lib.model import record_usage
from course_lib.teaching.project import start_project
from tests.support import ROOT
from tests.support.loopback import HELLO, make_completion_response

MANUAL = sorted(ROOT.glob("docs/*.md"))
PAGES = [*sorted(ROOT.glob("*.md")), *MANUAL]
parametrize_pages = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def read_page(page):
    return page.read_text(encoding="utf-8")


def find_examples(page):
    return re.findall(r"^```python\n(.*?)^```", read_page(page), flags=re.S | re.M)


def find_anchors(page):
    headings = re.findall(r"^#+ (.+)", read_page(page), flags=re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@parametrize_pages
def test_relative_links_resolve(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", read_page(page), flags=re.S)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in find_anchors(target), f"{path}#{anchor}"


@pytest.mark.parametrize(("readme", "lesson_directory"), [("README.md", "notebooks"), ("README.ko.md", "notebooks/ko")])
def test_the_readme_lists_every_lesson_and_page(readme, lesson_directory):
    files = [*ROOT.glob(f"{lesson_directory}/[0-9][0-9]_*.ipynb"), *MANUAL]
    assert [file.name for file in files if file.relative_to(ROOT).as_posix() not in read_page(ROOT / readme)] == []


@parametrize_pages
def test_commands_and_their_options_exist(page):
    commands = typer.main.get_command(cli.app).commands
    for name, arguments in re.findall(r"(?:^|`|uv run )agent-course ([a-z]+)([^`\n#]*)", read_page(page), flags=re.M):
        known_options = {
            option for parameter in commands[name].params for option in parameter.opts + parameter.secondary_opts
        }
        assert {word for word in shlex.split(arguments) if word.startswith("--")} <= known_options | {"--help"}, (
            name + arguments
        )


def add_response_and_threaded_dask(namespace, monkeypatch):
    namespace["response"] = client().chat.completions.create(model=MODEL, messages=HELLO)
    dask = pytest.importorskip("dask.distributed")
    monkeypatch.setattr(dask, "Client", partial(dask.Client, processes=False, dashboard_address=None))


def log_simulated_traffic(namespace, monkeypatch):
    serve = RequestLog("requests.jsonl").wrap(lambda question: "")
    for index in range(400):
        user, day = f"user{index}", f"2026-03-{index % 10 + 1:02}"
        serve(f"Question {index}?", id=index, user=user, time=day, variant=assign(user, "shorter-prompt"))
    namespace |= {"old": str.upper, "new": str.lower, "user": "bo", "question": "Why?", "save_dataset": save_dataset}


def change_to_notebook_directory(namespace, monkeypatch):
    monkeypatch.chdir(ROOT / "notebooks")


def load_project_app(namespace, monkeypatch):
    namespace |= runpy.run_path("my_app.py")


SETUP_FUNCTIONS = {
    "running-evals.md": add_response_and_threaded_dask,
    "online.md": log_simulated_traffic,
    "gradebook.md": change_to_notebook_directory,
    "your-project.md": load_project_app,
}


@pytest.mark.parametrize("page", [page for page in PAGES if find_examples(page)], ids=lambda page: page.name)
def test_python_examples_run(page, configured_server, monkeypatch):
    """A page's examples run in order, in a new project, with a scripted model and the names that pages assume."""
    monkeypatch.chdir(start_project(Path("project")))
    monkeypatch.setenv("COURSE_CONTEXT", "8192")
    configured_server.replies = [make_completion_response("Final Answer: scripted")]
    cases = [{"input": f"Say {index}.", "reference": str(index), "slice": "echo"} for index in range(8)]
    run = run_eval(lambda question: record_usage(11, 3) or question.upper(), cases)
    run.save("baseline.jsonl")
    namespace = {"__name__": "__main__", "agent": Agent([calculator]), "system": str.upper, "cases": cases, "run": run}
    namespace |= {"old": run, "plain": run, "load_run": load_run, "load_dataset": load_dataset, "check": print}
    namespace |= {"verdicts": [True] * 20 + [False] * 20, "labels": [True] * 18 + [False] * 22, "pytest": pytest}
    if page.name in SETUP_FUNCTIONS:
        SETUP_FUNCTIONS[page.name](namespace, monkeypatch)
    for example in find_examples(page):
        exec(compile(example, page.name, "exec"), namespace)


def test_the_names_page_lists_every_top_level_name_and_no_missing_one():
    rows = re.findall(r"^\| `(course_lib[\w.]*)` \|([^|]*)\|", read_page(ROOT / "docs/names.md"), flags=re.M)
    listed = {(module, name) for module, names in rows for name in re.findall(r"`(\w+)`", names)}
    assert {("course_lib", name) for name in course_lib.__all__} <= listed
    assert [pair for pair in listed if not hasattr(importlib.import_module(pair[0]), pair[1])] == []
