"""A call is executed at most once, and its result reaches the model whole."""

import asyncio
import itertools
import json
import sqlite3
import uuid
from collections import deque, namedtuple
from contextlib import closing
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from functools import partial, wraps
from ipaddress import ip_network
from types import MappingProxyType, SimpleNamespace

import httpx2
import numpy as np
import pandas as pd
import pytest
from pydantic import BaseModel, Field, SecretStr

from course_lib import Agent, Tool, ToolCall, ToolError, tool
from course_lib.agent.approval import needs_approval
from course_lib.agent.execution import MAX_RESULT_LENGTH, SAME_RESULT, ToolExecutor
from tests.support.scripted_model import ScriptedModel

REFUND, GET_ORDER = ToolCall("refund_order", {"order_id": "A"}), ToolCall("get_order", {"order_id": "A"})


def run_calls(tools, *calls):
    """The step of each call, in a run that ends with an answer."""
    model = ScriptedModel(*(call.render() for call in calls), "Final Answer: done")
    trace = Agent(tools, model=model).run("Refund order A.")
    assert trace.answer == "done"
    return trace.steps[:-1]


def execute_function(function):
    return ToolExecutor([tool(function, name="Fetch")]).execute_call(ToolCall("Fetch", {}))


class Shop:
    def __init__(self, result="Refunded."):
        self.result, self.refunds = result, []

    def refund_order(self, order_id: str, amount: int = 3):
        self.refunds.append(order_id)
        if isinstance(self.result, Exception):
            raise self.result
        return self.result

    def get_order(self, order_id: str):
        return "refunded" if self.refunds else "paid"


@pytest.mark.parametrize("between", [[], [GET_ORDER]])
@pytest.mark.parametrize(
    "result", ["Refunded.", "x" * 9000, TimeoutError(), ToolError("Try again."), object()], ids=lambda x: str(x)[:7]
)
def test_an_executed_call_is_not_executed_again(result, between):
    shop = Shop(result)
    first, *_, last = run_calls([shop.refund_order, shop.get_order], REFUND, *between, REFUND)
    assert shop.refunds == ["A"]
    assert (first.executed, first.failed) == (True, result != "Refunded.")
    assert (last.executed, last.failed) == (False, True)


def test_other_arguments_and_other_turns_are_executed():
    shop, other = Shop(), ToolCall("refund_order", {"order_id": "A", "amount": 4})
    agent = Agent([shop.refund_order], model=ScriptedModel(*[REFUND.render(), other.render(), "Final Answer: ok"] * 2))
    assert [agent.run("Refund A.").answer for _ in range(2)] == ["ok", "ok"] and len(shop.refunds) == 4


def refund_typed(order_id: int, amount: float = 3, notify: bool = True): ...
def refund_untyped(order_id, amount=3, notify=True): ...
def refund_with_mutation(order_id: list):
    order_id.clear()


def refund_with_generated_default(order_id: int, request_id: uuid.UUID = Field(default_factory=uuid.uuid4)): ...  # noqa: B008


SCHEMA = {"name": "Refund", "parameters": {"properties": {"order_id": {}, "amount": {"default": 3}, "notify": True}}}


@pytest.mark.parametrize(
    "function, first, second",
    [
        (refund_typed, {"order_id": 3}, {"order_id": "3"}),
        (refund_typed, {"order_id": 3}, {"notify": "true", "amount": "3.0", "order_id": 3.0}),
        (refund_untyped, {"order_id": 3}, {"order_id": "3", "amount": 3.0}),
        (refund_untyped, {"order_id": {"a": [1], "b": 2}}, {"order_id": {"b": "2", "a": ["1"]}}),
        (refund_with_mutation, {"order_id": [3]}, {"order_id": ["3"]}),
        (refund_with_generated_default, {"order_id": 3}, {"order_id": 3}),
        (refund_with_generated_default, {"order_id": 3}, {"order_id": "3"}),
        (Tool.from_schema(SCHEMA, refund_untyped), {"order_id": 3}, {"order_id": "3", "amount": 3}),
        (needs_approval(refund_typed, lambda call: True), {"order_id": 3}, {"order_id": "3", "amount": 3}),
    ],
)
def test_spellings_of_the_same_arguments_are_one_call(function, first, second):
    executor = ToolExecutor([tool(function, name="Refund")])
    records = [executor.execute_call(ToolCall("Refund", arguments)) for arguments in (first, second)]
    assert [(record.executed, record.failed) for record in records] == [(True, False), (False, True)]


def test_an_idempotent_read_sees_the_effect_of_a_write():
    shop = Shop()
    steps = run_calls([shop.refund_order, tool(shop.get_order, idempotent=True)], GET_ORDER, REFUND, GET_ORDER)
    assert [step.observation for step in steps] == ["paid", "Refunded.", "refunded"]


def test_an_unmarked_read_is_rejected_without_a_stale_result():
    shop = Shop()
    step = run_calls([shop.refund_order, shop.get_order], GET_ORDER, REFUND, GET_ORDER)[-1]
    assert step.failed and not step.executed
    assert "paid" not in step.observation and SAME_RESULT not in step.observation


def test_an_idempotent_call_is_reported_as_redundant_only_when_its_result_is_unchanged():
    statuses = iter(["queued", "running", "running"])
    steps = run_calls([tool(lambda: next(statuses), name="Poll", idempotent=True)], *[ToolCall("Poll", {})] * 3)
    assert [step.observation for step in steps] == ["queued", "running", f"Error: {SAME_RESULT}"]


def test_a_call_that_failed_validation_or_approval_was_not_executed():
    shop, decisions = Shop(), iter([False, True])
    guarded = needs_approval(needs_approval(shop.refund_order, lambda call: next(decisions)), lambda call: True)
    steps = run_calls([guarded], ToolCall("refund_order", {"order_id": "A", "amount": "x"}), REFUND, REFUND, REFUND)
    assert [step.executed for step in steps] == [False, False, True, False] and shop.refunds == ["A"]


@pytest.mark.parametrize("arguments", [{"order_id": "A"}, {"invalid": 1}])
def test_a_tool_was_executed_even_if_a_tool_that_it_calls_was_not(arguments):
    charges, denied = [], needs_approval(Shop().refund_order, lambda call: False)
    outer = tool(lambda: [charges.append(1), denied(**arguments)], name="Exchange")
    steps = run_calls([outer], *[ToolCall("Exchange", {})] * 2)
    assert [step.executed for step in steps] == [True, False] and charges == [1]


async def fetch_text(text="content"):
    await asyncio.sleep(0)
    return text


class AsyncCallable:
    async def __call__(self):
        return await fetch_text()


ASYNC_FUNCTIONS = {
    "plain": fetch_text,
    "decorator": wraps(fetch_text)(lambda **arguments: fetch_text(**arguments)),
    "lambda": lambda: fetch_text(),
    "partial": partial(fetch_text, "content"),
    "object": AsyncCallable(),
    "nested": lambda: fetch_text(fetch_text()),
    "from_schema": Tool.from_schema({"name": "Fetch"}, fetch_text),
    "approval": needs_approval(fetch_text, lambda call: True),
}


@pytest.mark.parametrize("function", ASYNC_FUNCTIONS.values(), ids=ASYNC_FUNCTIONS)
def test_an_async_tool_is_awaited_with_or_without_a_running_event_loop(function):
    async def execute_in_event_loop():
        return execute_function(function)

    assert execute_function(function).observation == asyncio.run(execute_in_event_loop()).observation == "content"
    assert tool(function, name="Fetch")() == "content"


async def generate_async(items):
    for item in items:
        await asyncio.sleep(0)
        yield item


@dataclass
class Order:
    due: date
    lines: object
    password: str = field(default="hunter2", repr=False)


class Customer(BaseModel):
    name: str
    balance: Decimal
    token: SecretStr = SecretStr("hunter2")
    password: str = Field("hunter2", repr=False)
    pin: str = Field("1234", exclude=True)


def fetch_row():
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.row_factory = sqlite3.Row
        return connection.execute("SELECT 1 AS id, 'A' AS name").fetchall()


@pytest.mark.parametrize(
    "function, expected",
    [
        (lambda: (n * n for n in range(3)), [0, 1, 4]),
        (lambda: generate_async(["a", {"b": iter([1])}]), ["a", {"b": [1]}]),
        (lambda: fetch_text(generate_async([1])), [1]),
        (lambda: [fetch_text(), fetch_text("b")], ["content", "b"]),
        (
            lambda: {"a": map(str, [1]), "b": {2}, "c": deque([3]), "d": range(1)},
            {"a": ["1"], "b": [2], "c": [3], "d": [0]},
        ),
        (lambda: MappingProxyType({1: {"a": 2}.values()}), {"1": [2]}),
        (lambda: namedtuple("Point", "x y")(1, 2), {"x": 1, "y": 2}),
        (fetch_row, [{"id": 1, "name": "A"}]),
        (lambda: Order(date(2024, 1, 2), np.eye(2, dtype=int)), {"due": "2024-01-02", "lines": [[1, 0], [0, 1]]}),
        (lambda: [Customer(name="민수", balance="1.10")], [{"name": "민수", "balance": "1.10", "token": "*" * 10}]),
        (lambda: np.ma.array([1, 2], mask=[False, True]), [1, None]),
        (lambda: np.arange(1200), list(range(1200))),
        (lambda: [np.int64(3), np.bool_(True), np.array(2.5), np.float32(0.1)], [3, True, 2.5, 0.1]),
        (lambda: np.array(["2024-01-02"], dtype="datetime64[ns]"), ["2024-01-02T00:00:00.000000000"]),
        (lambda: pd.Series([1, 2], index=["a", "a"]), [["a", 1], ["a", 2]]),
        (lambda: pd.Series(range(100)), [[n, n] for n in range(100)]),
        (lambda: pd.DataFrame({"a": [1]}).columns, ["a"]),
        (lambda: pd.DataFrame([[1, 2]], columns=["a", "a"]), [["index", "a", "a"], [0, 1, 2]]),
        (lambda: pd.DataFrame({"city": ["Oslo"] * 2, "n": [1, 2]}).groupby("city").sum(), [["city", "n"], ["Oslo", 3]]),
        (lambda: pd.DataFrame({"note": ["x" * 80] * 70}), [["index", "note"], *([n, "x" * 80] for n in range(70))]),
        (lambda: [ip_network("10.0.0.0/8"), uuid.UUID(int=0)], ["10.0.0.0/8", str(uuid.UUID(int=0))]),
    ],
)
def test_a_structured_result_is_sent_whole_as_json(function, expected):
    assert json.loads(execute_function(function).observation) == expected


@pytest.mark.parametrize(
    "result, type_name",
    [
        (object(), "object"),
        ({"shop": Shop()}, "Shop"),
        ({Shop(): 1}, "Shop"),
        (fetch_row, "function"),
        (httpx2.Response(200, text="content"), "Response"),
        (SimpleNamespace(rows=np.arange(5000)), "SimpleNamespace"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_result_without_a_complete_text_form_is_rejected(result, type_name):
    record = execute_function(lambda: result)
    assert record.failed and record.executed and type_name in record.observation and "0x" not in record.observation


@pytest.mark.parametrize("wrap", [iter, generate_async, lambda items: {"pages": (items for _ in itertools.count())}])
@pytest.mark.parametrize("item", ["", None, "x" * 1000, 10**999], ids=lambda item: str(item)[:4])
def test_an_infinite_generator_is_stopped_at_the_result_limit(wrap, item):
    counter = itertools.count()
    record = execute_function(lambda: wrap(item for _ in counter))
    assert record.failed and record.executed and f"{MAX_RESULT_LENGTH:,}" in record.observation
    assert next(counter) <= MAX_RESULT_LENGTH / max(1, len(str(item or ""))) + 1


@pytest.mark.parametrize("secret", ['pa"ss\\wörd-2024', "4417123456789113"])
def test_a_secret_inside_a_structured_result_is_redacted(monkeypatch, secret):
    monkeypatch.setenv("DB_PASSWORD", secret)
    value = int(secret) if secret.isdigit() else secret
    record = execute_function(lambda: [pd.DataFrame({"value": [value]}), iter([value]), {value: 1}])
    assert record.observation.count("[hidden]") == 3
