"""Build the pandas tables of the evals package."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd


def build_text_table(rows: Iterable[Any], columns: Sequence[str] | None = None) -> "pd.DataFrame":
    """A DataFrame whose text a notebook renders literally, with MathJax disabled.

    build_text_table([{"output": "$5 or $6"}])
    """
    import pandas as pd

    # pandas has only a global option, which also covers every DataFrame derived from this one.
    pd.set_option("display.html.use_mathjax", False)
    return pd.DataFrame(rows, columns=columns)
