"""A real MCP server that asks questions in mid-call. With `old`, it speaks the 2025 protocol."""

import base64
import sys
from pathlib import Path
from typing import Annotated, Literal

import anyio
from mcp import stdio_server, types
from mcp.server.mcpserver import Context, Elicit, MCPServer, Resolve
from mcp.server.runner import serve_loop
from pydantic import BaseModel


class Terms(BaseModel):
    account: Literal["current", "savings"]
    express: bool = False


class Code(BaseModel):
    code: int


def did(what):
    with Path("bank.txt").open("a") as file:
        print(what, file=file)


def ask_terms(payee: str):
    return Elicit(f"How is {payee} paid?", Terms)


def ask_code(terms: Annotated[Terms, Resolve(ask_terms)]):
    return Elicit("What is the code?", Code)


server = MCPServer("bank")


@server.tool()
def pay(payee: str, terms: Annotated[Terms, Resolve(ask_terms)]) -> str:
    did(f"paid {payee} from {terms.account}")
    return "paid"


@server.tool()
def pay_abroad(payee: str, code: Annotated[Code, Resolve(ask_code)]) -> str:
    did(f"paid {payee} with {code.code}")
    return "paid"


@server.tool()
async def reserve_and_pay(payee: str, ctx: Context) -> str:
    did("reserved")
    answer = await ctx.elicit("Which account?", Terms)
    did(answer.action)
    return answer.action


@server.tool()
async def quote(payee: str, terms: Annotated[Terms, Resolve(ask_terms)]) -> str:
    await anyio.sleep(0.01)
    return f"{payee}: {terms.account}"


@server.tool()
def statement() -> types.CallToolResult:
    scan = base64.b64encode(b"\x89PNG\r\n\x1a\n" + bytes(40)).decode()
    sound = base64.b64encode(bytes(900)).decode()
    note = types.TextResourceContents(uri="bank://note", text="Fees rose.")
    content = [
        types.TextContent(text="Invoice N-77 is overdue."),
        types.TextContent(text='{"count": 1}'),
        types.ImageContent(data=scan, mime_type="image/png"),
        types.AudioContent(data=sound, mime_type="audio/wav"),
        types.ResourceLink(uri="bank://march", name="March", description="Last month's"),
        types.EmbeddedResource(resource=note),
    ]
    return types.CallToolResult(content=content, structured_content={"count": 1})


async def serve_the_old_protocol():
    async with stdio_server() as streams:
        await serve_loop(server._lowlevel_server, *streams, lifespan_state={})


if __name__ == "__main__":
    if sys.argv[1].isdecimal():
        server.run("streamable-http", port=int(sys.argv[1]))
    else:
        anyio.run(serve_the_old_protocol if sys.argv[1] == "old" else server.run_stdio_async)
