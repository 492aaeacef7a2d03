"""The course's plot style: colour-blind-safe, legible in both themes, with Korean and `$` rendered literally."""

from __future__ import annotations

import base64
import html
import io
import textwrap
import unicodedata
from collections.abc import Mapping
from functools import cache
from importlib.metadata import distribution
from statistics import fmean
from typing import TYPE_CHECKING, Any

from course_lib.evals.run import Run
from course_lib.evals.stats import Estimate, get_token_counts, pass_rate, pass_rate_by, wilson

if TYPE_CHECKING:
    from matplotlib.axis import Axis
    from matplotlib.figure import Figure


# Okabe and Ito's palette, which is distinguishable with every common colour vision deficiency.
COLOURS = BLUE, ORANGE, GREEN, RED, SKY, PINK = "#0072B2", "#E69F00", "#009E73", "#D55E00", "#56B4E9", "#CC79A7"
TEXT_COLOUR, GREY = "#222222", "#767676"
DPI = 150
KOREAN_FONT = "Course NanumGothic"  # a unique family name, so that no system font is substituted

STYLE: dict[Any, Any] = {
    "font.family": ["DejaVu Sans", KOREAN_FONT],
    "font.size": 10,
    "text.parse_math": False,
    "figure.facecolor": "white",
    "axes.facecolor": "white",
    "axes.edgecolor": GREY,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.titlesize": 11,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "grid.color": "#E5E5E5",
    "legend.frameon": False,
    **dict.fromkeys(["text.color", "axes.labelcolor", "xtick.color", "ytick.color"], TEXT_COLOUR),
}


def figure(width: float = 7, height: float = 3.5, **subplots: Any) -> tuple[Figure, Any]:
    """A figure and its axes in the course's style. Sizes are inches; `ncols=2` and the like give several axes.

    fig, ax = figure()
    ax.plot([1, 2, 3], [0.9, 0.8, 0.7])
    ax.set(title="Reliability falls with each attempt", xlabel="Attempts", ylabel="pass^k")
    show(fig, "A line falling from 90% at one attempt to 70% at three.")
    """
    import matplotlib
    from matplotlib.figure import Figure
    from matplotlib.rcsetup import cycler

    _add_korean_font()
    # rcParams are set globally, because the caller adds text after this function has returned.
    matplotlib.rcParams.update({**STYLE, "axes.prop_cycle": cycler(color=COLOURS)})
    fig = Figure(figsize=(width, height), layout="constrained")
    return fig, fig.subplots(**subplots)


def show(fig: Figure, alt: str = "") -> None:
    """Display a figure in a notebook with the alt text `alt`. The `plot_` functions generate their own.

    show(plot_rates({"No tools": (5, 20), "Agent": (11, 20)}, "Tools double the pass rate"))
    """
    from IPython.display import display
    from PIL import Image

    alt = alt or str(fig.get_label())
    if not alt:
        raise ValueError('alt is empty. Describe the figure for screen readers: show(fig, "Bars of ...").')
    _normalize_figure_text(fig)
    rgba_png, indexed_png = io.BytesIO(), io.BytesIO()
    fig.savefig(rgba_png, format="png", dpi=DPI, facecolor="white")
    # savefig writes only RGBA, which is almost three times the size of this indexed-colour PNG.
    image = Image.open(rgba_png).convert("RGB")
    image.quantize(128, Image.Quantize.MAXCOVERAGE).save(indexed_png, format="png", optimize=True)
    png, width = base64.b64encode(indexed_png.getvalue()).decode(), image.width * 100 // DPI
    # JupyterLab takes no alt text from an image output's metadata, so it gets an <img>; other viewers get the PNG.
    tag = f'<img alt="{html.escape(alt)}" width="{width}" src="data:image/png;base64,{png}">'
    bundle = {"text/html": tag, "image/png": png, "text/plain": f"Figure: {alt}"}
    display(bundle, metadata={"image/png": {"width": width, "alt": alt}}, raw=True)


def plot_rates(rates: Mapping[str, Run | Estimate | tuple[int, int]], title: str, xlabel: str = "Pass rate") -> Figure:
    """One bar with its interval for each run, `Estimate` or `(passed, n)`. Let the title state the finding.

    show(plot_rates({"No tools": (5, 20), "Agent": run}, "Tools double the pass rate"))
    """
    estimates = {str(label): _convert_to_estimate(rate) for label, rate in rates.items()}
    fig, ax = figure(height=1.1 + 0.38 * len(estimates))
    for row, rate in enumerate(estimates.values()):
        ax.barh(row, rate.value, height=0.62, color=SKY)
        ax.plot([rate.low, rate.high], [row, row], color=TEXT_COLOUR, marker="|", linewidth=1.2, clip_on=False)
        ax.text(1.02, row, f"{rate.value:.0%}  (n={rate.n})", va="center")
    ax.set_yticks(range(len(estimates)), [_compose_unicode(label) for label in estimates])
    ax.tick_params(axis="y", length=0)
    ax.set(xlim=(0, 1), ylim=(len(estimates) - 0.5, -0.6))
    _add_labels(fig, ax.xaxis, xlabel, title, estimates)
    return fig


def plot_slices(run: Run, title: str, column: str = "slice") -> Figure:
    """One bar for each value of a dataset column, lowest first: `show(plot_slices(run, "Korean scores lowest"))`."""
    return plot_rates(pass_rate_by(run, column), title)


def plot_quality_against_cost(runs: Mapping[str, Run], title: str, cost: str = "tokens") -> Figure:
    """Each run's pass rate against its mean cost a case, in "tokens" or "seconds". Up and to the left is better.

    show(plot_quality_against_cost({"Prompt": plain, "Agent": run}, "The agent is better, at ten times the tokens"))
    """
    if cost not in ("tokens", "seconds"):
        raise ValueError(f'cost={cost!r} must be "tokens" or "seconds".')
    fig, ax = figure(height=3.8)
    estimates = {}
    for index, (name, run) in enumerate(runs.items()):
        costs = get_token_counts(run) if cost == "tokens" else [result.seconds for result in run.results]
        label = name if len(costs) == len(run.results) else f"{name} ({len(costs)} of {len(run.results)} measured)"
        label, mean = (label, fmean(costs)) if costs else (f"{name} (not measured)", float("nan"))  # NaN is not drawn
        rate = pass_rate(run)
        (point,) = ax.plot(mean, rate.value, "osD^vP"[index % 6], markersize=8, clip_on=False, label=label)
        ax.plot([mean, mean], [rate.low, rate.high], color=point.get_color(), marker="_", clip_on=False)
        estimates[f"{label}, at {mean:,.1f} {cost} a case" if costs else label] = rate
    ax.set(xlabel=f"Mean {cost} a case", xlim=(0, None), ylim=(0, 1))
    ax.legend(ax.lines[::2], [line.get_label() for line in ax.lines[::2]], loc="upper left", bbox_to_anchor=(1, 1))
    _add_labels(fig, ax.yaxis, "Pass rate", title, estimates)
    return fig


def _convert_to_estimate(rate: Run | Estimate | tuple[int, int]) -> Estimate:
    if isinstance(rate, Estimate):
        return rate
    return wilson(*rate) if isinstance(rate, tuple | list) else pass_rate(rate)


def _add_labels(fig: Figure, axis: Axis, label: str, title: str, rates: Mapping[str, Estimate]) -> None:
    if not rates:
        raise ValueError("The mapping to plot is empty. Give at least one label and its run.")
    axis.set_major_formatter("{x:.0%}")
    axis.set_label_text(f"{label}, with its {next(iter(rates.values())).confidence:.0%} interval")
    axis.grid(True)
    fig.suptitle(textwrap.fill(title, 72), x=0.01, ha="left", size=11, weight="bold")
    fig.set_label(f"{title}. " + "; ".join(f"{name}: {rate}" for name, rate in rates.items()))
    _normalize_figure_text(fig)


def _normalize_figure_text(fig: Figure) -> None:
    from matplotlib.text import Text
    from matplotlib.ticker import LogFormatter, NullFormatter

    for axis in (axis for ax in fig.axes for axis in (ax.xaxis, ax.yaxis)):
        if isinstance(axis.get_major_formatter(), LogFormatter):  # LogFormatter emits mathtext, which is disabled.
            axis.set_major_formatter("{x:,.10g}")
            axis.set_minor_formatter(NullFormatter())
    for text in fig.findobj(Text):
        text.set_text(_compose_unicode(text.get_text()))


def _compose_unicode(text: str) -> str:
    return unicodedata.normalize("NFC", text)  # The font has precomposed Hangul syllables only.


@cache
def _add_korean_font() -> None:
    from matplotlib.font_manager import FontEntry, fontManager

    # Only the package's font files are used: importing it needs distutils, which Python 3.12 removed.
    font_directory = distribution("koreanize-matplotlib").locate_file("koreanize_matplotlib/fonts")
    for file_name, weight in (("NanumGothic.ttf", 400), ("NanumGothicBold.ttf", 700)):
        font = FontEntry(fname=str(font_directory / file_name), name=KOREAN_FONT, weight=weight, size="scalable")
        fontManager.ttflist.append(font)
