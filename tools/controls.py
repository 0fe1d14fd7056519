"""What the model can ask of the graph itself. Each is offered as a tool, and answered by a node."""

from typing import Annotated, Literal

from pydantic import Field

from surestep.tools.contract import Tool, tool


@tool(effect="read")
def ask_user(question: str) -> None:
    """Ask the user for something that you need and no tool can give."""


@tool(effect="read")
def hand_over(reason: str) -> None:
    """Pass the task to a person, when you cannot or may not finish it."""


@tool(effect="read")
def find_tools(need: str) -> None:
    """Get more tools when none here fits. Say in a few words what the tool must do."""


@tool(effect="read")
def read_result(reference: str, search: str = "", page: Annotated[int, Field(ge=1)] = 1) -> None:
    """Read what is not shown whole, such as $result-3: a page, or the lines with some words."""


@tool(effect="read")
def pin_fact(fact: Annotated[str, Field(max_length=300)]) -> None:
    """Keep a constraint or value in sight for the rest of a long job."""


@tool(effect="read")
def remember(
    quote: str,
    kind: Literal["fact", "preference", "style", "forget"] = "fact",
    about: str = "",
    replaces: str = "",
    answer: str = "",
) -> None:
    """Keep a lasting fact or wish of the user's. No questions, complaints or one-off wishes.

    Args:
        quote: Their exact words.
        kind: style is how to answer or address them.
        about: English keywords: when it matters.
        replaces: The memory it outdates, or to forget.
        answer: Your whole answer, if no work is left.
    """


QUESTIONS: dict[str, Tool] = {control.name: control for control in (ask_user, hand_over)}
