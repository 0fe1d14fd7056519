"""A bank whose tools fail anyhow, with a model that says anything, in a process that may die."""

import itertools
import json
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from hypothesis import strategies as st
from langchain_core.messages import AIMessage

from surestep import Agent, Budget, ScriptedModel, Tool, ToolContext, ToolError, call, tool
from surestep.state.calls import Call
from trials.world import die

ORDERS, INVENTED = ("A-1042", "B-2077"), "Z-9931"
MESSAGE = f"Deal with orders {ORDERS[0]} and {ORDERS[1]}"
STEPS, TIMEOUT = 5, 0.25
WRITES: dict[str, dict[str, Any]] = {
    "notify": {"effect": "write"},
    "close": {"effect": "danger"},
    "ship": {"effect": "write", "reconcile": True},
    "charge": {"effect": "write", "idempotent": True},
    "refund": {"effect": "write", "once_per": ["order_id"]},
}
FAULTS = ("raises after", "refuses", "times out after", "busy", "raises before", "is late")

_NAMES = st.sampled_from([*WRITES, "get_order"])
_TEXT = st.text(st.characters(), max_size=8) | st.sampled_from(["\0", "\ud800", "已退款", "Done."])
_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | _TEXT,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(_TEXT, inner, max_size=2),
    max_leaves=3,
)
_SOUND = st.builds(
    lambda name, order, again: call(name, order_id=order, **{"_again": True} if again else {}),
    _NAMES,
    st.sampled_from([*[ORDERS[0]] * 5, ORDERS[1], INVENTED]),
    st.sampled_from([False, False, False, True]),
)
_WILD = st.builds(
    Call.model_construct,
    id=st.sampled_from(["", "same"]),
    tool=_NAMES | _TEXT | st.sampled_from(["ask_user", "hand_over"]),
    args=st.dictionaries(st.sampled_from(["order_id", "question"]) | _TEXT, _JSON, max_size=2),
    broken=st.sampled_from(["", "", "not JSON"]),
)
_ODD = _TEXT | st.just(RuntimeError("The model is down.")) | st.lists(_SOUND | _WILD, max_size=3)
_PLAN = st.lists(_NAMES | _TEXT, max_size=3).map(lambda n: {"steps": [{"tool": t} for t in n]})


class Weather(NamedTuple):
    """What the model and the tools do during one move. Each list is gone through in a circle."""

    replies: Sequence[Any] = ("Done.",)
    advice: Any = None
    """What every role but the deciding one answers."""
    faults: Sequence[str] = ("none",)


def _mostly(usual: st.SearchStrategy[Any], odd: st.SearchStrategy[Any]) -> st.SearchStrategy[Any]:
    """Three times in four, so that runs get as far as their writes."""
    return st.sampled_from([usual, usual, usual, odd]).flatmap(lambda chosen: chosen)


WEATHER = st.builds(
    Weather,
    st.lists(_mostly(_SOUND, _ODD), min_size=2, max_size=4),
    st.none() | _PLAN | _JSON,
    st.permutations([*FAULTS, *["none"] * 4]),
)


class Effect(NamedTuple):
    thread: str
    tool: str
    order: str
    key: str


class Bank:
    """Its effects are lines in a file, so they outlive a process."""

    def __init__(self, folder: Path, url: str) -> None:
        self._file, self._fuse = folder / "effects", itertools.repeat(False)
        self._file.write_text("")
        self.set(Weather())
        advisers = dict.fromkeys(("plan", "reflect", "judge"), lambda _: self._advice)
        model = ScriptedModel(lambda _: next(self._replies), **advisers)
        tools = [tool(self._get_order, name="get_order", effect="read", timeout=TIMEOUT)]
        tools += [self._write(name, dict(options)) for name, options in WRITES.items()]
        options = {"budget": Budget(steps=STEPS), "embeddings": "none"}
        self.agent = Agent(model, tools, home=folder, database_url=url, **options)

    def set(self, weather: Weather) -> None:
        self._replies: Iterator[Any] = itertools.cycle(weather.replies)
        self._advice = AIMessage(json.dumps(weather.advice))
        self._faults = itertools.cycle(weather.faults)

    def die_after(self, moments: int) -> None:
        """A moment comes before and after each commit, and before and after each effect."""
        self._fuse = itertools.chain(itertools.repeat(False, moments), itertools.repeat(True))
        write = self.agent.setup.database.write
        vars(self.agent.setup.database)["write"] = lambda *args, **named: self._at_risk(
            lambda: write(*args, **named)
        )

    def effects(self) -> list[Effect]:
        return [Effect(*json.loads(line)) for line in self._file.read_text().splitlines()]

    def wait_for_late_calls(self) -> None:
        for thread in threading.enumerate():
            if thread.name == "surestep-call":
                thread.join(10 * TIMEOUT)

    def _at_risk(self, work: Callable[[], Any]) -> Any:
        if next(self._fuse):
            die()
        found = work()
        return die() if next(self._fuse) else found

    def _get_order(self, order_id: str) -> dict[str, str]:
        self._fail_anyhow(lambda: None)
        return {"order_id": order_id}

    def _write(self, name: str, options: dict[str, Any]) -> Tool:
        def acting(action: str, honours_key: bool) -> Callable[..., None]:
            def act(order_id: str, ctx: ToolContext) -> None:
                effect = Effect(ctx.thread_id, action, order_id, ctx.idempotency_key)
                self._fail_anyhow(lambda: self._make(effect, honours_key))

            return act

        if options.pop("reconcile", False):
            options["reconcile"] = lambda ctx: (
                ctx.idempotency_key in [e.key for e in self.effects()]
            )
        act, undo = acting(name, "idempotent" in options), acting(f"{name}.undo", False)
        return tool(act, name=name, undo=undo, timeout=TIMEOUT, **options)

    def _make(self, effect: Effect, honours_key: bool) -> None:
        if not (honours_key and effect in self.effects()):
            with self._file.open("a") as file:
                file.write(json.dumps(effect) + "\n")

    def _fail_anyhow(self, act: Callable[[], None]) -> None:
        fault = next(self._faults)
        if fault in ("refuses", "busy"):
            raise ToolError("No.", "business" if fault == "refuses" else "transient")
        if fault == "raises before":
            raise KeyError("card")
        time.sleep(1.2 * TIMEOUT if fault == "is late" else 0)
        self._at_risk(act)
        if fault.endswith("after"):
            raise TimeoutError if fault == "times out after" else ConnectionResetError
