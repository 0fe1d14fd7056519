"""How the journal, `why` and replay grow, at one and ten times."""

import tempfile
import time
from collections.abc import Callable

from sqlalchemy import Connection, func, select

from surestep import Agent, Budget, ScriptedModel, call, tool
from surestep.evals.replay import replay
from surestep.explain.why import explain
from surestep.storage import tables


@tool(effect="read")
def get_page(number: int) -> dict[str, object]:
    """Read one page of a list."""
    return {"page": number, "rows": [{"id": number * 100 + n, "state": "open"} for n in range(10)]}


def recorded(folder: str, steps: int) -> Agent:
    model = ScriptedModel([*(call("get_page", number=n) for n in range(1, steps)), "All are open."])
    budget = Budget(steps=steps)
    agent = Agent(model, [get_page], strategy="react", budget=budget, memory=False, home=folder)
    assert agent.run("Read every page", thread_id="t").status == "done"
    return agent


def cpu(work: Callable[..., object], *arguments: object) -> str:
    def once() -> float:
        began = time.process_time()
        work(*arguments)
        return time.process_time() - began

    return f"{min(once() for _ in range(3)) * 1000:,.0f} ms"


def main() -> None:
    size = select(func.sum(func.length(tables.journal.c.event)))
    for steps in (20, 200):
        with tempfile.TemporaryDirectory() as folder:
            agent = recorded(folder, steps)
            database = agent.setup.database
            stored, why = database.read(Connection.scalar, size), cpu(explain, database, "t")
            began, found = time.process_time(), replay(agent, "t")
            again = f"{(time.process_time() - began) * 1000:,.0f} ms"
            assert found.differs_at is None
            print(f"{steps} steps: journal {stored / 1000:,.0f} kB, why {why}, replay {again}")


if __name__ == "__main__":
    main()
