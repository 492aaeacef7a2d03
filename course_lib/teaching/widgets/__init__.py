"""Shared widget helpers. Each lesson's widgets are in lessons/lessonNN.py."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from course_lib.panels import GREEN, RED, Html, panel, verbatim
from course_lib.teaching.language import _


def show(widget: Any, purpose: str) -> None:
    """Display `widget`. Without a kernel, as on GitHub, the output is a placeholder that ends with `purpose`.

    show(ipywidgets.IntSlider(), "move the threshold")
    """
    from IPython.display import display

    display(widget._repr_mimebundle_() | {"text/plain": format_placeholder(purpose)}, raw=True)


def format_placeholder(purpose: str) -> str:
    """Return the text/plain fallback that is stored for a widget."""
    return _("Interactive: open this lesson in JupyterLab and run this cell to {purpose}.").format(purpose=purpose)


def view(draw: Callable[..., Html], *controls: Any) -> Any:
    """Return a widget that displays `draw(*values)` and redraws when any of `controls` changes.

    slider = ipywidgets.IntSlider()
    show(ipywidgets.VBox([slider, view(lambda n: verbatim(n * n), slider)]), "square a number")
    """
    import ipywidgets

    html_widget = ipywidgets.HTML()
    html_widget.add_class("course-view")

    def redraw(change: Any = None) -> None:
        try:
            content = draw(*(control.value for control in controls))
        except Exception as error:
            if change is None:
                raise
            # JupyterLab hides errors in callbacks, which would leave stale content for the new value.
            content = panel(type(error).__name__, verbatim(error), colour=RED)
        html_widget.value = content._repr_html_()

    for control in controls:
        control.observe(redraw, "value")
    redraw()
    return html_widget


def picker(label: str, options: Iterable[str], draw: Callable[[str], Html], purpose: str) -> None:
    """Display a dropdown of `options` and `draw(option)`. All render eagerly, so every model call is recorded.

    picker("Word", ["one", "two"], lambda word: verbatim(word.upper()), "see a word in capitals")
    """
    pages = {option: draw(option) for option in options}
    show_controls(pages.__getitem__, [create_dropdown(label, pages)], purpose)


def show_controls(draw: Callable[..., Html], controls: Sequence[Any], purpose: str) -> None:
    """Display a row of `controls` above `draw(*values)`, which is redrawn when they change.

    show_controls(lambda word: verbatim(word.upper()), [create_dropdown("Word", ["one", "two"])], "see it in capitals")
    """
    import ipywidgets

    row = ipywidgets.HBox(controls, layout={"flex_flow": "row wrap"})
    show(ipywidgets.VBox([row, view(draw, *controls)]), purpose)


def create_dropdown(label: str, options: Iterable[Any], **settings: Any) -> Any:
    """Return a dropdown sized to its `options`: `create_dropdown("Case", ["1", "2"], value="2")`."""
    import ipywidgets

    style, layout = {"description_width": "initial"}, {"width": "auto", "max_width": "48em"}
    return ipywidgets.Dropdown(options=list(options), description=label, style=style, layout=layout, **settings)


def create_button(label: str) -> Any:
    """Return a button whose `value` is its click count, for use as a control: `create_button("Next")`."""
    import ipywidgets
    from traitlets import Int

    button = ipywidgets.Button(description=label)
    button.add_traits(value=Int(0))
    button.on_click(lambda clicked: clicked.set_trait("value", clicked.value + 1))
    return button


def render_outcome(passed: bool, title: str, *parts: Html) -> Html:
    """Return a green or red panel. `title` must state the outcome too: `render_outcome(False, "✗ Fail")`."""
    return panel(title, *parts, colour=GREEN if passed else RED)
