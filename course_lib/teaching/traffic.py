"""Simulated traffic for lesson 11. The users, their questions and their feedback are simulated; the answers are not."""

import random
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

from course_lib.evals.dataset import Case, load_dataset
from course_lib.evals.graders import short_answer
from course_lib.model.meter import Call, metered, record_call

USERS_PER_DAY, PASSENGERS_PER_DAY, FIRST_PASSENGER_DAY = 50, 70, 10
FEEDBACK_RATE_IF_CORRECT, FEEDBACK_RATE_IF_WRONG = 0.1, 0.4

# The passengers' English questions and references: model-written, model-labelled and in no dataset. None: unanswerable.
NEW_QUESTIONS = {
    "Which bus goes to the Korean district?": ("route 2", "bus 2", "number 2"),
    "How much is a ride up to the upper town?": "4",
    "What money do they use here?": ("crown", "crowns"),
    "We are 5 people off the ship. How much for bus day passes?": "90",
    "Where can I change Korean won?": None,
    "What time must we be back on the cruise ship?": None,
    "How much is a taxi from the cruise terminal to Mulbyeol Harbour?": None,
    "Is there a tax refund for tourists?": None,
}


def generate_traffic(first_day: int, last_day: int) -> list[Case]:
    """The questions from `first_day` to `last_day`, seeded by day. Each has an id, an input, a day and a user.

    Regular users ask the dev split's look-up, arithmetic and two-step questions. From FIRST_PASSENGER_DAY, cruise
    passengers ask its Korean questions (20%), or else its unanswerable ones and NEW_QUESTIONS.

    generate_traffic(1, 14)[0].user  # "user-1-1"
    """
    dev_cases = load_dataset(split="dev")
    regular, korean, unanswerable = (
        [case.input for case in dev_cases if case.slice in slices]
        for slices in (["look-up", "arithmetic", "two-step"], ["korean"], ["unanswerable"])
    )
    unusual = [*unanswerable, *NEW_QUESTIONS]
    requests = []
    for day in range(first_day, last_day + 1):
        rng = random.Random(day)
        user_count = USERS_PER_DAY + (PASSENGERS_PER_DAY if day >= FIRST_PASSENGER_DAY else 0)
        for user_number in range(1, 1 + user_count):
            for turn in range(1, 1 + rng.randint(1, 3)):
                questions = regular if user_number <= USERS_PER_DAY else korean if rng.random() < 0.2 else unusual
                columns = {"day": day, "user": f"user-{day}-{user_number}"}
                requests.append(Case(f"{day}-{user_number}-{turn}", rng.choice(questions), None, columns))
    return requests


@cache
def is_right(question: str, output: str | None) -> bool:
    """Whether `output` matches the simulation's reference for `question`. A real service has no such references.

    is_right("What is the capital of France?", "Paris.")  # True
    """
    return output is not None and (short_answer(output, _load_references()[question])[0] or 0) >= 0.5


def simulate_feedback(request: Any) -> bool | None:
    """A simulated user's rating of a logged request: True for thumbs up, False for thumbs down, or usually None.

    simulate_feedback(serve("What is the capital of France?"))
    """
    rating = is_right(request.input, request.output)
    feedback_rate = FEEDBACK_RATE_IF_CORRECT if rating else FEEDBACK_RATE_IF_WRONG
    return rating if random.Random(request.id).random() < feedback_rate else None


def cache_answers(system: Callable[[str], Any]) -> Callable[[str], Any]:
    """Wrap `system` so that it runs once for each question. A repeat returns the first answer and reports its usage.

    cache_answers(agent)("What is 12 * 8?")
    """
    answers_and_calls: dict[str, tuple[Any, list[Call]]] = {}

    def answer_question(question: str) -> Any:
        if question in answers_and_calls:
            for call in answers_and_calls[question][1]:
                record_call(replace(call, source="recorded"))
        else:
            with metered() as calls:
                answers_and_calls[question] = system(question), calls
        return answers_and_calls[question][0]

    return answer_question


@cache
def _load_references() -> dict[str, Any]:
    dev_cases = load_dataset(split="dev")
    refusal_reference = next(case.reference for case in dev_cases if case.slice == "unanswerable")
    new_references = {question: reference or refusal_reference for question, reference in NEW_QUESTIONS.items()}
    return {case.input: case.reference for case in dev_cases} | new_references
