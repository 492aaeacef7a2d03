"""NQ301: twelve systems' answers to 301 questions, and people's verdicts on them.

Made and labelled by Kamalloo, Dziri, Clarke and Rafiei, ACL 2023 (MIT). Questions and references: NQ-open
(CC BY-SA 3.0). Tune graders on the dev half only, and do not inspect errors on the test half.
"""

import csv
import hashlib
import json
import re
from dataclasses import dataclass
from pathlib import Path

from course_lib.teaching.public_data import LineFilter, download_file, find_local_copy, read_json_lines

ORIGIN = "ehsk/OpenQA-eval/8b9317d0f0c92b52e1c71c0168dff74b5f76a5f4/data/"
SYSTEMS = {
    "InstructGPT zero-shot": "NQ301_text-davinci-003_zeroshot",
    "InstructGPT few-shot": "NQ301_text-davinci-003_fewshot-n64",
    "DPR": "NQ_DPR",
    "FiD": "NQ_FiD",
    "ANCE+ & FiD": "NQ_ANCE-plus_FiD",
    "RocketQAv2 & FiD": "NQ_Rocketv2_FiD",
    "Contriever & FiD": "NQ_Contriever_FiD",
    "FiD-KD": "NQ_FiD-KD",
    "GAR+ & FiD": "NQ_GAR-plus_FiD",
    "EviGen": "NQ_EviGen",
    "EMDR2": "NQ_EMDR2",
    "R2-D2": "NQ_R2D2",
}
# An NQ_ file answers all 3,610 questions of NQ-open. Its hash is that of the 301 lines that are used.
_HASH_LINES = (Path(__file__).parents[1] / "data" / "nq301.sha256").read_text(encoding="utf-8").splitlines()
HASHES = {name: digest for digest, name in map(str.split, _HASH_LINES)}


@dataclass(frozen=True)
class Answer:
    """An answer that people judged. A verdict is None where its file has none: `load_answers()[0].gpt4`."""

    question: str
    references: list[str]
    output: str
    half: str  # "dev" or "test"
    accepted: bool  # the people's final verdict
    person1: bool | None
    person2: bool | None
    bem: bool | None
    gpt4: bool | None


@dataclass(frozen=True)
class Output:
    """One system's output for one question: `load_outputs()[0].system`."""

    system: str
    question: str
    references: list[str]
    output: str
    half: str


def load_answers() -> list[Answer]:
    """The 1,490 answers that people judged, with the recorded verdicts of BEM and GPT-4.

    pandas.DataFrame(load_answers())
    """
    questions, answers = _load_questions(), []
    for human, bem, gpt4 in zip(*map(_load_table, ["human", "BEM", "gpt-4"]), strict=True):
        (question, references), output = questions[_normalize_text(human["Question"])], human["Model answer"]
        labels = [human["annotator1"], human["annotator2"]]
        for row in bem, gpt4:  # the tables share one row order; a verdict on a different output counts as ungraded
            labels.append(row["Acceptable?"] if _normalize_text(row["Model answer"]) == _normalize_text(output) else "")
        accepted, verdicts = human["Acceptable?"] == "Yes", map({"Yes": True, "No": False}.get, labels)
        answers.append(Answer(question, references, output, _assign_half(question), accepted, *verdicts))
    return answers


def load_outputs() -> list[Output]:
    """Each of the twelve systems' outputs for the 301 questions. Of an output that is a list, the first item is taken.

    pandas.DataFrame(load_outputs())
    """
    questions, outputs = _load_questions(), []

    def is_in_nq301(line: bytes) -> bool:
        return _normalize_text(json.loads(line)["question"]) in questions

    for system, name in SYSTEMS.items():
        for row in read_json_lines(_get_data_file(f"model_outputs/{name}.jsonl", is_in_nq301)):
            if match := questions.get(_normalize_text(row["question"])):
                output = row["prediction"][0] if isinstance(row["prediction"], list) else row["prediction"]
                outputs.append(Output(system, match[0], row["answer"], output, _assign_half(match[0])))
    return outputs


def _load_questions() -> dict[str, tuple[str, list[str]]]:
    """Each question and its references, by normalized text. The table of human verdicts contains no references."""
    rows = read_json_lines(_get_data_file(f"model_outputs/{SYSTEMS['InstructGPT zero-shot']}.jsonl"))
    return {_normalize_text(row["question"]): (row["question"], row["answer"]) for row in rows}


def _normalize_text(text: str) -> str:
    """Remove letter case, spacing and punctuation, which differ between the files for the same text."""
    return re.sub(r"\W", "", text.lower())


def _assign_half(question: str) -> str:
    """Split by question and not by answer, since the answers to one question are correlated."""
    return "dev" if hashlib.sha256(_normalize_text(question).encode()).digest()[0] % 2 == 0 else "test"


def _load_table(name: str) -> list[dict[str, str]]:
    with _get_data_file(f"NQ301_{name}.tsv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, delimiter="\t"))


def _get_data_file(name: str, line_filter: LineFilter | None = None) -> Path:
    return find_local_copy(f"nq301/{name}") or download_file(f"nq301/{name}", ORIGIN, HASHES[name], line_filter)
