"""An ablation of the reminder and of sentence-level search, on real passages: python -m benchmarks.levers"""

import argparse
import time
from dataclasses import replace
from functools import partial
from typing import Any

from benchmarks.agents import TABLE_HEADER, print_table_row, run_pending_tasks
from benchmarks.data import load_rows
from benchmarks.result_files import load_results
from benchmarks.systems import build_course_agent
from benchmarks.tasks import sample_tasks
from course_lib import Tool, search_web
from course_lib.agent.pages import split_passages


def build_passage_search(search: Tool, pages: list[dict[str, Any]]) -> Tool:
    """A copy of `search` that returns the whole passage of each sentence that it finds."""
    passage_by_hit = {
        f"[{passage.title}] {sentence}": f"[{passage.title}] {' '.join(passage.sentences)}"
        for passage in split_passages(pages)
        for sentence in passage.sentences
    }

    def search_passages(query: str) -> str:
        return "\n".join(dict.fromkeys(passage_by_hit.get(hit, hit) for hit in search(query=query).splitlines()))

    return replace(search, function=search_passages)


def main() -> None:
    """Disable one feature at a time, on the agent benchmark's first 40 look-ups."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--resume", metavar="NAME", help="a run of this benchmark, or of the agent benchmark")
    name = parser.parse_args().resume or time.strftime("levers-%Y%m%d-%H%M%S")
    print(f"Saving as {name}")
    pages = load_rows("squad/passages.jsonl")
    search = search_web(pages)
    builders = {
        "ours": partial(build_course_agent, search),
        "no reminder": partial(build_course_agent, search, remind=False),
        "whole passages": partial(build_course_agent, build_passage_search(search, pages)),
    }
    tasks = [task for task in sample_tasks("test", 100) if task["kind"] == "look-up"][:40]
    questions = {task["input"] for task in tasks}
    print(TABLE_HEADER)
    for system, build_system in builders.items():
        run_pending_tasks(name, system, build_system, tasks)
        print_table_row(
            system, [row for row in load_results(name) if row["system"] == system and row["input"] in questions]
        )


if __name__ == "__main__":
    main()
