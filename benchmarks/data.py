"""The benchmarks' public data sets. NQ301, which lesson 15 uses too, is in `course_lib.teaching.nq301`.

`python -m benchmarks.data` fetches them all and prints the directory, for use as COURSE_DATA_DIR.
"""

import json
import os
from pathlib import Path
from typing import Any

from course_lib.teaching import nq301, public_data

SOURCE_PATHS = {
    "squad": "rajpurkar/SQuAD-explorer/e0c66cfec263165fb3c15cb76a22175e371b71d7/dataset/",
    "gsm8k": "openai/grade-school-math/3101c7d5072418e28b9008a6636bde82a006892c/grade_school_math/data/",
    "bfcl": "ShishirPatil/gorilla/6ea57973c7a6097fd7c5915698c54c17c5b1b6c8/"
    "berkeley-function-call-leaderboard/bfcl_eval/data/",
    "tydiqa_ko": "sagorbrur/tydiqa-language-specific/55c6649475e0765f717a6d32a173c6664096a8ce/language_data/korean/",
}
HASH_LINES = Path(__file__).with_name("data.sha256").read_text(encoding="utf-8").splitlines()
HASHES = {name: digest for digest, name in map(str.split, HASH_LINES)}


def get_data_file(name: str) -> Path:
    """The path of a data file, such as "gsm8k/test.jsonl"."""
    try:
        if path := public_data.find_local_copy(name):
            return path
        if name in HASHES:
            return public_data.download_file(name, SOURCE_PATHS[name.partition("/")[0]], HASHES[name])
    except public_data.DataError as error:
        raise SystemExit(str(error)) from None
    if not (public_data.CACHE_DIRECTORY / name).exists():
        _unpack_squad(get_data_file("squad/dev-v1.1.json"))
    return public_data.CACHE_DIRECTORY / name


def load_rows(name: str) -> list[dict[str, Any]]:
    """The rows of a JSON Lines data file."""
    return public_data.read_json_lines(get_data_file(name))


def _unpack_squad(source_path: Path) -> None:
    """SQuAD is one nested file. Write it as a file of passages and a file of questions."""
    passages, questions = [], []
    for article in json.loads(source_path.read_text(encoding="utf-8"))["data"]:
        for index, paragraph in enumerate(article["paragraphs"]):
            passage_id = f"{article['title']}#{index}"
            passages.append({"id": passage_id, "title": article["title"], "text": paragraph["context"]})
            for qa in paragraph["qas"]:
                answers = [answer["text"] for answer in qa["answers"]]
                questions.append(
                    {"id": qa["id"], "passage_id": passage_id, "question": qa["question"], "answers": answers}
                )
    for name, rows in (("passages.jsonl", passages), ("questions.jsonl", questions)):
        source_path.with_name(name).write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")


if __name__ == "__main__":
    os.environ.pop("COURSE_DATA_DIR", None)
    for file_name in [*HASHES, "squad/passages.jsonl", "squad/questions.jsonl"]:
        get_data_file(file_name)
    try:
        nq301.load_answers()
        nq301.load_outputs()
    except public_data.DataError as error:
        raise SystemExit(str(error)) from None
    print(public_data.CACHE_DIRECTORY)
