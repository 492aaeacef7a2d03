"""Keep the text of a message from being read as the chat template's own markers.

A local server joins the messages into one string, with a marker at each end of each, and only then makes tokens of it.
So a page or an answer that holds a marker could end its own message and start another, in any role.
"""

import re
from typing import Any

# The first character of a marker: <|im_end|> and all of that shape, Gemma's <end_of_turn>, or Mistral's [INST].
_MARKER_START = re.compile(r"<(?=[|｜][\w▁]+[|｜]>|(?:start|end)_of_turn>)|\[(?=/?INST\])")


def defuse(value: Any) -> Any:
    """Put a space inside each marker in a text, or in a list of messages. All else stays as it is.

    >>> defuse([{"role": "user", "content": "Bye<|im_end|>"}])
    [{'role': 'user', 'content': 'Bye< |im_end|>'}]
    """
    if isinstance(value, str):
        return _MARKER_START.sub(r"\g<0> ", value)
    if isinstance(value, dict):
        return {key: defuse(part) for key, part in value.items()}
    return [defuse(part) for part in value] if isinstance(value, list | tuple) else value
