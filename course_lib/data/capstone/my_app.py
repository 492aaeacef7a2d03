"""The help desk of Spokewise Cycles, an invented bike shop. To make it yours, change the three numbered parts.

Evaluate it from this directory:  agent-course eval cases.csv --system my_app:answer
"""

from pathlib import Path

from course_lib import Agent, ToolError, calculator, search_web, tool
from course_lib.agent.examples import Example, Use, examples_for

# 1. Your documents: every .md, .txt, .pdf and .docx file in the `documents` directory.
search = search_web(Path(__file__).parent / "documents")

# 2. Your tool. The model sees its name, type hints and docstring. Return a short sentence that can be quoted.
REPAIRS = {
    "R-311": ("Thursday", "Jonas", 55),
    "R-327": ("Monday", "Marta", 36),
    "R-348": ("Friday", "Marta", 125),
    "R-352": ("Tuesday", "Ibrahim", 86),
    "R-360": ("Saturday", "Jonas", 139),
    "R-374": ("Wednesday", "Ibrahim", 22),
}


@tool(name="RepairStatus")
def repair_status(ticket: str) -> str:
    """Look up a customer's repair: when it will be ready, the mechanic and the bill.

    Args:
        ticket: The ticket number, such as R-100.
    """
    if (repair := REPAIRS.get(ticket.strip().upper())) is None:
        raise ToolError(f"There is no ticket {ticket}. A ticket number looks like R-100.")
    day, mechanic, bill = repair
    return f"It will be ready on {day}. The mechanic is {mechanic}. The bill is {bill} euros."


# 3. Worked examples of your tool: a question, the call, its observation, and the answer. Use invented data.
# Each answer here repeats the tool's whole result, since a small model often extracts the wrong part.
first = "It will be ready on Friday. The mechanic is Lena. The bill is 40 euros."
second = "It will be ready on Tuesday. The mechanic is Omar. The bill is 71 euros."
my_examples = [
    Example("Is R-105 done yet?", [Use(repair_status.name, {"ticket": "R-105"}, first)], first),
    Example(
        "My ticket is R-230. What will I have to pay?", [Use(repair_status.name, {"ticket": "R-230"}, second)], second
    ),
]

# The course's examples teach the model to search and to calculate, so append yours and keep those.
# If the model then calls your tool where it should search, move two of the course's examples to the end.
answer = Agent([search, calculator, repair_status], examples=[*examples_for([search, calculator]), *my_examples])
