"""Convert generators, pandas and NumPy objects, dataclasses and pydantic models to values that JSON can represent."""

import dataclasses
import re
from collections.abc import AsyncIterable, Iterable
from itertools import chain
from typing import Any

from course_lib.adapters.coroutines import resolve_awaitable

# Text that omits an object's content: "<Response [200]>", a memory address or an ellipsis.
INCOMPLETE_TEXT = re.compile(r"^<\S+ .*>$| at 0x|\.\.\.|…")


class ConversionError(ValueError):
    """A value's whole content cannot be returned. The message continues a sentence about the value."""


def convert_to_plain_value(value: Any, max_length: int) -> Any:
    """The whole content of `value` as nested lists, dicts and scalars. An awaitable is awaited.

    Iteration stops with `ConversionError` after `max_length` characters of content, so a generator may be infinite.

    convert_to_plain_value({"squares": (n * n for n in range(3))}, 100)  # {"squares": [0, 1, 4]}
    """
    length = 0

    async def collect_items(items: AsyncIterable[Any]) -> list[Any]:
        return [convert(item) async for item in items]

    def convert(item: Any) -> Any:
        nonlocal length
        item = _extract_content(resolve_awaitable(item))
        length += max(1, len(str(item))) if isinstance(item, str | int | float) else 1
        if length > max_length:
            raise ConversionError(f"is over {max_length:,} characters long. Ask for less")
        if isinstance(item, dict):
            return {str(convert(key)): convert(each) for key, each in item.items()}
        if isinstance(item, AsyncIterable):
            return resolve_awaitable(collect_items(item))
        if isinstance(item, Iterable) and not isinstance(item, str):
            return [convert(each) for each in item]
        return item

    return convert(value)


def _extract_content(value: Any) -> Any:
    """The outermost level of `value` as a scalar, a dict or an iterable."""
    if value is None or isinstance(value, str | int | float):
        return value
    if hasattr(value, "__array__") and hasattr(value, "ndim"):
        return _extract_array_content(value)
    if dataclasses.is_dataclass(value):  # repr=False marks a field, such as a password, that is not for display
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.repr}
    if hasattr(value, "model_dump"):  # a pydantic model; __repr_args__ omits the fields with repr=False
        excluded = {name for name, field in type(value).model_fields.items() if field.exclude}
        return {name: item for name, item in value.__repr_args__() if name not in excluded}
    if hasattr(value, "_asdict"):  # a named tuple
        return value._asdict()
    if callable(getattr(value, "keys", None)):  # a mapping or a database row
        return dict(value)
    # An iterable that defines __str__, such as bytes or an IP network, is one value.
    if isinstance(value, Iterable | AsyncIterable) and type(value).__str__ is object.__str__:
        return value
    if INCOMPLETE_TEXT.search(text := str(value)):
        raise ConversionError(f"contains an object of type {type(value).__name__}, which has no complete text form")
    return text


def _extract_array_content(array: Any) -> Any:
    if hasattr(array, "columns"):  # a DataFrame becomes a header row and data rows, each starting with the index
        index_name = ", ".join(str(name or "index") for name in array.index.names)
        return chain([[index_name, *array.columns]], array.itertuples(name=None))
    if hasattr(array, "items"):  # a Series becomes pairs, because its index may contain duplicates
        return array.items()
    if array.ndim > 0:
        return iter(array)
    if str(array.dtype) in ("float16", "float32"):  # tolist() would turn 0.1 into 0.10000000149011612
        return float(str(array))
    # tolist() would turn a datetime64 or timedelta64 into a count of nanoseconds.
    return str(array) if "time" in str(array.dtype) else _extract_content(array.tolist())
