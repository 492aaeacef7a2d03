"""Lesson 15: self-check questions and widgets."""

from typing import TYPE_CHECKING, Any

from course_lib.panels import RED, Html, message, panel, prose, stack, verbatim
from course_lib.teaching.language import _
from course_lib.teaching.questions import Question
from course_lib.teaching.widgets import create_button, create_dropdown, show_controls

if TYPE_CHECKING:
    import pandas as pd

QUESTIONS = [
    Question(
        "Your grader agrees with people on 85% of your old agent's outputs. A new agent answers in longer sentences, and scores 6 points lower. What should you do first?",
        right=(
            "Label a sample of the new agent's outputs",
            "The 85% was measured on another style of answer. If the grader fails more of the new agent's right answers, the 6 points may be all its doing.",
        ),
        wrong={
            "Keep the old agent, since the same grader marked both": "One grader can still be harder on one system. Exact match marked all twelve systems here, and put the people's first choice 11th.",
            "Run more cases, until the difference is significant": "More cases shrink the luck and leave a bias as it was. You would only become surer of the wrong figure.",
            "Correct both scores with the error rates that you already have": "That assumes that the grader errs on the new outputs as it did on the old, which is the very thing in doubt.",
        },
    ),
    Question(
        "You have labels for 1,000 replies, ten from each of 100 conversations. How should you split them to tune a judge's prompt?",
        right=(
            "Put each whole conversation in either dev or test",
            "Replies in one conversation are alike, so it is the unit, both for the split and for the intervals.",
        ),
        wrong={
            "Shuffle the replies, and take 500 for each": "Nearly every conversation would be on both sides, so a fix for a dev reply would also help its near twins in test.",
            "Put the first five replies of each conversation in dev": "That looks balanced, but it puts every conversation on both sides. The test half would hold nothing new.",
            "Tune on all of them, since 1,000 is plenty": "However many there are, the figure that you tuned for flatters you, and nothing is left to check it on.",
        },
    ),
    Question(
        "Two colleagues agree with each other on 86% of your outputs. Your judge agrees with one of them on 85%. What is the best next step?",
        right=(
            "Read the outputs on which the colleagues differ, and sharpen the rubric",
            "The judge is about as close to a person as another person is. Until the labels are steadier, they can hardly show an improvement.",
        ),
        wrong={
            "Tune the judge until it agrees with that colleague on 99%": "It would learn one person's slips and habits on these outputs, and would not be a better judge of new ones.",
            "Drop the judge, since it is wrong on 15%": "By that measure the other colleague is wrong on 14%. A disagreement with a label is not always the grader's error.",
            "Leave out the outputs on which the colleagues differ, and report the rest": "Those are the hard cases. The figure would rise, but your users would go on meeting them.",
        },
    ),
]


def show_disagreements(answers: "pd.DataFrame", verdicts: "pd.DataFrame") -> None:
    """Pick a column of `verdicts` and a kind of error, and read those answers one by one, in a shuffled order.

    The text goes only to the live widget, so none of it is saved with the notebook.

    show_disagreements(dev, verdicts[["short_answer", "GPT-4"]])
    """
    rows = answers.sample(frac=1, random_state=0)
    grader = create_dropdown(_("Grader"), verdicts)
    error_type = create_dropdown(_("Error"), [(_("False fails"), False), (_("False passes"), True)])
    button = create_button(_("Next answer"))
    for dropdown in grader, error_type:
        dropdown.observe(lambda change: button.set_trait("value", 0), "value")

    def render_error(name: str, passed: bool, index: int) -> Html:
        errors = rows[(verdicts.loc[rows.index, name] == passed) & (rows.accepted != passed)]
        if errors.empty:
            return prose(_("This grader makes no error of that kind here."))
        index %= len(errors)
        heading = prose(_("Answer {number} of {total}").format(number=index + 1, total=len(errors)))
        return stack(heading, _render_answer(errors.iloc[index]))

    show_controls(render_error, [grader, error_type, button], _("read each grader's errors"))


def _render_answer(row: Any) -> Html:
    verdict = _("People rejected it, and the grader passed it")
    if row.accepted:
        verdict = _("People accepted it, and the grader failed it")
    notes = [prose(_("The first two people disagreed."))] if {row.person1, row.person2} == {True, False} else []
    return stack(
        panel(_("Question"), verbatim(row.question)),
        panel(_("References"), *map(verbatim, row.references)),
        message("model", row.output),
        panel(verdict, *notes, colour=RED),
    )
