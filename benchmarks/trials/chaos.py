"""A bank whose tools fail anyhow, with a model that says anything, in a process that may die."""

import asyncio
import itertools
import json
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

from hypothesis import strategies as st
from langchain_core.messages import AIMessage

from surestep import (
    Agent,
    Budget,
    ScriptedModel,
    StorageError,
    Tool,
    ToolContext,
    ToolError,
    call,
    tool,
)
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
FAULTS = (
    *("refuses", "busy", "raises before", "is late", "hangs", "commits late"),
    *("raises after", "wraps an error after", "fails half way"),
)


class Gateway(Exception):
    status_code = 504


class GaveUp(Exception):
    """A client's own deadline."""


ABANDONING = (TimeoutError, Gateway, GaveUp, RuntimeError, asyncio.CancelledError)
"""After these the bank may still be at work."""
ERRORS = (*ABANDONING, ConnectionResetError, KeyError, ValueError, OSError, SystemExit)
ODD_VALUES = (2**70, -(2**63) - 1, 1e308, float("nan"), "\0", "\ud800", "", [], {"": [2**64]})

_NAMES = st.sampled_from([*WRITES, "get_order"])
_TEXT = st.text(st.characters(), max_size=8) | st.sampled_from(["\0", "\ud800", "已退款", "Done."])
_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | _TEXT,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(_TEXT, inner, max_size=2),
    max_leaves=3,
)
_SOUND = st.builds(
    lambda name, order, more: call(name, order_id=order, **more),
    _NAMES,
    st.sampled_from([*[ORDERS[0]] * 5, ORDERS[1], INVENTED]),
    st.sampled_from([*[{}] * 18, *[{"_again": True}] * 6, *({"note": v} for v in ODD_VALUES)]),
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
    turn: int = 0
    """Where to begin in the lists of errors and odd values."""


def _mostly(usual: st.SearchStrategy[Any], odd: st.SearchStrategy[Any]) -> st.SearchStrategy[Any]:
    """Three times in four, so that runs get as far as their writes."""
    return st.sampled_from([usual, usual, usual, odd]).flatmap(lambda chosen: chosen)


WEATHER = st.builds(
    Weather,
    st.lists(_mostly(_SOUND, _ODD), min_size=2, max_size=4),
    st.none() | _PLAN | _JSON,
    st.permutations([*FAULTS, *["none"] * 5]),
    st.sampled_from(range(len(ERRORS))),
)


class Effect(NamedTuple):
    thread: str
    tool: str
    order: str
    key: str
    note: str
    speed: str
    undoes: str


class Bank:
    """Its effects are lines in a file, so they outlive a process."""

    def __init__(self, folder: Path, url: str) -> None:
        self._file, self._calls = folder / "effects", folder / "calls"
        self._file.write_text("")
        self._calls.write_text("")
        self._folder, self._url, self._fuse = folder, url, itertools.repeat(False)
        self._late: list[Callable[[], None]] = []
        self._hung: set[threading.Thread] = set()
        self._let_go = threading.Event()
        self._others = set(threading.enumerate())
        """Threads from before, which may hang for good."""
        self.set(Weather())
        self.deploy("usual")

    def deploy(self, speed: str) -> None:
        """Make a new agent, whose writes have this default."""
        advisers = dict.fromkeys(("plan", "reflect", "judge"), lambda _: self._advice)
        model = ScriptedModel(lambda _: next(self._replies), **advisers)
        tools = [tool(self._get_order, name="get_order", effect="read", timeout=TIMEOUT)]
        tools += [self._write(name, dict(options), speed) for name, options in WRITES.items()]
        options = {"budget": Budget(steps=STEPS), "embeddings": "none"}
        self.agent = Agent(model, tools, home=self._folder, database_url=self._url, **options)

    def set(self, weather: Weather) -> None:
        self._replies: Iterator[Any] = itertools.cycle(weather.replies)
        self._advice = AIMessage(json.dumps(weather.advice))
        self._faults = itertools.cycle(weather.faults)
        self._turns = itertools.count(weather.turn)

    def die_after(self, moments: int) -> None:
        """A moment comes before and after each commit, and before and after each effect."""
        self._fuse = itertools.chain(itertools.repeat(False, moments), itertools.repeat(True))
        write = self.agent.setup.database.write
        vars(self.agent.setup.database)["write"] = lambda *args, **named: self._at_risk(
            lambda: write(*args, **named)
        )

    @contextmanager
    def unanswered_claim(self) -> Iterator[None]:
        """The database commits the next claim of a write, and its reply is lost."""
        database, lost = self.agent.setup.database, [StorageError("The line dropped.")]
        transaction = database.transaction
        claims = "SELECT key, attempt FROM surestep_ledger WHERE state = 'claimed'"

        @contextmanager
        def unanswered(flush: bool = True) -> Iterator[Any]:
            with transaction(flush) as connection:
                before = set(connection.exec_driver_sql(claims))
                yield connection
                is_claim = set(connection.exec_driver_sql(claims)) - before
            if is_claim and lost:
                raise lost.pop()

        with mock.patch.object(database, "transaction", unanswered):
            yield

    def effects(self) -> list[Effect]:
        return [Effect(*json.loads(line)) for line in self._file.read_text().splitlines()]

    def calls(self) -> list[str]:
        """The key of each attempt at a write, in the order in which they began."""
        return self._calls.read_text().split()

    def wait_for_late_calls(self, hung_too: bool = False) -> None:
        if hung_too:
            self._let_go.set()
            self._hung, self._let_go = set(), threading.Event()
        for thread in set(threading.enumerate()) - self._others:
            deadline = time.monotonic() + 10 * TIMEOUT
            while thread.name == "surestep-call" and thread.is_alive():
                if thread in self._hung or time.monotonic() > deadline:
                    break
                thread.join(0.01)
        while self._late:
            self._late.pop(0)()

    def _at_risk(self, work: Callable[[], Any]) -> Any:
        if next(self._fuse):
            die()
        found = work()
        return die() if next(self._fuse) else found

    def _get_order(self, order_id: str, note: Any = None) -> dict[str, Any]:
        return {"order_id": order_id, "more": self._fail_anyhow(lambda: None)}

    def _write(self, name: str, options: dict[str, Any], usual: str) -> Tool:
        def acting(action: str, honours_key: bool) -> Callable[..., Any]:
            def act(order_id: str, ctx: ToolContext, note: Any = None, speed: str = usual) -> Any:
                key = ctx.idempotency_key
                effect = Effect(
                    ctx.thread_id, action, order_id, key, ascii(note), speed, ctx.undoes
                )
                with self._calls.open("a") as calls:
                    print(key, file=calls)
                return self._fail_anyhow(lambda: self._make(effect, honours_key))

            return act

        if options.pop("reconcile", False):
            options["reconcile"] = lambda ctx: (
                ctx.idempotency_key in [e.key for e in self.effects()]
            )
        act, undo = acting(name, "idempotent" in options), acting(f"{name}.undo", False)
        return tool(act, name=name, undo=undo, timeout=TIMEOUT, **options)

    def _make(self, effect: Effect, honours_key: bool) -> None:
        if not (honours_key and effect.key in [made.key for made in self.effects()]):
            with self._file.open("a") as file:
                file.write(json.dumps(effect) + "\n")

    def _fail_anyhow(self, act: Callable[[], None]) -> Any:
        fault, turn, let_go = next(self._faults), next(self._turns), self._let_go
        if fault in ("refuses", "busy"):
            raise ToolError("No.", "business" if fault == "refuses" else "transient")
        if fault == "raises before":
            raise KeyError("card")
        if fault == "commits late":
            self._late.append(act)
            raise ABANDONING[turn % len(ABANDONING)]
        if fault == "fails half way":
            return self._half_way(act)
        if fault == "hangs":
            self._hung.add(threading.current_thread())
            let_go.wait()
        time.sleep(1.2 * TIMEOUT if fault == "is late" else 0)
        self._at_risk(act)
        if fault.endswith("after"):
            try:
                raise ERRORS[turn % len(ERRORS)]
            except BaseException:
                if fault == "raises after":
                    raise
                raise ToolError("It failed.") from None
        return ODD_VALUES[turn % len(ODD_VALUES)]

    def _half_way(self, act: Callable[[], None]) -> Iterator[None]:
        yield self._at_risk(act)
        raise ToolError("The rest was refused.")
