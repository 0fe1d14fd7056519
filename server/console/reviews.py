"""Ratings of a run, and the eval case that a bad one can become."""

from typing import Literal

from starlette.exceptions import HTTPException

from surestep.evals import recording
from surestep.explain.masking import family_mask, read_family
from surestep.explain.why import run_number
from surestep.server.console.backend import Backend, Identity
from surestep.storage import ratings


def rate(
    backend: Backend,
    who: Identity,
    /,
    thread: str,
    number: int,
    word: Literal["good", "bad", "reviewed"],
    note: str | None = None,
) -> None:
    """With no `note`, the person's earlier one stays."""
    backend.thread(who, thread)
    if word != "reviewed":
        backend.database.write(ratings.rate, thread, number, who.user, word == "good", note)
    elif who.may_approve:
        backend.database.write(ratings.review, thread, number, who.user)
    else:
        raise HTTPException(403, "A review takes someone who may approve.")


def own_note(backend: Backend, who: Identity, /, thread: str, number: int) -> str:
    """A person's note as they wrote it, to change it. The run's page has it masked."""
    backend.thread(who, thread)
    rated = backend.database.read(ratings.of_thread, thread)
    return next((r.note for r in rated if (r.run, r.rater) == (number, who.user)), "")


def case(backend: Backend, who: Identity, /, thread: str, number: int) -> str:
    """A masked eval case of a thread up to one run, as YAML, under what raters said was wrong."""
    backend.thread(who, thread)
    whole = read_family(backend.database, thread, unmasked=True)
    mask, is_last = family_mask(backend.database, whole), number == len(whole[0][0].runs)
    family = read_family(backend.database, thread, True, run_number(whole[0][0], number))
    made = recording.case_from(family, mask, thread if is_last else f"{thread}-run-{number}")
    rated = backend.database.read(ratings.of_thread, thread)
    notes = [str(mask(rating.note)) for rating in rated if rating.run == number and not rating.good]
    lines = (line for note in notes for line in note.splitlines())
    comments = (f"# {''.join(filter(str.isprintable, line))}\n" for line in lines)
    return "".join(comments) + recording.as_yaml(made)
