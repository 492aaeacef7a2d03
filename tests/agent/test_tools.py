"""@tool and Tool.from_schema."""

import json
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from datetime import date
from enum import Enum
from functools import partial, partialmethod, update_wrapper, wraps
from typing import Annotated, Literal, Optional

import pytest
from pydantic import BaseModel, Field

from course_lib import Agent, Tool, ToolCall, ToolError, parse_reply, tool
from course_lib.agent.approval import needs_approval
from course_lib.agent.execution import ToolExecutor


@tool(name="Book")
def book_room(
    guest: str, nights: int = 1, bed: Literal["single", "double"] = "single", extras: list[str] | None = None
):
    """Book a room
    at the inn.

    Args:
        guest: Who is coming,
            by full name.
        nights (int): How long: 1 or more.

    Returns:
        What was booked.
    """
    return guest, nights, bed, extras


class Stop(BaseModel):
    title: str
    minutes: int = 5


class Colour(Enum):
    RED = "red"


@dataclass
class Point:
    x: float


def echo_arguments(**arguments):
    return arguments


def make_typed_tool(hint):
    def return_value(value):
        return value

    return_value.__annotations__ = {"value": hint}
    return tool(return_value)


def test_the_schema_comes_from_hints_and_docstring():
    assert book_room.schema == {
        "name": "Book",
        "description": "Book a room at the inn.",
        "parameters": {
            "type": "object",
            "properties": {
                "guest": {"type": "string", "description": "Who is coming, by full name."},
                "nights": {"type": "integer", "default": 1, "description": "How long: 1 or more."},
                "bed": {"type": "string", "default": "single", "enum": ["single", "double"]},
                "extras": {
                    "anyOf": [{"type": "array", "items": {"type": "string"}}, {"type": "null"}],
                    "default": None,
                },
            },
            "required": ["guest"],
        },
    }


def test_a_tool_is_called_like_its_function():
    assert book_room("민수") == ("민수", 1, "single", None)
    assert book_room("Ada", 2, extras=["tea"]) == ("Ada", 2, "single", ["tea"])


@pytest.mark.parametrize(
    "values, arguments, expected",
    [
        ([], {}, "guest"),
        (["Ada"], {"nights": "two"}, "nights"),
        (["Ada"], {"nights": 1.5}, "nights"),
        (["Ada"], {"bed": "bunk"}, "single.*double"),
        (["Ada"], {"extras": "tea"}, "extras"),
        ([None], {"nights": []}, "guest.*nights"),
        (["Ada"], {"days": 2}, "days.*guest, nights, bed, extras"),
        (["Ada"], {"guest": "Bo"}, "guest, nights"),
        ([1, 2, 3, 4, 5], {}, "guest, nights"),
    ],
)
def test_the_error_names_each_invalid_argument(values, arguments, expected):
    with pytest.raises(ToolError, match=expected):
        book_room(*values, **arguments)


@pytest.mark.parametrize(
    "hint, argument, expected, invalid",
    [
        (int, "3", 3, "three"),
        (str, 2024, "2024", ["a"]),
        (bool, "false", False, "perhaps"),
        (Optional[float], None, None, "x"),  # noqa: UP045
        ("list[int]", ["1", 2], [1, 2], [1, "x"]),
        (dict[str, int], {"a": 1}, {"a": 1}, {"a": "x"}),
        (tuple[int, str], [1, "a"], (1, "a"), [1]),
        (date, "2024-02-29", date(2024, 2, 29), "2023-02-29"),
        (Colour, "red", Colour.RED, "blue"),
        (Point, {"x": 1}, Point(1.0), {}),
        (list[Stop], [{"title": "Pier"}], [Stop(title="Pier")], [{"minutes": 1}]),
        (Annotated[int, Field(gt=0)], 1, 1, 0),
    ],
    ids=lambda value: str(value)[:20],
)
def test_an_argument_is_converted_to_its_annotated_type(hint, argument, expected, invalid):
    created = make_typed_tool(hint)
    assert created(value=argument) == expected and type(created(value=argument)) is type(expected)
    with pytest.raises(ToolError, match="value"):
        created(value=invalid)
    assert json.dumps(created.parameters) in Agent([created]).opening()[0]["content"]


def test_a_field_named_title_is_kept():
    stop = make_typed_tool(Stop).parameters["$defs"]["Stop"]
    assert "title" not in stop and stop["properties"]["title"] == {"type": "string"}


def test_a_pydantic_field_may_be_the_default():
    @tool
    def rent_bikes(days: int = Field(description="How long.", gt=0), bikes: int = Field(2)):
        return days, bikes

    assert rent_bikes(days=3) == (3, 2)
    assert rent_bikes.parameters["required"] == ["days"]
    assert rent_bikes.parameters["properties"]["days"]["description"] == "How long."


def test_no_docstring_hints_or_parameters_are_needed():
    @tool
    def get_time():
        return "noon"

    assert get_time.schema == {
        "name": "get_time",
        "description": "",
        "parameters": {"type": "object", "properties": {}},
    }
    assert get_time() == "noon"
    assert tool(lambda anything: anything, name="Same")([1, "a"]) == [1, "a"]


def test_a_parameter_may_have_any_name():
    @tool
    def list_arguments(self: int, json: int, model_config: int, _hidden: int, field_x: int, *, 이름: str):
        return self, json, model_config, _hidden, field_x, 이름

    assert list_arguments(self=1, json=2, model_config=3, _hidden=4, field_x=5, 이름="민수") == (1, 2, 3, 4, 5, "민수")


def test_methods_and_partials_become_tools():
    class Till:
        def add_tax(self, price: int, tax: int) -> int:
            """Add the tax."""
            return price + tax

    assert tool(Till().add_tax)(price="1", tax=2) == 3
    taxed = tool(partial(Till().add_tax, 10), name="Taxed")
    assert (taxed(tax=2), taxed.description) == (12, "Add the tax.")


@pytest.mark.parametrize(
    "create_tool",
    [
        lambda: tool(echo_arguments),
        lambda: tool("Name"),
        lambda: make_typed_tool(memoryview),
        lambda: tool(partial(book_room, gest="Ada")),
    ],
)
def test_an_unsupported_function_raises_type_error(create_tool):
    with pytest.raises(TypeError):
        create_tool()


@pytest.mark.parametrize(
    "sections",
    [
        "Args:\n    city: The city,\n        in English.\n\nReturns:\n    The weather.",
        "Arguments:\n  city (str): The city, in English.\n\nRaises:\n  ToolError: If unknown.",
        "Parameters:\n    city:\n        The city, in English.\n\nExample:\n    get_weather('Oslo')",
        ":param city: The city,\n    in English.\n:type city: str\n:returns: The weather.\n:rtype: str",
        ":param str city: The city, in English.\n:raises ToolError: If unknown.",
        "Parameters\n----------\ncity : str\n    The city,\n    in English.\n\nReturns\n-------\nstr\n    The weather.",
        "@param city: The city, in English.\n@return: The weather.",
    ],
)
def test_every_docstring_style_gives_the_same_schema(sections):
    def get_weather(city: str): ...

    get_weather.__doc__ = f"The weather now.\n\nUnits: metric.\n\n{sections}"
    weather = tool(get_weather)
    assert weather.description == "The weather now. Units: metric."
    assert weather.parameters["properties"] == {"city": {"type": "string", "description": "The city, in English."}}


SECRET = "s3cr3t-bound-value"


def list_orders(customer: str, status: str, api_key: str = ""):
    """List orders.

    Args:
        customer: The account.
        status: The state of the order.
        api_key: The credential.
    """
    return [customer, status, api_key]


def wrap_function(function):
    return wraps(function)(lambda *values, **arguments: function(*values, **arguments))


def approve_call(call):
    return True


class Account:
    def find_orders(self, customer: str, status: str, api_key: str):
        return [customer, status, api_key]

    find_own_orders = partialmethod(find_orders, "c-17", api_key=SECRET)


BOUND = partial(list_orders, customer="c-17", api_key=SECRET)
BOUND_FUNCTIONS = {
    "keywords": BOUND,
    "positional": partial(list_orders, "c-17", api_key=SECRET),
    "nested": partial(partial(list_orders, api_key=SECRET), "c-17"),
    "update_wrapper": update_wrapper(partial(list_orders, "c-17", api_key=SECRET), list_orders),
    "decorator outside": wrap_function(BOUND),
    "decorator between": partial(wrap_function(partial(list_orders, api_key=SECRET)), customer="c-17"),
    "method": partial(Account().find_orders, "c-17", api_key=SECRET),
    "partialmethod": Account().find_own_orders,
    "approval outside": needs_approval(BOUND, approve_call),
    "approval inside": partial(needs_approval(list_orders, approve_call), "c-17", api_key=SECRET),
    "tool inside": partial(partial(tool(list_orders), api_key=SECRET), customer="c-17"),
    "from_schema": Tool.from_schema(tool(list_orders).schema, BOUND),
}


@pytest.mark.parametrize("function", BOUND_FUNCTIONS.values(), ids=BOUND_FUNCTIONS)
def test_a_bound_argument_is_hidden_from_the_model_and_cannot_be_set(function):
    agent = Agent([function])
    (bound_tool,) = agent.tools
    assert not [text for text in (SECRET, "c-17", "api_key", "customer") if text in str(agent.opening())]
    assert bound_tool(status="open") == ["c-17", "open", SECRET]
    for name in ("customer", "api_key"):
        record = ToolExecutor(agent.tools).execute_call(ToolCall(bound_tool.name, {"status": "open", name: "other"}))
        assert record.failed and not record.executed


def test_a_bound_argument_may_have_any_type():
    def count_rows(connection: sqlite3.Connection, minimum: int):
        return connection.execute("SELECT ? + 1", [minimum]).fetchone()[0]

    with closing(sqlite3.connect(":memory:")) as connection:
        assert tool(partial(count_rows, connection))(minimum="2") == 3


def test_a_default_from_the_environment_is_not_in_the_prompt(monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", SECRET)
    assert SECRET not in str(Agent([lambda api_key=SECRET: None]).opening())


def test_idempotent_is_false_by_default_and_is_kept_by_wrappers():
    marked = tool(idempotent=True)(list_orders)
    wrapped = [tool(marked, name="Orders"), needs_approval(marked), tool(partial(marked, "c-17"))]
    assert all(each.idempotent for each in wrapped) and not tool(list_orders).idempotent
    assert marked.schema == tool(list_orders).schema


def test_a_tool_can_be_given_another_name():
    renamed = tool(book_room, name="Reserve")
    assert renamed.schema == book_room.schema | {"name": "Reserve"}
    assert renamed(guest="Ada") == book_room(guest="Ada")


AREA = {
    "name": "geometry.area",
    "description": "Area.",
    "parameters": {
        "type": "dict",
        "properties": {"sides": {"type": "tuple", "items": {"type": "float"}}, "type": {"type": "any"}},
        "required": ["sides"],
    },
}


@pytest.mark.parametrize("schema", [AREA, {"type": "function", "function": AREA}], ids=["bare", "OpenAI"])
def test_from_schema_normalizes_types_and_validates(schema):
    area = Tool.from_schema(schema, echo_arguments)
    assert area.parameters["properties"] == {"sides": {"type": "array", "items": {"type": "number"}}, "type": {}}
    assert area(sides=[3, 4.5], type=None) == {"sides": [3, 4.5], "type": None}
    with pytest.raises(ToolError, match="sides.1"):
        area(sides=[3, "x"])
    with pytest.raises(ToolError, match="sides"):
        area()


@pytest.mark.parametrize(
    "schema", [{}, {"name": "f", "parameters": {"type": "blob"}}, {"name": "f", "input_schema": AREA["parameters"]}]
)
def test_an_invalid_schema_raises_value_error(schema):
    with pytest.raises(ValueError):
        Tool.from_schema(schema, echo_arguments)


@pytest.mark.data
@pytest.mark.parametrize("name, count", [("simple_python", 400), ("multiple", 200), ("irrelevance", 240)])
def test_every_bfcl_schema_loads_and_its_calls_parse(data_dir, name, count):
    lines = (data_dir / "bfcl" / f"BFCL_v4_{name}.json").read_text(encoding="utf-8").splitlines()
    assert len(lines) == count
    for schema in (schema for line in lines for schema in json.loads(line)["function"]):
        created = Tool.from_schema(schema, echo_arguments)
        assert created.parameters["properties"].keys() == schema["parameters"]["properties"].keys()
        assert f'"name": "{schema["name"]}"' in Agent([created]).opening()[0]["content"]
        call = ToolCall(created.name, dict.fromkeys(created.parameters["properties"], 1))
        assert parse_reply(call.render(), [created]).name == created.name
