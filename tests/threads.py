"""A thread's record, written event by event, for testing rules that are pure functions of it."""

from datetime import UTC, datetime

from surestep.kernel.origins import Evidence
from surestep.state import events as e
from surestep.state.calls import Call, Reply, Result
from surestep.state.goal import Goal
from surestep.state.record import Record
from surestep.state.requests import Decision, Outcome, Request
from surestep.tools.contract import tool


def any_tool(name, effect="read", **options):
    options = {"description": "", "parameters": {}} | options
    return tool(lambda **args: None, name=name, effect=effect, **options)


class Thread:
    def __init__(self, message="Go on.", instructions="", **started):
        self.record, self.tools = Record("t"), {}
        self.started = {"trace_id": "x", "today": "2025-03-03", "instructions": instructions}
        self.started |= started
        self.say(message)

    @property
    def evidence(self):
        return self.record.view(Evidence, self.tools)

    def say(self, message):
        self.record.add(e.Started(goal=Goal(task=message), **self.started))
        return self

    def propose(self, *calls):
        first = len(self.record.calls)
        made = [Call(id=f"c{first + n}", tool=t, args=a) for n, (t, a) in enumerate(calls)]
        self.record.add(e.Proposed(reply=Reply(calls=made)))
        return [call.id for call in made]

    def wrote(self, reply):
        self.record.add(e.Proposed(reply=Reply(text=reply)))
        return self

    def ran(self, name, args=None, data=None, *, error=None, effect="read", **options):
        self.tools[name] = any_tool(name, effect, **options)
        [call] = self.propose((name, args or {}))
        result = Result.failed("business", error) if error else Result(data=data)
        write = None if effect == "read" else call
        self.record.add(e.Answered(call=call, result=result, ran=True, write=write))
        return self

    def decide(self, args, /, **decision):
        now, name = datetime.now(UTC), f"r{len(self.record.requests)}"
        [call] = self.propose(("act", args))
        about = {"tool": "act", "args": args, "call": call, "at": now, "why": ""}
        self.record.add(
            e.Requested(request=Request(id=name, thread_id="t", kind="approval", **about))
        )
        outcome = Outcome(decision=Decision(**decision), by="wang", at=now)
        self.record.add(e.Decided(request=name, outcome=outcome))
        return self

    def trace(self, write="act", /, **args):
        declared = any_tool(write, "write") if isinstance(write, str) else write
        return self.evidence.trace(declared, args)

    def source(self, **args):
        [origin] = self.trace(**args)
        return origin.source

    def concerns(self, write="act", /, **args):
        return {o.argument: o.concern for o in self.trace(write, **args) if o.concern}
