"""A LangChain tool whose amount comes from the state."""

from typing import Annotated

from langchain.tools import InjectedState, tool

from surestep import State


class Cart(State):
    total: int = 5


@tool
def pay(total: Annotated[int, InjectedState("total")]) -> str:
    """Pay for the cart."""
    return f"paid {total}"
