"""A recorded thread as a case, which runs without the systems that the thread touched."""

import json
import os
import re
import textwrap
from pathlib import Path
from typing import Any

import yaml

from surestep.evals.reading import is_json_lines, load_suite
from surestep.evals.scoring import Proposal, proposals
from surestep.explain.masking import Family
from surestep.runtime import sources
from surestep.state.errors import StorageError, UsageError
from surestep.state.events import Decided, Started
from surestep.state.mask import Mask


def case_from(family: Family, mask: Mask, id: str | None = None) -> dict[str, Any]:
    """Make a masked case of a thread, which expects what happened there."""
    record, proposed, said, decisions = family[0][0], proposals(family), [], []
    for event in record.events:
        if isinstance(event, Started):
            said.append(event.goal.task)
        elif isinstance(event, Decided) and event.request not in record.refused_edits:
            decision = event.outcome.decision
            if decision.type == "answer":
                said.append(decision.message)
            elif record.requests[event.request].kind in ("approval", "plan"):
                decisions.append(decision.model_dump(exclude_defaults=True))
    first = record.runs[0].started
    terms = first.goal.model_dump(mode="json", exclude_defaults=True, exclude={"task"})
    case = {
        "id": id or record.thread_id,
        "input": said[0],
        "goal": None if record.runs[0].by_code else terms,
        "tenant": first.tenant,
        "user": first.user,
        "roles": first.roles,
        "replies": said[1:],
        "decisions": decisions,
        "status": "stopped" if record.status == "stopped" else None,
    }
    case = {key: value for key, value in case.items() if value}
    seen = [(each.state.call, each.state.result) for each in proposed]
    calls = list(filter(None, map(_expected, proposed)))
    masked: dict[str, Any] = mask([case | {"calls": calls}, seen])[0]
    return masked


def _expected(proposal: Proposal) -> dict[str, Any] | None:
    """A call as a case expects it, without the words that the model composed itself."""
    call, state, _ = proposal
    if not state.ran and (proposal.names_a_control or not state.request):
        return None
    own = {origin.argument for origin in state.origins if origin.source == "nowhere"}
    args = {k: v for k, v in call.args.items() if not (k in own and isinstance(v, str))}
    expected: dict[str, Any] = {"tool": call.tool, "args": args}
    if state.ok and state.result and state.result.data is not None:
        expected["result"] = state.result.data
    return expected | ({"optional": True} if state.ran and not state.ok else {})


def as_yaml(case: dict[str, Any]) -> str:
    return yaml.safe_dump([case], allow_unicode=True, sort_keys=False, width=100)


def append(case: dict[str, Any], path: Path, source: str) -> None:
    """Add a case to a suite's file, which is replaced only if it then loads."""
    if path.is_file() and path.stat().st_size:
        if case["id"] in {each.id for each in load_suite(path).cases}:
            raise UsageError(f"{path} has a case {case['id']} already. Name another with --id.")
        before = path.read_bytes().decode().rstrip("\r\n") + "\n"
    else:
        before = _heading(path, source)
    if is_json_lines(path):
        added = json.dumps(case, ensure_ascii=False) + "\n"
    else:
        item = re.search(r"^( *)- ", before[max(before.find("cases:"), 0) :], re.MULTILINE)
        added = textwrap.indent(as_yaml(case), item[1] if item else "")
    draft = path.resolve().with_name(f".new.{path.name}")
    try:
        draft.parent.mkdir(parents=True, exist_ok=True)
        draft.write_text(before + added, encoding="utf-8", newline="")
        if load_suite(draft).cases[-1].id != case["id"]:
            raise UsageError
        draft.replace(path.resolve())
    except UsageError:
        raise UsageError(f"Cannot add to {path}: it must end with its list of cases.") from None
    except OSError as error:
        raise StorageError(f"Cannot write {path}: {error.strerror}.") from None
    finally:
        if draft.is_file():
            draft.unlink()


def _heading(path: Path, source: str) -> str:
    """The settings of a new suite, which name the thread's agent."""
    if not (file := sources.file_of(source)):
        return ""
    name = source.removeprefix(file).partition(" --model ")[0].rstrip("#")
    agent = os.path.relpath(file, path.parent) + name
    if is_json_lines(path):
        return json.dumps({"suite": {"agent": agent}}, ensure_ascii=False) + "\n"
    return yaml.safe_dump({"agent": agent}, allow_unicode=True) + "cases:\n"
