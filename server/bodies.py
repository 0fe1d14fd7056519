"""A request's body, within the limit that the server and the console share."""

from starlette.exceptions import HTTPException
from starlette.requests import Request

BODY_BYTES = 2_000_000


async def read_body(request: Request) -> bytes:
    too_large = HTTPException(413, f"A request may have {BODY_BYTES:,} bytes at most.")
    if int(request.headers.get("content-length", 0)) > BODY_BYTES:
        raise too_large
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > BODY_BYTES:
            raise too_large
    return bytes(body)
