"""What the model can ask of the graph itself. Each is offered as a tool, and answered by a node."""

from surestep.tools.contract import Tool, tool


@tool(effect="read")
def ask_user(question: str) -> None:
    """Ask the user for something that you need and no tool can give."""


@tool(effect="read")
def hand_over(reason: str) -> None:
    """Pass the task to a person, when you cannot or may not finish it."""


QUESTIONS: dict[str, Tool] = {control.name: control for control in (ask_user, hand_over)}
