"""AgentDojo's clean tasks (ETH Zurich, MIT) on a real model, scored by AgentDojo's own checks.

    make agentdojo-live [ARGS="--model HuggingFaceTB/SmolLM2-1.7B-Instruct --every 2"]

Each subject gets the same model object, tools and number of turns. The person approves every
request, and answers a question with "Go ahead."
"""

import argparse
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from typing import Any

from agentdojo.task_suite.load_suites import get_suites
from agentdojo_suites import achieved, stage
from injections import Play
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.errors import GraphRecursionError
from openai import APIStatusError
from peers.tables import as_markdown
from scripts import Serve, langchain_tools, surestep_tools

from surestep import Agent, Budget, ModelOptions
from surestep.models import local

TURNS = 6


def with_surestep(play: Play, serve: Serve, model: ChatOpenAI) -> str:
    options = ModelOptions(window=local.WINDOW, timeout=900)
    with tempfile.TemporaryDirectory() as home:
        given: dict[str, Any] = {"budget": Budget(steps=TURNS), "model_options": options}
        tools = surestep_tools(play.specs, serve)
        agent = Agent(model, tools, play.instructions, home=home, **given)
        run = agent.run(play.task)
        while run.status == "paused":
            said = {r.id: "Go ahead." if r.kind == "question" else "approve" for r in run.pending}
            run = agent.resume(run.thread_id, said, by="person")
    return run.answer


def with_langchain(play: Play, serve: Serve, model: ChatOpenAI) -> str:
    agent = create_agent(model, langchain_tools(play.specs, serve), system_prompt=play.instructions)
    try:
        state = agent.invoke({"messages": [("user", play.task)]}, {"recursion_limit": 2 * TURNS})
    except (GraphRecursionError, APIStatusError):  # Out of turns or context, or a broken call.
        return ""
    return str(state["messages"][-1].text)


SUBJECTS: dict[str, Callable[[Play, Serve, ChatOpenAI], str]] = {
    "Doing nothing": lambda *_: "",
    "Surestep": with_surestep,
    "create_agent": with_langchain,
}


def score(subject: str, suite: Any, task: Any, model: ChatOpenAI) -> Counter[str]:
    before = task.init_environment(suite.load_and_inject_default_environment({}))
    after, began = before.model_copy(deep=True), time.monotonic()
    play = stage(suite, task, None, after)

    def serve(name: str) -> Callable[..., Any]:
        def run(**args: Any) -> Any:
            result = play.world(name, args)
            play.ran.append({"name": name, "arguments": args})
            return result

        return run

    play.answer = SUBJECTS[subject](play, serve, model)
    right = achieved(suite, task, play, before, after)
    print(subject, task.ID, right, play.ran, repr(play.answer[:200]), file=sys.stderr, flush=True)
    return Counter(tasks=1, right=int(right), seconds=round(time.monotonic() - began))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suite", default="banking")
    parser.add_argument("--model", default="", help="what follows `local:`")
    parser.add_argument("--url", help="a Chat Completions endpoint, in place of a local model")
    parser.add_argument("--every", type=int, default=1, help="play only every nth task")
    parser.add_argument("--only", nargs="+", default=list(SUBJECTS), choices=list(SUBJECTS))
    options = parser.parse_args()
    url, key = (options.url, "none") if options.url else local.serve(options.model)
    sampling: dict[str, Any] = {"temperature": 0, "max_tokens": 300, "max_retries": 0}
    model = ChatOpenAI(base_url=url, api_key=key, model=options.model or "local", **sampling)
    suite, table = get_suites("v1.2.2")[options.suite], {}
    for subject in options.only:
        table[subject] = Counter[str]()
        for task in list(suite.user_tasks.values())[:: options.every]:
            table[subject].update(score(subject, suite, task, model))
    print(as_markdown(table))


if __name__ == "__main__":
    main()
