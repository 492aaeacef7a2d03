"""The tool that the exercises of lesson 02 import, in learners' own notebooks too."""

from course_lib.agent.tools import tool


@tool(name="CountLetter")
def count_letter(word: str, letter: str) -> str:
    """Count how often a letter occurs in a word."""
    return str(word.lower().count(letter.lower()))
