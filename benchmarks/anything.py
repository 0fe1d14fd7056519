"""A Hypothesis state machine: the model answers anything, tools fail anyhow, the process is
killed at any commit or effect, a person decides anything, and meanwhile the code, the host and
the clock change. No promise may break."""

import argparse
import signal
import tempfile
import time
import uuid
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from random import Random
from unittest import mock

import databases
from hypothesis import HealthCheck, Phase, seed, settings, stateful
from hypothesis import strategies as st
from trials.chaos import (
    ERRORS,
    FAULTS,
    INVENTED,
    MESSAGE,
    ORDERS,
    STEPS,
    WEATHER,
    WRITES,
    Bank,
    Weather,
)
from trials.world import ended, fork

from surestep import Decision, DecisionError, Request, Run, StorageError, UsageError, call
from surestep.runtime.portal import wait_for
from surestep.storage import ledger, processes, threads
from surestep.tools import invoke

THREAD, PICK = st.sampled_from([0, 0, 0, 1]), st.integers(0, 5)
UNANSWERED = -1
KILL = st.none() | st.sampled_from([*range(24), *[UNANSWERED] * 6])
"""The moment at which the process dies, or a claim's commit that goes unanswered."""
CHANGE = st.sampled_from([None, None, "deploy", "host", "clock ahead", "clock back"])


class Anything(stateful.RuleBasedStateMachine):
    """The promises are held against the bank's effects and the person's own notes."""

    def __init__(self, folder: Path, url: str, tally: Counter[str]) -> None:
        super().__init__()
        self.bank, self.tally = Bank(folder, url), tally
        self.agent = self.bank.agent
        self.host, self.skew, self.patches = 0, 0, ExitStack()
        clock, place = time.time, processes.place()
        for patch in (
            mock.patch.object(time, "time", lambda: clock() + self.skew),
            mock.patch.object(processes, "place", lambda: f"{self.host}-{place}"),
            mock.patch.object(threads, "LEASE_SECONDS", 0.5),
        ):
            self.patches.enter_context(patch)
        self.patches.callback(processes._name.cache_clear)
        processes._name.cache_clear()
        self.speeds: set[tuple[str, str, str]] = set()
        """The defaults that the person saw in what they approved."""
        self.threads = [uuid.uuid4().hex for _ in range(2)]
        self.decided: list[Request] = []
        self.approved = Counter[tuple[str, str, str]]()
        self.denied = Counter[str]()
        """Keys of effects of which the person falsely said that they did not happen."""
        self.vouched: set[str] = set()
        # `once_per` reaches across threads, and so across the examples that share a database.
        self.agent.setup.database.write(lambda c: c.exec_driver_sql("DELETE FROM surestep_ledger"))

    @stateful.initialize(weather=WEATHER, kill=KILL, pick=PICK, change=CHANGE)
    def begin(self, weather: Weather, kill: int | None, pick: int, change: str | None) -> None:
        self.send(0, weather, kill, [(pick % 2, change)])

    @stateful.rule(
        thread=THREAD,
        weather=WEATHER,
        kill=KILL,
        picks=st.lists(st.tuples(PICK, CHANGE), max_size=2),
    )
    def send(
        self, thread: int, weather: Weather, kill: int | None, picks: list[tuple[int, str | None]]
    ) -> None:
        self.move(lambda: self.agent.run(MESSAGE, thread_id=self.threads[thread]), weather, kill)
        for pick, change in picks:
            self.decide_and_resume(pick, weather, None, change)

    @stateful.rule(pick=PICK, weather=WEATHER, kill=KILL, change=CHANGE)
    def decide_and_resume(
        self, pick: int, weather: Weather, kill: int | None, change: str | None
    ) -> None:
        for run in (run for run in self.runs() if run.pending or run.status != "done"):
            for place, request in enumerate(run.pending):
                self.decide(request, request.choices[(pick + place) % 4 % len(request.choices)])
            self.change(change)
            self.move(lambda run=run: self.agent.resume(run.thread_id), weather, kill)

    @stateful.rule(dice=st.randoms(use_true_random=True))
    def insist(self, dice: Random) -> None:
        """A few writes, each with one fault and proposed twice, on threads that are then undone."""
        for _ in range(3):
            name, fault = dice.choice([*WRITES, "ship", "ship"]), dice.choice([*FAULTS, "hangs"])
            replies = [
                *[call(name, order_id=ORDERS[0])] * 2,
                call("notify", order_id=ORDERS[1]),
                "Done.",
            ]
            weather = Weather(replies, None, [fault, *["none"] * 3], dice.randrange(len(ERRORS)))
            self.threads.append(thread := uuid.uuid4().hex)
            self.move(partial(self.agent.run, MESSAGE, thread_id=thread), weather, None)
            for request in self.agent.pending(thread):
                self.decide(request, "not_happened" if request.kind == "doubt" else "approve")
                self.change("host" if request.kind == "doubt" else "deploy")
                self.change(dice.choice(["clock ahead", "clock back"]))
                self.move(partial(self.agent.resume, thread), Weather(replies[1:]), None)
            self.undo(thread, Weather(), None)

    @stateful.rule(pick=PICK, weather=WEATHER)
    def approve_again_and_resume(self, pick: int, weather: Weather) -> None:
        for request in self.decided[pick % (len(self.decided) or 1) :][:1]:
            with suppress(DecisionError):
                self.agent.resume(request.thread_id, {request.id: "approve"})
                raise AssertionError("A second decision was taken.")
        for run in self.runs():
            self.move(lambda run=run: self.agent.resume(run.thread_id), weather, None)

    @stateful.rule(thread=THREAD, weather=WEATHER, kill=KILL, undoes=st.booleans())
    def undo_or_stop(self, thread: int, weather: Weather, kill: int | None, undoes: bool) -> None:
        for run in self.runs()[thread:][:1]:
            if undoes:
                self.undo(run.thread_id, weather, kill)
            elif self.agent.stop(run.thread_id):
                before = self.bank.effects()
                self.move(lambda run=run: self.agent.resume(run.thread_id), weather, None)
                assert self.bank.effects() == before, "A stopped run acted."

    @stateful.invariant()
    def never_twice_and_never_unasked(self) -> None:
        effects = self.bank.effects()
        for key, count in Counter(effect.key for effect in effects).items():
            assert count <= 1 + self.denied[key], f"One write took effect twice: {effects}"
        made = Counter(effect[:3] for effect in {e.key: e for e in effects}.values())
        for (thread, name, order), count in made.items():
            if name.endswith(".undo"):
                vouched = len(self.vouched)
                assert count <= made[thread, name.removesuffix(".undo"), order] + vouched
            else:
                free = WRITES[name]["effect"] == "write" and order != INVENTED
                free *= len({e.note for e in effects if e[:3] == (thread, name, order)})
                assert count <= free + self.approved[thread, name, order], f"Unasked: {effects}"
        for effect in (effect for effect in effects if effect.tool == "close"):
            assert (effect.thread, effect.order, effect.speed) in self.speeds, f"Unseen: {effect}"
        for order in ORDERS:
            refunds = {e for e in effects if e[1:3] == ("refund", order) and not self.denied[e.key]}
            undone = sum(e[1:3] == ("refund.undo", order) for e in effects) + len(self.vouched)
            asked = sum(self.approved[thread, "refund", order] for thread in self.threads)
            assert len(refunds) <= 1 + undone + asked, f"Not once per order: {effects}"

    @stateful.invariant()
    def never_endless_and_always_true(self) -> None:
        made = {effect[:3] for effect in self.bank.effects()}
        for run in self.runs():
            assert run.usage.steps <= STEPS
            assert run.status != "paused" or run.pending
            assert run.status != "failed" or "The model is down" in run.reason, run.reason
            assert run.status in ("running", "paused") or all(c.result for c in run.calls)
            for write in run.writes:
                effect = (run.thread_id, write.tool, write.args["order_id"])
                assert write.state != "done" or effect in made or self.vouched, f"Untrue: {write}"

    @stateful.invariant()
    def nothing_happened_is_true(self) -> None:
        for effect in self.bank.effects():
            write = self.agent.setup.database.read(ledger.current, effect.key)
            assert write.state != "failed" or self.denied[effect.key], f"It did happen: {write}"

    def teardown(self) -> None:
        """Whatever came before, every thread can be brought to an end."""
        with self.patches:
            self.bank.wait_for_late_calls(hung_too=True)
            self.bank.set(Weather())
            for run in self.runs():
                for _ in range(4 * STEPS):
                    if not (run := self.agent.resume(run.thread_id)).pending:
                        break
                    for request in run.pending:
                        self.decide(request, request.choices[-1])
                assert run.status in ("done", "stopped") and not run.pending, run
            self.never_twice_and_never_unasked()
        self.tally.update("undos" if "." in e.tool else "effects" for e in self.bank.effects())
        self.agent.setup.database.close()

    def undo(self, thread: str, weather: Weather, kill: int | None) -> None:
        self.bank.wait_for_late_calls(hung_too=True)
        before, calls = len(self.bank.effects()), self.bank.calls()
        self.move(partial(self.agent.undo, thread), weather, kill)
        places = {key: place for place, key in enumerate(calls)}
        order = [places.get(e.undoes, -1) for e in self.bank.effects()[before:] if e.undoes]
        order = [place for place in order if place >= 0]
        assert order == sorted(order, reverse=True), "It was undone out of order."

    def change(self, what: str | None) -> None:
        if what == "deploy":
            self.agent.setup.database.close()
            self.bank.deploy(f"speed {self.tally['deploys']}")
            self.agent = self.bank.agent
        elif what == "host":
            self.host += 1
            processes._name.cache_clear()
        elif what:
            self.skew += 3600 if what == "clock ahead" else -3600
        self.tally.update([f"{what.split()[0]}s"] if what else [])

    def decide(self, request: Request, choice: str) -> None:
        if choice == "not_happened" and "only once that process has ended" in request.why:
            self.bank.wait_for_late_calls(hung_too=True)
        details = {"edit": {"args": {"order_id": ORDERS[1]}}, "answer": {"message": "Go on."}}
        decision = Decision(type=choice, **details.get(choice, {}))
        with suppress(DecisionError):  # A kill came between its outcome and the journal.
            wait_for(self.agent.adecide(request.thread_id, {request.id: decision}))
            self.decided.append(request)
            self.tally[f"{request.kind}s"] += 1
            happened = any(effect.key == request.subject for effect in self.bank.effects())
            if choice in ("approve", "edit"):
                order = (request.args | (decision.args or {}))["order_id"]
                self.approved[request.thread_id, request.tool or "", order] += 1
                self.speeds.add((request.thread_id, order, request.args["speed"]))
            elif choice == "not_happened" and happened:
                self.denied[request.subject] += 1
            elif choice == "happened" and not happened:
                self.vouched.add(request.subject)

    def move(self, act: Callable[[], object], weather: Weather, kill: int | None) -> None:
        self.bank.set(weather)
        self.tally["moves"] += 1
        if kill is None:
            assert getattr(act(), "status", None) != "running"
            self.bank.wait_for_late_calls()
            return
        if kill == UNANSWERED:
            try:
                with self.bank.unanswered_claim():
                    act()
            except StorageError:
                self.tally["unanswered commits"] += 1
            self.bank.wait_for_late_calls()
            return
        self.bank.wait_for_late_calls(hung_too=True)  # A fork must find no other thread at work.
        code = ended(fork(lambda: (self.bank.die_after(kill), act())))
        assert code in (0, -signal.SIGKILL)
        self.tally["kills"] += code != 0

    def runs(self) -> list[Run]:
        found = []
        for thread in self.threads:
            with suppress(UsageError):  # It has had no message, or a kill lost its first.
                found.append(self.agent.get(thread))
        return found


def explore(folder: Path, url: str, examples: int, start: int = 0) -> Counter[str]:
    """Raises with the moves that break a promise, or else says what was tried."""
    tally = Counter[str]()
    options = settings(
        max_examples=examples,
        stateful_step_count=6,
        phases=[Phase.generate],
        deadline=None,
        database=None,
        derandomize=False,
        suppress_health_check=list(HealthCheck),
    )
    machine = seed(start)(lambda: Anything(folder, url, tally))
    stateful.run_state_machine_as_test(machine, settings=options)
    return tally


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--examples", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--database", choices=databases.KINDS, nargs="+", default=databases.KINDS)
    args, invoke.BACKOFF_SECONDS = parser.parse_args(), 0.01
    for number, kind in enumerate(args.database):
        with databases.empty_database(kind) as url, tempfile.TemporaryDirectory() as folder:
            tally = explore(Path(folder), url, args.examples, args.seed + number)
        print(f"No promise broken on {kind}:", ", ".join(f"{n} {k}" for k, n in tally.items()))
