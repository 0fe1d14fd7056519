"""Shows the images of Surestep's own tools to a model that somebody else calls."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from itertools import groupby
from typing import Any

from langchain_core.messages import BaseMessage

from surestep.state.attachments import attachments_of
from surestep.state.images import FROM_TOOLS, Image, showing, shows_images, without_images
from surestep.tools.failures import status_of

_MAY_BE_THE_IMAGES = (400, 404, 413, 415, 422, 500)


async def ask_with_images(ask: Callable[[Any], Awaitable[Any]], request: Any) -> Any:
    """Ask with the images after the results, where every provider takes them, or else without."""
    if not any(map(shows_images, request.messages)):
        return await ask(request)
    messages = list(_with_images_apart(request.messages))
    try:
        return await ask(request.override(messages=messages))
    except Exception as error:
        if status_of(error) not in _MAY_BE_THE_IMAGES:
            raise
    return await ask(request.override(messages=without_images(messages)))


def _with_images_apart(messages: Sequence[BaseMessage]) -> Iterator[BaseMessage]:
    for are_results, group in groupby(messages, lambda message: message.type == "tool"):
        images: dict[str, Image] = {}
        for message in group:
            if are_results and (labels := message.response_metadata.get(FROM_TOOLS)):
                images |= zip(labels, attachments_of(message), strict=False)
                plain = {"content": str(message.text), "response_metadata": {}}
                message = message.model_copy(update=plain)
            yield message
        if images:
            yield showing(images)
