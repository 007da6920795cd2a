"""Tools of every kind, brought to one form. LangChain and asyncio load only when a tool needs them."""

from dsl2graph.tools.authoring import Tool, ToolResult
from dsl2graph.tools.loading import toolbox
from dsl2graph.tools.registry import ToolRegistry
from dsl2graph.tools.sources import tool
from dsl2graph.tools.spec import ToolSpec

__all__ = ["Tool", "ToolRegistry", "ToolResult", "ToolSpec", "tool", "toolbox"]
