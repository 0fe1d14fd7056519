"""What to change in a request that an endpoint has refused."""

import re
from collections.abc import Iterator, Set

from surestep.models.carry import Trail
from surestep.models.faults import Fault
from surestep.models.quirks import Quirk, quirk_in

_NO_ROUTE = (403, 404, 405, 501)
_LACKS_RESPONSES = re.compile(
    r"(not support|unsupported|unknown|invalid|no route)[^:.']{0,30}\bresponses\b"
    r"|\bresponses\b( api| endpoint)?\W+(is )?(not |unsupported|disabled)",
    re.IGNORECASE,
)
_ABOUT_SIGNATURES = re.compile(r"signature|encrypted|thinking", re.IGNORECASE)
_OFFERS_NO_REASONING = re.compile(r"reasoning_effort.{0,200}\bnone\b", re.IGNORECASE)


class Remedies:
    """The changes that one call tries. Those that the endpoint's words point to add up; guesses
    are tried one at a time, so that only the one that helps is kept."""

    def __init__(self, known: Set[Quirk], trail: Trail, must_call: bool) -> None:
        self.unexplained: Fault | None = None
        """The refusal that the guesses were made for."""
        self._known, self._trail, self._must_call = frozenset(known), trail, must_call
        self._named: set[Quirk] = set()
        self._guesses: list[Quirk] = []

    @property
    def quirks(self) -> frozenset[Quirk]:
        return self._known.union(self._named, self._guesses[-1:])

    @property
    def learned(self) -> frozenset[Quirk]:
        """What holds for later calls too, once this one has passed."""
        return self.quirks - self._known - {"afresh"}

    def find(self, fault: Fault) -> bool:
        """Take up another change, if there is one that might help."""
        if quirk := self._route(fault) or (
            fault.may_be_request and quirk_in(fault.said, self.quirks)
        ):
            self._named.add(quirk)
            return True
        if guess := next((each for each in self._guess(fault) if each not in self._guesses), None):
            self.unexplained = self.unexplained or fault
            self._guesses.append(guess)
        return bool(guess)

    def _route(self, fault: Fault) -> Quirk | None:
        """The quirk that leads back to Chat Completions, if a proxy has no Responses API."""
        quirks = self.quirks
        if "needs_responses" not in quirks or "no_reasoning" in quirks:
            return None
        if "no_responses" in quirks:
            return "no_reasoning" if _OFFERS_NO_REASONING.search(fault.said) else None
        if self._trail.has_blocks and not self._trail.withheld(quirks):
            return None  # The route has answered before, so it is these that were not found.
        named = fault.may_be_request and _LACKS_RESPONSES.search(fault.said)
        return "no_responses" if named or fault.status in _NO_ROUTE else None

    def _guess(self, fault: Fault) -> Iterator[Quirk]:
        """The quirks to try blind, since a stale block or a forced call is refused in any words."""
        trail = self._trail
        is_outage = fault.kind == "unreachable" and not _ABOUT_SIGNATURES.search(fault.said)
        if is_outage or not fault.may_be_request:
            return
        if fault.status and self._must_call and "no_forced_call" not in self._known | self._named:
            yield "no_forced_call"
        if trail.carries and not trail.withheld(self._known | self._named):
            if trail.changed:
                yield "binds_reasoning"
            else:
                yield "no_carry" if trail.follows_a_refusal else "afresh"
