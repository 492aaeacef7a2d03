"""Make slides from a lesson's cells and stored outputs: one HTML file, which needs no network."""

import base64
import html
import mimetypes
import re
import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import unquote

import typer

from course_lib.adapters.text_files import write_unless_edited
from course_lib.cli import launch
from course_lib.cli.authoring import AuthoringError, read_notebook
from course_lib.cli.eval_output import print_safely

TEMPLATE = Path(__file__).with_name("slides.html.j2")
_FRAME = re.compile(r"""<iframe [^<>]*sandbox="allow-scripts" srcdoc='[^']*'""")  # a dashboard, already sandboxed
_PREDICT = re.compile(r"^\*\*|\*\*Predict", re.M)  # in a translation too, a Predict is a paragraph that opens in bold


def run_slides_command(
    lessons: Annotated[
        list[str] | None, typer.Argument(help="Such as 04, 04_orchestrator or a notebook's path. Default: all.")
    ] = None,
    lang: Annotated[str, typer.Option(help="The edition, such as ko.")] = launch.SOURCE_LANGUAGE,
    out: Annotated[Path, typer.Option(help="The directory to write to.")] = Path("slides"),
) -> None:
    """Make slides from the lessons: one HTML file each, which shows with no network."""
    try:
        edition = launch.get_edition_directory(lang)
        out = out / edition.relative_to("notebooks")
        for notebook in _find_notebooks(lessons or [""], launch.get_course_directory() / edition):
            page, target = render_slides(notebook, lang), out / f"{notebook.stem}.html"
            write_unless_edited(target, page.encode(), "slide deck")
            print_safely(f"Wrote {target}")
    except (AuthoringError, OSError, ValueError) as error:
        print_safely(str(error), is_error=True)
        raise typer.Exit(2) from None


def render_slides(notebook: Path, language: str = launch.SOURCE_LANGUAGE) -> str:
    """A notebook as a page of slides. The browser flows each section over as many slides as it needs.

    Path("04.html").write_bytes(render_slides(Path("notebooks/04_orchestrator.ipynb")).encode())
    """
    from jinja2 import Template
    from pygments.formatters import HtmlFormatter

    sections: list[str] = []
    nonce = secrets.token_hex()  # only a script that carries this may run
    for starts_slide, markup in _iter_blocks(notebook):
        if starts_slide or not sections:
            sections.append("")
        sections[-1] += _FRAME.sub(lambda page: page[0].replace("&lt;script", f'&lt;script nonce="{nonce}"'), markup)
    if not sections:
        raise ValueError(f"{notebook} has no cells to show.")
    return Template(TEMPLATE.read_text(encoding="utf-8"), autoescape=True).render(
        title=notebook.stem,
        language=language,
        sections=sections,
        colours=HtmlFormatter().get_style_defs(".highlight"),
        nonce=nonce,
    )


def _find_notebooks(names: list[str], directory: Path) -> list[Path]:
    shipped, found = sorted(directory.glob("[0-9][0-9]_*.ipynb")), []
    for name in names:
        start = name.zfill(2) if name.isdecimal() else name
        matches = [Path(name)] if Path(name).is_file() else [path for path in shipped if path.name.startswith(start)]
        if not matches:
            raise ValueError(f"There is no lesson {name!r}. Choose from: {', '.join(path.stem for path in shipped)}.")
        found += matches
    return found


def _iter_blocks(notebook: Path) -> Iterator[tuple[bool, str]]:
    """Each piece of HTML, and whether it must start a slide, as a heading does and the answer to a Predict."""
    from pygments import highlight
    from pygments.formatters import HtmlFormatter
    from pygments.lexers import PythonLexer

    predicting = False
    for cell in (cell for cell in read_notebook(notebook).cells if cell.source.strip()):
        if cell.cell_type == "markdown":
            predicting = predicting or bool(_PREDICT.search(cell.source))
            for part in filter(None, re.split(r"(?=<h[1-3]>)", _render_markdown(cell.source, notebook.parent))):
                yield bool(re.match(r"<h[1-3]>", part)), part
        elif cell.cell_type == "code":
            yield False, highlight(cell.source, PythonLexer(), HtmlFormatter())
            for output in cell.outputs:
                yield predicting, f'<div class="output">{_render_output(output)}</div>'
                predicting = False


def _render_markdown(source: str, directory: Path) -> str:
    """Markdown as HTML, with its pictures inside it and without links to files that will not be beside it."""
    import mistune

    def embed(image: re.Match[str]) -> str:
        path = directory / unquote(html.unescape(image[1]))
        kind = mimetypes.guess_type(path)[0] or ""
        if not (kind.startswith("image/") and path.is_file()):
            raise ValueError(f"The picture {image[1]} is not a file in {directory}, so it cannot go in the slides.")
        return f'<img src="data:{kind};base64,{base64.b64encode(path.read_bytes()).decode()}"'

    markup = re.sub(r'<img src="(?!data:)([^"]*)"', embed, str(mistune.html(source)))
    return re.sub(r'<a href="(?!https?:)[^>]*>(.*?)</a>', r"\1", markup, flags=re.S)


def _render_output(output: Any) -> str:
    """HTML that a cell made is kept, as in JupyterLab, and cannot run or fetch anything. All other text stays text."""
    data = output.get("data", {})
    if "text/html" in data:
        return data["text/html"]
    if "image/png" in data:
        return f'<img src="data:image/png;base64,{html.escape(data["image/png"])}">'
    text = f"{output.ename}: {output.evalue}" if "ename" in output else output.get("text", data.get("text/plain", ""))
    return f"<pre>{html.escape(text)}</pre>"
