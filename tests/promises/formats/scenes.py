"""The threads of a saved database. Each scene plays one, which takes the scene's name."""

from datetime import timedelta

from carts import Cart, pay
from crew import tasks
from flows import Bank
from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from promises.formats.hosts import desk, team, workflow
from shop import LOOK_UP, MOVE, REFUND, TASK, approve, steps
from talking import say
from threads import any_tool
from waiting import raising

from surestep import (
    Budget,
    Goal,
    ModelOptions,
    Policy,
    ScriptedModel,
    SurestepMiddleware,
    Verdict,
    call,
    tool,
)
from surestep.state.errors import ModelError, ToolError
from surestep.storage import notices, ratings, tables
from surestep.storage.database import insert_if_new

AGES = timedelta(days=100_000)
"""How long all that expires is good for, so that no test depends on the date."""
SCENES = {}
WHOLE_JOB = steps("get_order", "set_address", "refund")


def scene(status):
    """Registers a scene, with the status in which it must leave its thread."""
    return lambda play: SCENES.setdefault(play.__name__, (play, status))


@scene("paused")
def paused(shop, thread):
    options = {"plan": [WHOLE_JOB], "refund": {"once_per": ["order_id"]}}
    options["address"] = {"personal": ["address"]}
    return shop.agent(LOOK_UP, MOVE, REFUND, **options).run(TASK, thread_id=thread, user="li")


def refund_in_chinese(shop, thread):
    agent = shop.agent(LOOK_UP, REFUND, "Refunded.")
    return approve(agent, agent.run("订单A-1042全额退款", thread_id=thread))


@scene("done")
def done(shop, thread):
    return refund_in_chinese(shop, thread)


@scene("paused")
def doubted(shop, thread):
    shop.after_refund = raising(TimeoutError())
    return refund_in_chinese(shop, thread)


@scene("stopped")
def stopped(shop, thread):
    agent = desk(shop, REFUND)
    agent.run("Refund 59 for A-1042", thread_id=thread)
    agent.stop(thread)
    return agent.get(thread)


@scene("stopped")
def out_of_steps(shop, thread):
    return desk(shop, MOVE, LOOK_UP, budget=Budget(steps=1)).run(TASK, thread_id=thread)


@scene("stopped")
def looping(shop, thread):
    return desk(shop, LOOK_UP).run("Where is A-1042?", thread_id=thread)


@scene("failed")
def failed(shop, thread):
    """It fails, is resumed, makes a write and fails again."""
    outage = ModelError("The key was refused.", "setup")
    agent = desk(shop, outage, MOVE, outage)
    agent.run(TASK, thread_id=thread)
    return agent.resume(thread)


@scene("paused")
def unconfirmed(shop, thread):
    agent = desk(shop, MOVE, plan=steps("set_address"), confirm_plan=True, approvals_expire=AGES)
    run = agent.run("Send A-1042 to 5 Elm Street", thread_id=thread)
    agent.setup.database.write(notices.claim, "", [run.pending[0].id], 0)
    agent.setup.database.write(insert_if_new, tables.occasions, key="tick", thread=thread, hops=0)
    return run


@scene("paused")
def asking(shop, thread):
    """A message answers its first question, and it asks a second."""
    first, second = (call("ask_user", question=text) for text in ("Which order?", "Where to?"))
    agent = desk(shop, first, second)
    agent.run("Change my order's address", thread_id=thread)
    return agent.run("A-1042", thread_id=thread)


@scene("paused")
def unsigned(shop, thread):
    goal = Goal(task="Send A-1042 to 5 Elm Street", must_run="set_address", sign_off=True)
    return desk(shop, MOVE, "Moved.").run(goal, thread_id=thread)


@scene("paused")
def step_by_step(shop, thread):
    plan = steps("get_order", "refund", "set_address")
    return desk(shop, LOOK_UP, REFUND, plan=plan, strategy="plan").run(TASK, thread_id=thread)


@scene("paused")
def folded(shop, thread):
    def read_notes(page: int) -> str:
        """Read a page of the notes."""
        return f"Page {page} says nothing of note. " * 20

    pin = call("pin_fact", fact="Ring twice.")
    pages = [call("read_notes", page=page) for page in range(3)]
    tools = [*shop.tools(), tool(read_notes, effect="read")]
    options = {"tools": tools, "model_options": ModelOptions(window=1500)}
    agent = desk(shop, [pin, MOVE], *pages, REFUND, **options)
    return agent.run(f"{TASK}. It cost 59.", thread_id=thread)


@scene("paused")
def reasoning(shop, thread):
    """Its replies are signed, first as a chat completion is and then in blocks."""

    def reply(made, content="", **extra):
        calls = [{"name": made.tool, "args": made.args, "id": made.tool}]
        return AIMessage(content, tool_calls=calls, additional_kwargs=extra)

    carry = {"reasoning": True, "calls": {"0": {"extra_content": {"signature": "signed-call"}}}}
    block = {"type": "thinking", "thinking": "It cost 59.", "signature": "signed-block"}
    look_up = reply(LOOK_UP, reasoning_content="Look first.", carry=carry)
    return desk(shop, look_up, reply(REFUND, [block])).run("Refund A-1042", thread_id=thread)


@scene("done")
def undone(shop, thread):
    fails_once = raising(ToolError("The depot is closed."))
    agent = desk(shop, MOVE, "Moved.", tools=shop.tools({"undo": fails_once}))
    agent.run("Send A-1042 to 5 Elm Street", thread_id=thread)
    agent.undo(thread, by="wang")
    agent.undo(thread, by="wang")
    agent.setup.database.write(ratings.rate, thread, 1, "li", False, "Not that order.")
    agent.setup.database.write(ratings.rate, thread, 1, "wang", True)
    return agent.get(thread)


@scene("done")
def remembering(shop, thread):
    """It recalls a document, and leaves a preference, a lesson that helps, and a recipe."""
    misspelt = call("get_order", order_id="1042")
    options = {"plan": steps("get_order"), "memory": True}
    first = [LOOK_UP, call("remember", quote="I prefer short answers.", kind="style")]
    agent = desk(shop, first, "It cost 59.", misspelt, *[LOOK_UP, "It still does."] * 2, **options)
    agent.memory.add_document("prices.md", "Orders cost 9 in tax.", user="zhou", trusted=True)
    agent.run("I prefer short answers. What did order A-1042 cost?", thread_id=thread, user="zhou")
    agent.run("Look up 1042 again", thread_id=thread, user="zhou")
    return agent.run("Look up 1042 once more", thread_id=thread, user="zhou")


@scene("done")
def grouped(shop, thread):
    """It has too many tools to show, and no word of the message points to one."""
    groups = ("north", "south")
    tools = [any_tool(f"{group}{n}", group=group) for group in groups for n in range(8)]
    return desk(shop, "Hello.", tools=tools).run("Hello", thread_id=thread)


@scene("paused")
def in_review(shop, thread):
    return workflow(Bank()).run({"order_id": "A-1042"}, thread_id=thread)


@scene("paused")
def teamwork(shop, thread):
    share = call("write_workspace", key="notes", value={"公司": 6})
    plan = tasks(("mover", "Send A-1042 to 5 Elm Street"), ("payer", "Refund A-1042", 1))
    made = team(shop, [[MOVE, share], "Moved."], [REFUND], plan)
    return made.run(f"{TASK}. It cost 59.", thread_id=thread)


@scene("done")
def forked(shop, thread):
    """It comes with a history, and a client goes back to before its answer."""
    agent, config = desk(shop, "Hello.", "Hello again."), {"configurable": {"thread_id": thread}}
    graph = agent.graph.copy({"checkpointer": InMemorySaver()})
    graph.invoke({"messages": [("system", "The shop is open."), ("user", "Hello")]}, config)
    graph.invoke(
        None, next(s for s in graph.get_state_history(config) if "decide" in s.next).config
    )
    return agent.get(thread)


@scene("done")
def bound(shop, thread):
    """Its tool reads a field of the state."""
    agent = desk(shop, call("pay"), "Paid.", tools=[pay], state_schema=Cart)
    run = agent.run("Pay for my cart", thread_id=thread)
    return agent.resume(thread, {run.pending[0].id: "approve"})


@scene("done")
def unplanned(shop, thread):
    """A team with no plan, which is warned of."""
    return team(shop, ["Hello."], ["Hello."]).run("Say hello", thread_id=thread)


@scene("paused")
def extra_step(shop, thread):
    """A small model plans a write that the message does not mention."""
    options = {"tools": shop.tools(effect="write"), "model_options": ModelOptions(window=8192)}
    agent = desk(shop, MOVE, REFUND, plan=steps("set_address", "refund"), **options)
    return agent.run("Send A-1042 (59) to 5 Elm Street", thread_id=thread)


@scene("done")
def cached(shop, thread):
    """Its answer is kept in the cache."""
    tools = [tool(shop.get_order, effect="read", cache=AGES.total_seconds())]
    agent = desk(shop, LOOK_UP, "59.", tools=tools, cache_answers=True)
    return agent.run("What did A-1042 cost?", thread_id=thread)


@scene("done")
def shadowed(shop, thread):
    """An agent of LangChain's, watched in shadow mode."""
    guard = SurestepMiddleware(shop.tools(), shadow=True)
    say(
        create_agent(ScriptedModel([REFUND, "Refunded."]), middleware=[guard]),
        TASK,
        {"configurable": {"thread_id": thread}},
    )
    return guard.get(thread)


@scene("done")
def four_eyes(shop, thread):
    """Two people approve a refund, which counts towards a cap."""
    policy = Policy()
    policy.rule("refund", name="four_eyes")(lambda: Verdict.ask("It takes two.", people=2))
    policy.cap("refund", total="amount", at_most=10_000)
    agent = desk(shop, LOOK_UP, REFUND, "Refunded.", policy=policy)
    return approve(agent, approve(agent, agent.run(TASK, thread_id=thread)), by="zhao")
