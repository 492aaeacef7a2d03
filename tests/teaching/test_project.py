"""A learner's own project, from the copied example to the gate and to Inspect AI."""

import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest

from course_lib import load_dataset, load_run, run_eval
from course_lib.agent.examples import Example, Use
from course_lib.cli import authoring
from course_lib.evals.dataset import collect_cases
from course_lib.teaching.project import EXAMPLE, load_agent, slips, start_project
from tests.support import ROOT

INSPECT_TASK = ROOT / "docs" / "examples" / "inspect_task.py"


@pytest.fixture
def project(tmp_path):
    return start_project(tmp_path / "내 project")


def run_python(directory, *arguments):
    """As for an installed command, -I keeps the working directory off the import path."""
    return subprocess.run([sys.executable, "-I", *arguments], cwd=directory, capture_output=True, encoding="utf-8")


def run_cli(directory, *arguments):
    return run_python(directory, "-c", "from course_lib.cli import main; main()", *arguments)


def test_the_workflows_command_gates_a_new_project(tmp_path):
    assert run_cli(tmp_path, "project").returncode == 0
    project = tmp_path / "my-project"
    workflow = (ROOT / "docs" / "examples" / "eval-gate.yml").read_text(encoding="utf-8")
    arguments = shlex.split(re.search("run: agent-course (.*)", workflow)[1])
    rate = run_eval(load_agent(project), project / "cases.csv").summary()["pass_rate"]

    assert run_cli(project, *arguments, "--threshold", str(rate)).returncode == 0
    assert load_run(project / "eval-runs" / "run-001.jsonl").summary()["graded"] == 16
    assert "R-311" in (project / "eval-runs" / "run-001.html").read_text(encoding="utf-8")
    assert run_cli(project, *arguments, "--threshold", str(rate + 0.01)).returncode == 1

    (project / "cases.csv").write_text("Question,Answer\nDo you sell bells?,yes", encoding="utf-8")
    unrecorded = run_cli(project, *arguments)
    assert unrecorded.returncode == 2 and "ModelError" in unrecorded.stdout


def test_starting_again_neither_overwrites_nor_restores_files(project):
    (project / "cases.csv").unlink()
    (project / "documents" / "warranty.md").unlink()
    (project / "my_app.py").write_text("mine", encoding="utf-8")
    before = sorted(project.rglob("*"))
    start_project(project)
    assert sorted(project.rglob("*")) == before and (project / "my_app.py").read_text(encoding="utf-8") == "mine"


def test_existing_documents_and_cases_are_kept(tmp_path):
    (tmp_path / "documents").mkdir()
    (tmp_path / "cases.csv").write_text("mine", encoding="utf-8")
    start_project(tmp_path)
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["cases.csv", "documents", "my_app.py"]
    assert (tmp_path / "cases.csv").read_text(encoding="utf-8") == "mine"


def test_loading_rereads_the_documents(project):
    assert "Nothing" in load_agent(project).tools[0]("klaxon")
    (project / "documents" / "new.txt").write_text("A klaxon is 9 euros.", encoding="utf-8")
    assert "9 euros" in load_agent(project).tools[0]("klaxon")


def test_loading_rereads_sibling_modules(project):
    (project / "my_app.py").write_text("from my_bot import answer", encoding="utf-8")
    for method, expected in [("upper", "AB"), ("swapcase", "aB")]:
        (project / "my_bot.py").write_text(f"answer = str.{method}", encoding="utf-8")
        assert load_agent(project)("Ab") == expected


@pytest.mark.parametrize("source", ["", "answer = 42", "answer = 'text'", "def reply(question): ..."])
def test_a_file_without_a_callable_answer_is_refused(project, source):
    (project / "my_app.py").write_text(source, encoding="utf-8")
    with pytest.raises(ValueError, match="my_app.py"):
        load_agent(project)


@pytest.mark.parametrize(
    "source",
    [
        "REPLY = 'yes'\ndef answer(question): return REPLY",
        "async def answer(question): return 'yes'",
        "answer = lambda question: 'yes'",
        "import functools\nanswer = functools.partial(lambda reply, question: reply, 'yes')",
        "class Bot:\n    def reply(self, question): return 'yes'\nanswer = Bot().reply",
        "class Bot:\n    tools = examples = 3\n    def __call__(self, question): return 'yes'\nanswer = Bot()",
    ],
    ids=["function", "coroutine function", "lambda", "partial", "method", "callable object"],
)
def test_any_callable_is_accepted_as_the_system(project, source):
    (project / "my_app.py").write_text(source, encoding="utf-8")
    system = load_agent(project)
    cases = collect_cases({"input": "Open?", "reference": "yes", "split": split} for split in ["dev", "test"])
    assert run_eval(system, cases).summary()["passed"] == 2
    assert slips(system, load_dataset(project / "cases.csv")) == []
    (repeated_question,) = slips(system, cases)
    assert cases[1].id in repeated_question


def test_the_example_has_no_mistakes_and_each_kind_is_found_without_running_a_tool():
    agent = load_agent(EXAMPLE)
    assert slips(agent, load_dataset(EXAMPLE / "cases.csv")) == []

    search, calculator, status = agent.tools
    tools = [search, calculator, replace(status, function=lambda ticket: pytest.fail("The tool ran."))]
    uses = [Use("Gone", {}, ""), Use(status.name, {"number": 1}, ""), Use(status.name, {"ticket": "R-1"}, "")]
    agent = replace(
        agent, tools=tools, examples=[Example("Is it done?", [*uses, Use("Calculator", {"expr": "1"}, "")], "")]
    )
    rows = [("is it  done", "yes", "Dev"), ("Who?", "", "test"), ("who", "Al", "test"), ("When?", "May", "dve")]
    mistakes = slips(agent, collect_cases(dict(zip(["input", "reference", "split"], row, strict=True)) for row in rows))
    expected = ["Gone", "'number'", "calls SearchWeb", "1 is also", "2 has no reference", "3 repeats", "4 needs dev"]
    assert all(part in mistake for part, mistake in zip(expected, mistakes, strict=True))
    assert len(slips(load_agent(EXAMPLE), collect_cases({"input": f"{n}?", "reference": "1"} for n in range(5)))) == 1


def test_the_lesson_quotes_the_inspect_example_verbatim():
    cells = authoring.read_notebook(ROOT / "notebooks" / "14_capstone.ipynb").cells
    assert any(f"```python\n{INSPECT_TASK.read_text(encoding='utf-8')}```" in cell.source for cell in cells)


def test_inspect_ai_gives_each_case_the_same_verdict(project, monkeypatch):
    logs = pytest.importorskip("inspect_ai.log", reason="needs Inspect AI, from the ci dependency group")
    monkeypatch.setenv("XDG_DATA_HOME", str(project / "inspect-data"))
    shutil.copy(INSPECT_TASK, project)
    process = run_python(
        project, "-m", "inspect_ai", "eval", "inspect_task.py", "--model", "none", "--ctl-server", "false"
    )
    assert process.returncode == 0, process.stderr

    (log_path,) = (project / "logs").iterdir()
    log, run = logs.read_eval_log(str(log_path)), run_eval(load_agent(project), project / "cases.csv")
    assert log.status == "success" and not run.errors
    inspect_verdicts = {str(sample.id): sample.scores["short_answer"].value for sample in log.samples}
    assert inspect_verdicts == {result.case.id: result.passed for result in run.results}
    assert log.results.scores[0].metrics["accuracy"].value == run.summary()["pass_rate"]
