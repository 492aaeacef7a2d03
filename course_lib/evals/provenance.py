"""Names and hashes that record which system, grader and server produced a run."""

import inspect
from contextlib import suppress
from functools import partial
from hashlib import sha256
from typing import Any


def describe_function(function: Any) -> str:
    """A function's name, with the keywords that `partial` bound. Only numbers are shown, as text may be a secret.

    describe_function(partial(graders.numeric, tolerance=0.5))   # "numeric(tolerance=0.5)"
    """
    if not isinstance(function, partial):
        return str(getattr(function, "__name__", type(function).__name__))
    values = {name: value if isinstance(value, int | float) else "..." for name, value in function.keywords.items()}
    return f"{describe_function(function.func)}({', '.join(f'{name}={value}' for name, value in values.items())})"


def hash_definition(value: Any) -> str:
    """A short hash of a function's source and bound arguments, or of the `repr` of any other value."""
    definition = repr(value)
    if isinstance(value, partial):
        definition = repr([hash_definition(part) for part in (value.func, *value.args, *value.keywords.values())])
    elif inspect.isroutine(value):
        with suppress(OSError, TypeError):  # without source, the repr stands
            definition = inspect.getsource(value)
    return sha256(ascii(definition).encode()).hexdigest()[:12]
