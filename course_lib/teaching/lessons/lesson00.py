"""Lesson 00: self-check questions and widgets."""

from collections.abc import Callable, Mapping

from course_lib.agent.trace import Trace
from course_lib.panels import Html, columns, message, prose, stack
from course_lib.teaching.language import _
from course_lib.teaching.questions import Question
from course_lib.teaching.widgets import picker

QUESTIONS = [
    Question(
        "With no tools, a model tells you when a small village's library opens. It gives exact hours, and shows no doubt. What does that tell you?",
        right=(
            "Very little: it sounds the same when it is wrong",
            "A model writes likely text. Exact hours are likely text after such a question, whether or not it ever read them.",
        ),
        wrong={
            "It looked the hours up": "A model alone can look nothing up. That takes a tool, and a program to run it.",
            "It probably read them in training, or it would have said so": "A model often writes an answer where it should say that it does not know. That is a hallucination.",
            "The hours are right, if the temperature was 0": "Temperature 0 picks the likeliest text each time. That makes a reply repeatable, and does not make it true.",
        },
    ),
    Question(
        "You ask an agent to email Sam, and the email is sent. What called the `send_email` function?",
        right=(
            "The orchestrator, after reading the model's request",
            "The model wrote a request as text. The orchestrator, which is your own code, read it and made the call.",
        ),
        wrong={
            "The model, which was given the function": "The model is given only a description. It reads text and writes text, and can run nothing.",
            "The server on which the model runs": "That server turns a prompt into a reply. Your function is in your program, where the server cannot reach it.",
            "The tool itself, on seeing its name": "A tool is an ordinary function, and does not watch the conversation. Something has to call it.",
        },
    ),
    Question(
        "An agent has a calculator that never makes a mistake. Can it still get a word problem wrong?",
        right=(
            "Yes: the model may ask for the wrong sum",
            "The calculator works out whatever it is sent. Choosing the sum, and reporting the result, are still the model's work.",
        ),
        wrong={
            "No: the arithmetic is no longer left to the model": "The arithmetic is safe, but the model still has to decide which numbers to use, and what to do with them.",
            "No: the orchestrator checks each answer before you see it": "The orchestrator carries requests and results. It has no idea what the right answer is.",
            "Only if the model does not call the calculator": "That is one way to fail. It can also call the calculator with a sum that does not fit the question.",
        },
    ),
]


def show_tool_comparison(
    answers: Mapping[str, str], ask_model: Callable[[str], str], agent: Callable[[str], Trace]
) -> None:
    """Pick a question, and see the replies of `ask_model` and `agent` under its expected answer.

    show_tool_comparison({"What is 847 times 362?": "306614"}, ask, agent)
    """

    def render_comparison(question: str) -> Html:
        model_column = stack(prose(_("Without tools")), message("you", question), message("model", ask_model(question)))
        agent_column = stack(prose(_("With tools")), agent(question).panels())
        answer = _("The right answer: `{answer}`").format(answer=answers[question])
        return stack(prose(answer), columns(model_column, agent_column))

    picker(_("Question"), answers, render_comparison, _("compare the model's answers with and without tools"))
