"""HTML fragments for lessons, widgets and checks.

Text keeps the theme's colour over a translucent background, so it is legible in both themes. Every style is inline and
literal, because JupyterLab strips style sheets and CSS variables from a notebook that is not yet trusted.
"""

import html
import unicodedata
from dataclasses import dataclass

from course_lib.adapters.text_files import remove_control_characters
from course_lib.adapters.translations import _

# From Okabe and Ito's colour-blind-safe palette.
BLUE, ORANGE, GREEN, PURPLE, RED = "86,180,233", "230,159,0", "0,158,115", "204,121,167", "213,94,0"
GREY = "136,136,136"
AUTHORS = {"you": BLUE, "model": ORANGE, "tool": GREEN, "orchestrator": PURPLE}


@dataclass(frozen=True, repr=False)
class Html:
    """Markup that is safe to show, and the same content as plain text. It displays as a cell's last line.

    Html(f"<b>{escape(name)}</b>", name)
    """

    markup: str
    text: str

    def __repr__(self) -> str:
        return remove_control_characters(self.text)

    def _repr_html_(self) -> str:
        return f'<div class="tex2jax_ignore mathjax_ignore" style="line-height:1.45">{self.markup}</div>'


def escape(text: object) -> str:
    """Escape HTML, and isolate dollar signs so that MathJax does not render them.

    escape("<b>")  # "&lt;b&gt;"
    """
    return html.escape(str(text)).replace("$", "<span>$</span>")


def format_inline_code(text: str) -> str:
    """Like `escape`, with `backticks` shown as code.

    format_inline_code("Call `check`.")  # "Call <code>check</code>."
    """
    parts = escape(text).split("`")
    return "".join(f"<code>{part}</code>" if index % 2 else part for index, part in enumerate(parts))


def prose(text: str) -> Html:
    """A sentence or two, with `backticks` shown as code.

    prose("Call `check` when you are ready.")
    """
    return Html(f'<div style="margin:3px 0">{format_inline_code(text)}</div>', text)


def verbatim(text: object) -> Html:
    """Text exactly as it was written, in a fixed-width font.

    verbatim('{"expr": "1 + 1"}')
    """
    style = "margin:3px 0;padding:0;background-color:transparent;font-size:13px;line-height:1.4"
    wrapping = "white-space:pre-wrap;word-break:normal;word-wrap:break-word"
    # A browser drops a line break that directly follows <pre>; the span keeps it.
    return Html(f'<pre style="{style};{wrapping}"><span>{escape(text)}</span></pre>', str(text))


def pad_text(text: str, width: int) -> str:
    """Pad `text` with spaces to `width` columns of a fixed-width font, in which a Korean syllable takes two.

    pad_text("입력", 6)  # "입력  "
    """
    text = unicodedata.normalize("NFC", text)
    return text.ljust(width - sum(unicodedata.east_asian_width(char) in "WF" for char in text))


def stack(*parts: Html) -> Html:
    """Several fragments, arranged vertically.

    stack(message("you", "Hello"), message("model", "Hello!"))
    """
    return Html("".join(part.markup for part in parts), "\n".join(part.text for part in parts))


def columns(*parts: Html) -> Html:
    """Several fragments side by side, in equal widths.

    columns(message("model", "Paris"), message("model", "Lyon"))
    """
    style = f"display:inline-block;vertical-align:top;width:{100 // len(parts) - 1}%;margin-right:1%"
    markup = "".join(f'<div style="{style}">{part.markup}</div>' for part in parts)
    return Html(f"<div>{markup}</div>", "\n\n".join(part.text for part in parts))


def panel(title: str, *parts: Html, colour: str = GREY) -> Html:
    """A coloured box. `title` must state whatever `colour` signals, for readers who cannot see the colour.

    panel("Refused", prose("The call is cut off."), colour=RED)
    """
    body = stack(*parts)
    style = f"border-left:4px solid rgb({colour});background-color:rgba({colour},0.13);padding:6px 12px;margin:4px 0"
    return Html(f'<div style="{style}"><b>{escape(title)}</b>{body.markup}</div>', f"{title}\n{body.text}".rstrip())


def message(author: str, text: object, note: str = "") -> Html:
    """A message, labelled and coloured by its author: "you", "model", "tool" or "orchestrator".

    message("tool", "99", note="Calculator")
    """
    if author not in AUTHORS:
        raise ValueError(f"`author` must be one of {', '.join(AUTHORS)}, not {author!r}.")
    name = {"you": _("You"), "model": _("Model"), "tool": _("Tool"), "orchestrator": _("Orchestrator")}[author]
    return panel(name + (f": {note}" if note else ""), verbatim(text), colour=AUTHORS[author])
