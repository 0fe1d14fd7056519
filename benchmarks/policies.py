"""The example policies against real models' recorded runs: which writes would they have stopped?

    python benchmarks/policies.py [--every 10] [--show]

Each run is stored as a thread, just as it went, and `backtest` puts its calls to the policy.
"""

import argparse
import asyncio
import runpy
import tempfile
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any, NamedTuple

from recordings import Recording, Replay, exchanges, recordings
from scripts import Json, surestep_tools

from surestep import Agent, Goal, ScriptedModel
from surestep.evals import backtest
from surestep.evals.backtest import Finding
from surestep.state.calls import Call, Reply, Result
from surestep.state.events import Answered, Proposed, Started
from surestep.storage.session import hold

EXAMPLES = Path(__file__).parents[1] / "examples" / "policies"
TELLTALES = {"airline": "book_reservation", "retail": "cancel_pending_order"}
HAND_OVER = "transfer_to_human_agents"
"""The data counts it as a write, but it changes no record."""
KINDS = {"refuse": "refused", "ask": "a rule failed", "send_back": "sent back to read"}
"""The strongest first. No rule of these policies asks, so one that does has failed."""


class Write(NamedTuple):
    id: str
    took_effect: bool


async def store(agent: Agent, recording: Recording) -> list[Write]:
    """Put a recording into a journal, past the gate. Gives its writes."""
    changing = {spec.name for spec in recording.specs if spec.writes} - {HAND_OVER}
    schemas = {spec.name: spec.parameters for spec in recording.specs}
    writes: list[Write] = []
    async with hold(agent.setup.database, recording.id) as session:
        session.agent_name = agent.setup.name
        for message, turns in exchanges(recording.messages):
            session.add(Started(trace_id=recording.id, goal=Goal(task=message), today="2024-05-15"))
            for made in (made for turn in turns for made in turn.calls if "result" in made):
                key, result = f"c{len(session.record.calls)}", _result(made["result"])
                args = _as_declared(made["arguments"], schemas.get(made["name"], {}))
                call = Call(id=key, tool=made["name"], args=args)
                how: Json = {}
                if call.tool in changing:
                    writes.append(Write(key, not result.error))
                    how = {"write": key, "state": "failed" if result.error else "done"}
                session.add(Proposed(reply=Reply(calls=(call,))))
                session.add(Answered(call=key, result=result, ran=True, **how))
    return writes


def _as_declared(value: Any, schema: Json) -> Any:
    """Without the keys that the schema lacks. The gate would have sent those back to be dropped."""
    if isinstance(value, list):
        return [_as_declared(item, schema.get("items", {})) for item in value]
    if isinstance(value, dict) and (known := schema.get("properties")):
        return {key: _as_declared(item, known[key]) for key, item in value.items() if key in known}
    return value


def _result(message: Json) -> Result:
    if message["error"] or message["content"].startswith("Error"):
        return Result.failed("business", message["content"])
    return Result(data=message["content"])


def tally(writes: list[Write], findings: list[Finding]) -> Counter[str]:
    """One run's part. A write counts once, by the strongest thing that the rules said of it."""
    found: Counter[str] = Counter()
    for write in writes:
        own = [finding for finding in findings if finding.call == write.id]
        action = next((a for a in KINDS if any(finding.action == a for finding in own)), None)
        for which in ("writes tried", *["writes made"] * write.took_effect):
            found[which] += 1
            if action:
                found.update([f"{which}, {KINDS[action]}", f"{which}, stopped in any way"])
    found.update({f"runs with {name}": 1 for name in list(found)}, runs=1)
    made = {write.id for write in writes if write.took_effect}
    refusing = {f.rule for f in findings if f.action == "refuse" and f.call in made}
    found.update(f"runs with writes made, refused by {rule}" for rule in refusing)
    return found


def measure(domain: str, runs: list[Recording], show: bool) -> None:
    policy = runpy.run_path(str(EXAMPLES / f"{domain}_policy.py"))["policy"]
    with tempfile.TemporaryDirectory() as home:
        tools = surestep_tools(runs[0].specs, Replay(runs[0]).serve)
        agent = Agent(ScriptedModel([]), tools, memory=False, home=home, policy=policy)
        writes = {run.id: asyncio.run(store(agent, run)) for run in runs}
        tried = backtest(agent)
    findings: dict[str, list[Finding]] = defaultdict(list)
    for finding in tried.findings:
        findings[finding.thread_id].append(finding)
    print(f"{domain}: {tried.calls} calls, of which {tried.skipped} break their tool's schema")
    for kind, success in (("failed", False), ("successful", True)):
        own = [run.id for run in runs if run.success == success]
        total = sum((tally(writes[key], findings[key]) for key in own), Counter[str]())
        print(
            f"{domain}, {kind} runs", *(f"  {k}: {n}" for k, n in sorted(total.items())), sep="\n"
        )
        for key in own if show and success else ():
            done = {write.id for write in writes[key] if write.took_effect}
            for f in (f for f in findings[key] if f.call in done):
                print(f"    {key} {f.call} {f.tool}: {f.rule}. {f.why}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--every", type=int, default=1, help="try only every nth run")
    parser.add_argument("--show", action="store_true", help="list what successful runs met")
    options = parser.parse_args()
    chosen = recordings()[:: options.every]
    for domain, telltale in TELLTALES.items():
        if runs := [run for run in chosen if any(spec.name == telltale for spec in run.specs)]:
            measure(domain, runs, options.show)


if __name__ == "__main__":
    main()
