"""Select requests and users by a hash, grade logged outputs, and turn the failures into cases."""

from collections.abc import Callable, Iterable
from hashlib import sha256
from typing import Any

from course_lib.evals.dataset import Case, collect_cases
from course_lib.evals.grading import normalize_text
from course_lib.evals.online.graders import looks_sound
from course_lib.evals.online.request_log import MEASUREMENTS, Request
from course_lib.evals.result import Result
from course_lib.evals.run import Run
from course_lib.evals.stats import check_fraction


def sample(requests: Iterable[Request], rate: float) -> list[Request]:
    """About `rate` of the requests, selected by id: the same on every machine, and a higher rate only adds more.

    sample(log.read(), 0.1)
    """
    check_fraction("rate", rate)
    return [request for request in requests if _hash_to_unit_interval("sample", request.id) < rate]


def assign(user: Any, experiment: str, share: float = 0.5) -> str:
    """A user's variant, "A" or "B", which is constant within an experiment. `share` of users get "B".

    assign("ana", "shorter-prompt")
    """
    check_fraction("share", share)
    if user in (None, ""):
        raise ValueError(f"user must identify a user, not be {user!r}. For an anonymous visitor, pass a session id.")
    return "B" if _hash_to_unit_interval(f"experiment {experiment}", user) < share else "A"


def grade_requests(requests: Iterable[Request], grader: Callable[..., Any] = looks_sound, name: str = "online") -> Run:
    """Grade logged outputs, without calling the system again. Each case has the columns user, day and feedback.

    run = grade_requests(sample(log.read(), 0.2), grounded)
    """
    if not (results := list(map(_convert_to_result, requests))):
        raise ValueError("requests is empty. If it is a sample, raise the sampling rate.")
    return Run(name, results).regrade(grader)


def promote(run: Run, existing: Iterable[Case] = ()) -> list[Case]:
    """A new case for each input that failed or crashed and is not in `existing`. A person fills in its reference.

    save_dataset(promote(run, load_dataset("cases.csv")), "to_label.jsonl")
    """
    seen_keys = {"", *(_normalize_input(case.input) for case in existing)}
    rows = []
    for result in run.results:
        crashed = result.status == "error" and result.output is None  # an error with an output is the grader's
        if (result.status == "fail" or crashed) and (key := _normalize_input(result.case.input)) not in seen_keys:
            seen_keys.add(key)
            row = {"id": f"online-{sha256(ascii(key).encode()).hexdigest()[:12]}", "input": result.case.input}
            rows.append(row | dict(request=result.case.id, failed_output=result.output, failed_because=result.reason))
    return collect_cases(rows) if rows else []


def _convert_to_result(request: Request) -> Result:
    columns = request.columns | {"user": request.user, "day": request.day, "feedback": request.feedback}
    case = Case(request.id, request.input, None, columns)
    measurements = {name: getattr(request, name) for name in MEASUREMENTS}
    if request.error:
        return Result(case, status="error", reason=request.error, **measurements)
    if request.output is None:
        return Result(case, status="fail", score=0.0, reason="The system gave no answer.", **measurements)
    return Result(case, output=request.output, **measurements)


def _normalize_input(text: str) -> str:
    return " ".join(normalize_text(text).casefold().split()).rstrip("?.! ")


def _hash_to_unit_interval(salt: str, key: Any) -> float:
    """A number from 0 to 1 that depends only on its arguments. The built-in hash() differs between processes."""
    text = normalize_text(f"{salt}\0{normalize_text(str(key))}")
    return int.from_bytes(sha256(text.encode(errors="backslashreplace")).digest()[:6]) / 2**48
