"""The ReAct agent. Nothing here knows about workflows."""

from dsl2graph.agent.agent import Agent, AgentResult
from dsl2graph.agent.approval import call_tool
from dsl2graph.agent.loop import AgentLoop

__all__ = ["Agent", "AgentLoop", "AgentResult", "call_tool"]
