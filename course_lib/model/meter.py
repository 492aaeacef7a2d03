"""Count the tokens and seconds that a piece of code spends on the model, however deep the calls are."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Call:
    """What one request cost. A recorded call keeps the seconds that it took when it was live."""

    prompt_tokens: int | None  # None when the server did not report usage
    completion_tokens: int | None
    seconds: float
    source: str  # "recorded" or "live"
    model: str | None = None


_meters: ContextVar[tuple[list[Call], ...]] = ContextVar("meters", default=())


@contextmanager
def metered() -> Iterator[list[Call]]:
    """Collect a `Call` for each request that this thread makes through `client()` inside the block.

    with metered() as calls:
        agent.run("What is 12 * 8?")
    sum(call.prompt_tokens for call in calls)
    """
    calls: list[Call] = []
    token = _meters.set((*_meters.get(), calls))
    try:
        yield calls
    finally:
        _meters.reset(token)


def record_call(call: Call) -> None:
    """Add a call to every meter that is running."""
    for calls in _meters.get():
        calls.append(call)


def record_usage(prompt_tokens: int, completion_tokens: int, model: str | None = None) -> None:
    """Report a request that a system made with a client of its own, so that an eval counts it.

    record_usage(response.usage.prompt_tokens, response.usage.completion_tokens, response.model)
    """
    record_call(Call(int(prompt_tokens), int(completion_tokens), 0.0, "live", model))


def sum_usage(calls: list[Call]) -> dict[str, Any]:
    """The models and total tokens of `calls`. A total is None unless there are calls and all of them report it."""
    usage: dict[str, Any] = {"model": ", ".join(sorted({call.model for call in calls if call.model})) or None}
    for name in ("prompt_tokens", "completion_tokens"):
        counts = [getattr(call, name) for call in calls]
        usage[name] = sum(counts) if counts and None not in counts else None
    return usage
