"""A key from the environment reaches no file and no printed text, whichever field holds it."""

import json
import tempfile
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import quote

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from course_lib import graders, load_run, run_eval
from course_lib.evals import online
from course_lib.evals.dataset import save_dataset
from course_lib.evals.gate import gate
from course_lib.evals.labels import Label, save_label
from course_lib.evals.report import dashboard, save_csv

MARKER = "zq7x9wkv"  # the start of every key; no encoding changes it
FIELDS = ["id", "input", "reference", "slice", "column", "output", "trace", "reason", "name", "version", "error"]
KEYS = st.text("abcXYZ019-_/+=&<\"'\\é", min_size=1, max_size=50).map(lambda suffix: MARKER + suffix)


def write_everything(values, directory):
    """Write every kind of file from these field values, and return all the text that was written or printed."""

    def system(question):
        if question == "raise":
            raise RuntimeError(values["error"])
        steps = [{"reply": values["trace"], "arguments": {values["trace"]: 1}, "observation": values["trace"]}]
        return SimpleNamespace(answer=values["output"], to_dict=lambda: {"steps": steps})

    def grader(output, reference):
        return 0.0, values["reason"] + graders.exact_match(output, reference)[1]

    case = {name: values[name] for name in ("id", "input", "reference", "slice")} | {"note": values["column"]}
    cases = [case | {"critical": "yes"}, {"id": "other", "input": "raise", "reference": "x"}]
    log = directory / "log.jsonl"
    run = run_eval(system, cases, grader, log=log, name=values["name"], system_version=values["version"])
    graded = run_eval(system, cases[:1], grader, name=values["name"])
    pages = [dashboard(run), dashboard(graded, 0.5, run)]
    pages[0].save(directory / "broken.html")
    pages[1].save(directory / "failed.html")
    run.save(directory / "saved.jsonl")
    save_csv(run, directory / "results.csv", baseline=graded)
    save_dataset(online.promote(run), directory / "to_label.jsonl")
    save_label(directory / "labels.json", Label(values["input"], values["output"], False, values["reason"]))
    serve = online.RequestLog(directory / "requests.jsonl").wrap(system, note=values["column"])
    assert serve(values["input"], user=values["name"], id=values["id"]).output == values["output"]
    serve("raise")
    written = [path.read_text(encoding="utf-8") for path in directory.iterdir()]
    return "\n".join([*written, str(run), str(run.results), *map(str, pages), run.table().to_csv()])


@pytest.mark.parametrize("field", FIELDS)
@settings(max_examples=3, phases=[Phase.generate])  # shrinking would write hundreds of reports
@given(key=KEYS, encode=st.sampled_from([str, quote, json.dumps]))
def test_a_key_in_any_field_is_never_written(field, key, encode):
    values = {name: f"some {name}" for name in FIELDS} | {field: f"see {encode(key)} here"}
    with pytest.MonkeyPatch.context() as patch, tempfile.TemporaryDirectory() as directory:
        patch.setenv("SERVICE_API_KEY", key)
        text = write_everything(values, Path(directory))
    assert "[hidden]" in text
    assert MARKER not in text.lower()


def test_redaction_changes_no_verdict(monkeypatch, tmp_path):
    monkeypatch.setenv("FIRST_TOKEN", "made-up-111111")
    monkeypatch.setenv("SECOND_TOKEN", "invented-222222")
    cases = [{"input": f"question {index}", "reference": "made-up-111111"} for index in range(8)]
    run_eval(lambda text: "made-up-111111", cases, log=tmp_path / "right.jsonl")
    wrong_run = run_eval(lambda text: "invented-222222", cases, log=tmp_path / "wrong.jsonl")
    assert gate(wrong_run, baseline=load_run(tmp_path / "right.jsonl")).status == "failed"
    assert load_run(tmp_path / "wrong.jsonl").regrade(graders.short_answer).summary()["ungraded"] == 8
    assert run_eval(lambda text: "", cases, log=tmp_path / "right.jsonl", resume=True).summary()["passed"] == 8
