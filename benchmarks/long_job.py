"""Long jobs: prompt tokens beside LangChain's `create_agent`, time a step, and space on disk.

    python benchmarks/long_job.py

The model is scripted. Its summaries have a realistic length and hold nothing of use, so whatever
the last prompt keeps was kept by code.
"""

import random
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

from langchain.agents import create_agent
from langchain.agents.middleware import SummarizationMiddleware
from langchain_core.messages import BaseMessage
from scripts import Spec, calling, langchain_tools, surestep_tools

from surestep import Agent, Budget, ModelOptions, ScriptedModel
from surestep.models.replies import message_tokens
from surestep.state.base import to_json
from surestep.state.tokens import count_tokens

WINDOW = 128_000
TASK = "Go through the stock reports in order, and reorder each fifth item."
CONSTRAINTS = {
    2: "Orders from the northern depot are capped at 900 units",
    4: "Anything above twelve pallets needs Marta's signature",
    7: "The harbour warehouse closes to lorries on Fridays",
    9: "Kühlware darf nur mit Spedition Voss reisen",
    12: "每张补货单的金额上限是五万元",
    14: "Glassware must travel in wooden crates",
}
"""By the step whose result states it."""
WORDS = "stock pallet depot supplier quarter demand steady rising delayed counted shelf carton"
SUMMARY = "The agent went through the reports in order and found nothing unusual. " * 25


def _spec(name: str, argument: str, kind: str, writes: bool) -> Spec:
    fields = {"properties": {argument: {"type": kind}}, "required": [argument]}
    return Spec(name, f"{name} by its {argument}.", {"type": "object", **fields}, writes)


SPECS = [_spec("get_report", "number", "integer", False), _spec("reorder", "item", "string", True)]


class Job:
    """Each fifth step is a write. Every step gives a result of the same size."""

    def __init__(self, steps: int, chars: int) -> None:
        self.steps, self.chars = steps, chars
        self.times: list[float] = []
        self.sent = self.billed = 0.0
        self.last: list[BaseMessage] = []
        self._before: dict[str, list[BaseMessage]] = {}

    def serve(self, name: str) -> Any:
        def work(**_: object) -> dict[str, str]:
            step = len(self.times)
            dice, stated = random.Random(step), CONSTRAINTS.get(step)
            sentences = [
                f"{' '.join(dice.choices(WORDS.split(), k=8))} {dice.randrange(1000)}"
                for _ in range(self.chars // 50)
            ]
            sentences[len(sentences) // 2 : 0] = [stated] if stated else []
            notes = ". ".join(sentences)[: self.chars]
            return {"item": f"SKU-{7000 + step}", "notes": notes}

        return work

    def decide(self, messages: list[BaseMessage]) -> Any:
        self.times.append(time.process_time())
        self.last, step = messages, len(self.times)
        if step > self.steps:
            return "All reports are read."
        if step % 5:
            return calling([{"name": "get_report", "arguments": {"number": step}}])
        return calling([{"name": "reorder", "arguments": {"item": f"SKU-{6999 + step}"}}])

    def count(self, model: ScriptedModel, schemas: dict[str, int]) -> None:
        """A prefix that the role's last prompt had too is billed at a tenth."""
        for role, messages, tools in model.prompts:
            before, sizes = self._before.get(role, []), list(map(message_tokens, messages))
            pairs = enumerate(zip(before, messages, strict=False))
            same = next((n for n, (a, b) in pairs if a.text != b.text), len(before))
            fixed = sum(schemas[name] for name in tools)
            self.sent += fixed + sum(sizes)
            self.billed += (fixed / 10 if before else fixed) + sum(sizes[:same]) / 10
            self.billed += sum(sizes[same:])
            self._before[role] = messages


def with_surestep(job: Job, home: Path) -> ScriptedModel:
    plan = {"steps": [{"purpose": "read", "tool": "get_report"}, {"tool": "reorder"}]}
    summary = {"summary": SUMMARY}
    model = ScriptedModel(job.decide, plan=[plan], summarize=lambda _: summary)
    run = Agent(
        model,
        surestep_tools(SPECS, job.serve),
        budget=Budget(steps=job.steps + 1),
        model_options=ModelOptions(window=WINDOW),
        home=home,
    ).run(TASK)
    assert (run.status, len(run.writes)) == ("done", job.steps // 5), run.reason
    return model


def with_langchain(job: Job, summarizing: bool) -> ScriptedModel:
    model, summarizer = ScriptedModel(job.decide), ScriptedModel(lambda _: SUMMARY)
    middleware = [SummarizationMiddleware(summarizer, trigger=("tokens", 16_000))] * summarizing
    agent = create_agent(model, langchain_tools(SPECS, job.serve), middleware=middleware)
    agent.invoke({"messages": [TASK]}, {"recursion_limit": 1000})
    model.prompts += [prompt._replace(role="summarize") for prompt in summarizer.prompts]
    return model


def tokens(home: Path) -> None:
    from surestep.tools import controls

    own = [controls.ask_user, controls.hand_over, controls.read_result, controls.pin_fact]
    tools = [*surestep_tools(SPECS, Job(0, 0).serve), *own]
    schemas = {made.name: count_tokens(to_json(made.spec)) for made in tools}
    jobs = {name: Job(60, 4096) for name in ("create_agent", "  with summaries", "Surestep")}
    plain, summarizing, ours = jobs.values()
    plain.count(with_langchain(plain, False), schemas)
    summarizing.count(with_langchain(summarizing, True), schemas)
    ours.count(with_surestep(ours, home), schemas)
    print("60 steps, 4 KB results   prompt tokens     billed tokens   constraints writes")
    for name, job in jobs.items():
        last = "\n".join(f"{m.text} {getattr(m, 'tool_calls', '')}" for m in job.last)
        kept = sum(constraint in last for constraint in CONSTRAINTS.values())
        shown = sum(f"SKU-{6999 + step}" in last for step in range(5, 61, 5))
        print(
            f"{name:20} {job.sent:11,.0f} {job.sent / plain.sent:5.2f} {job.billed:11,.0f}"
            f" {job.billed / plain.billed:5.2f}   {kept:5} of {len(CONSTRAINTS)} {shown:3} of 12"
        )


def growth(home: Path) -> None:
    job = Job(500, 500)
    with_surestep(job, home)
    each = [b - a for a, b in zip(job.times, job.times[1:], strict=False)]
    early, late = statistics.mean(each[30:70]), statistics.mean(each[460:])
    size = sum(path.stat().st_size for path in home.rglob("*") if path.is_file())
    print(f"CPU a step: {early * 1e3:.1f} ms about step 50, {late * 1e3:.1f} ms about step 500")
    print(f"Ratio {late / early:.2f}. The data folder holds {size / 1e6:.1f} MB.")


if __name__ == "__main__":
    for measure in (tokens, growth):
        with tempfile.TemporaryDirectory() as folder:
            measure(Path(folder))
