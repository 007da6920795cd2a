"""Durable runs. Listing and reading them does not load LangGraph."""

from dsl2graph.runs.run import Question, Run
from dsl2graph.runs.runner import Runner

__all__ = ["Question", "Run", "Runner"]
