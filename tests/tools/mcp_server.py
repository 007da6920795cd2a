"""A real MCP server. As a script, it serves over stdio."""

import os

from fastmcp import FastMCP
from fastmcp.exceptions import ToolError
from fastmcp.tools import ToolResult
from mcp.types import ImageContent, TextContent

server = FastMCP("shop")


@server.tool(annotations={"readOnlyHint": True})
def price(item: str, count: int = 1) -> dict:
    """Look up a price."""
    return {"item": item, "total": 3 * count}


@server.tool
def items() -> list[str]:
    return ["茶", "coffee"]


@server.tool(output_schema=None)
def motto():
    return "fresh daily"


@server.tool
def buy() -> str:
    raise ToolError(f"sold out for {os.environ['SHOP_TOKEN']}")


@server.tool
def variable(name: str) -> str | None:
    return os.environ.get(name)


@server.tool
def process() -> int:
    return os.getpid()


@server.tool
def chart() -> ToolResult:
    picture = ImageContent(type="image", data="QUJD", mime_type="image/png")
    texts = [TextContent(type="text", text=text) for text in ['{"total": 3}', "The figures are a day old."]]
    return ToolResult([*texts, picture], {"total": 3})


@server.tool
def crash() -> None:
    os._exit(1)


if __name__ == "__main__":
    server.run(show_banner=False, log_level="CRITICAL")
