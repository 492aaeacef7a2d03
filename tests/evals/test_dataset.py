import json
import pickle

import numpy as np
import pandas as pd
import pytest

from course_lib import run_eval
from course_lib.evals.dataset import Case, DatasetError, collect_cases, load_dataset, save_dataset
from tests.support.datasets import load_text


def test_references_stay_text(tmp_path):
    texts = ["007", "1.10", "NA", "null", "0", "1e3"]
    assert [
        c.reference for c in load_text(tmp_path, "input,reference\n" + "".join(f"q,{text}\n" for text in texts))
    ] == texts
    [case] = load_text(
        tmp_path, '{"id": 7, "input": "q", "reference": [1.10, 1e3, 0], "weight": [2.50]}', "cases.jsonl"
    )
    assert case == Case("7", "q", ("1.10", "1e3", "0"), {"weight": [2.5]})


def test_numbered_columns_give_several_references(tmp_path):
    cases = load_text(tmp_path, "input,reference,Reference 2\na,x,y\nb,x|y,\nc\n")
    assert [case.reference for case in cases] == [("x", "y"), "x|y", None]


def test_split_selects_cases(tmp_path):
    text = "input,split\na,Dev\nb,test\nc,dev.\nd,ｄｅｖ\n"
    assert [case.input for case in load_text(tmp_path, text, split="dev")] == ["a", "c", "d"]
    with pytest.raises(DatasetError, match="'dev', 'test'"):
        load_text(tmp_path, text, split="train")


def test_default_dataset_loads():
    assert 0 < len(load_dataset(split="dev")) < len(load_dataset())


def test_cases_round_trip_through_saving_and_pickling(tmp_path):
    cases = [
        Case("1", "수도는?", "007", {"slice": "ko"}),
        Case("x", "  two\nlines\u2028", ("a", "b"), {"pages": ["p"], "answer": "kept"}),
    ]
    save_dataset(cases, tmp_path / "cases.jsonl")
    assert load_dataset(tmp_path / "cases.jsonl") == pickle.loads(pickle.dumps(cases)) == cases
    assert cases[0].slice == "ko"
    with pytest.raises(AttributeError, match="no column 'topic'"):
        _ = cases[0].topic


def test_slices_that_differ_only_in_letter_case_are_merged(tmp_path):
    cases = load_text(tmp_path, "input,slice\nA?,Prices\nB?,hours\nC?,prices\nD?,HOURS\n")
    assert [case.slice for case in cases] == ["Prices", "hours", "Prices", "hours"]


@pytest.mark.parametrize(
    "header, reference",
    [
        ("Correct answer,Answer 2", ("a", "b")),
        ("reference,Answer 2", ("a", "b")),
        ("Answer 2,Answer 3", ("a", "b")),
        ("reference,Answer 2024", "a"),
    ],
)
def test_numbered_reference_joins_any_reference_column(tmp_path, header, reference):
    assert load_text(tmp_path, f"Question,{header}\nWhy?,a,b\n", "a.csv")[0].reference == reference


def test_missing_split_error_lists_the_columns(tmp_path):
    (tmp_path / "a.csv").write_text("Question,Answer,Set\nWhy?,a,dev\n", encoding="utf-8")
    with pytest.raises(DatasetError, match="'set'"):
        load_dataset(tmp_path / "a.csv", split="dev")


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("a.csv", "id,input\n1,a\n1,b\n", "line 3.*'1'"),
        ("a.csv", "input,answer,expected\na,b,c\n", "answer.*expected"),
        ("a.csv", "Question,Answer,Reference\na,b,warranty.md\n", "answer.*reference"),
        ("a.csv", "id,input,answer,reference\n1,a,b,warranty.md\n", "answer.*reference"),
        ("a.csv", "Input,Question\na,b\n", "input.*question"),
        ("a.csv", "input,Slice,slice\na,b,c\n", "slice"),
        ("a.csv", "input,reference\na,\"['Bombay', 'Mumbai']\"\n", "line 2.*Bombay"),
        ("a.csv", "input,reference\na,['Bombay' 'Mumbai']\n", "line 2.*Bombay"),
        ("a.jsonl", '{"question": "a", "answer": "b", "reference": "c"}', "answer.*reference"),
        ("a.jsonl", '{"input": "a", "reference": {"x": 1}}', "line 1"),
        ("a.jsonl", '{"input": [{"role": "user", "content": [{"type": "image_url"}]}]}', "line 1"),
        ("a.jsonl", '{"input": [{"role": "user", "content": "a"}, {"role": "assistant"}]}', "line 1"),
        ("a.jsonl", '{"input": []}', "line 1"),
        ("a.jsonl", '"a"', "line 1"),
    ],
)
def test_ambiguous_row_is_refused_with_its_location(tmp_path, name, text, expected):
    with pytest.raises(DatasetError, match=expected):
        load_text(tmp_path, text, name)


def test_saved_case_accepts_an_added_reference(tmp_path):
    row = {"id": "1", "input": "a", "reference": '["x"]', "reference 2": "y", "answer": "kept", "question": "kept"}
    assert load_text(tmp_path, json.dumps(row), "a.jsonl") == [
        Case("1", "a", ('["x"]', "y"), {"answer": "kept", "question": "kept"})
    ]


def test_chat_input_keeps_every_message(tmp_path):
    system, user = {"role": "system", "content": "Be brief."}, {"role": "user", "content": "Capital?"}
    text = "\n".join(json.dumps({"input": messages, "ideal": ["Seoul"]}) for messages in [[user], [system, user]])
    assert load_text(tmp_path, text, "a.jsonl") == [
        Case("1", "Capital?", "Seoul"),
        Case("2", "system: Be brief.\n\nuser: Capital?", "Seoul"),
    ]


@pytest.mark.parametrize(
    "convert", [pd.DataFrame.copy, pd.DataFrame.convert_dtypes, lambda frame: frame.to_dict("records")]
)
def test_data_frame_keeps_integers_and_missing_values(convert):
    frame = pd.DataFrame({"id": [7.0, None], "Question": ["a", "b"], "Answer": [96, None], "slice": ["x", None]})
    assert collect_cases(convert(frame)) == [
        Case("7", "a", "96", {"slice": "x"}),
        Case("2", "b", None, {"slice": None}),
    ]


def test_data_frame_keeps_arrays_and_a_named_index():
    frame = pd.DataFrame({"id": ["x"], "input": ["a"], "reference": [np.array(["Bombay", "Mumbai"])]})
    assert collect_cases(frame.set_index("id")) == [Case("x", "a", ("Bombay", "Mumbai"))]


def test_data_frame_with_duplicate_columns_is_refused():
    with pytest.raises(DatasetError, match="answer"):
        collect_cases(pd.DataFrame([["a", "b", "c"]], columns=["input", "answer", "answer"]))


def test_run_eval_accepts_a_data_frame():
    run = run_eval(str.upper, pd.DataFrame({"input": ["a", "b"], "reference": ["A", "C"]}))
    assert [result.output for result in run.results] == ["A", "B"]


@pytest.mark.parametrize("edit", [lambda text: text.replace("null", '"typed"'), lambda text: text.splitlines(True)[0]])
def test_save_keeps_manual_edits(tmp_path, edit):
    path, cases = tmp_path / "to_label.jsonl", collect_cases([{"input": "a"}, {"input": "b"}])
    save_dataset(cases, path)
    save_dataset(cases, path)
    edited = edit(path.read_text(encoding="utf-8"))
    path.write_text(edited, encoding="utf-8")
    with pytest.raises(DatasetError, match="to_label.jsonl"):
        save_dataset(cases, path)
    assert path.read_text(encoding="utf-8") == edited
    save_dataset(cases, path, overwrite=True)
    assert load_dataset(path) == cases


def test_save_redacts_secrets_in_every_field(tmp_path, monkeypatch):
    secret = 'pa"ss-7Qx91LmZ44'
    monkeypatch.setenv("DB_PASSWORD", secret)
    save_dataset([Case(secret, f"a {secret}", (secret, "b"), {"nested": {secret: [secret]}})], tmp_path / "a.jsonl")
    assert load_dataset(tmp_path / "a.jsonl") == [
        Case("[hidden]", "a [hidden]", ("[hidden]", "b"), {"nested": {"[hidden]": ["[hidden]"]}})
    ]


def test_a_nested_second_list_of_cases_is_refused(tmp_path):
    path = tmp_path / "cases.json"
    path.write_text('{"cases": [{"input": "a"}], "more": {"cases": [{"input": "b"}]}}', encoding="utf-8")
    with pytest.raises(DatasetError, match="more"):
        load_dataset(path)
