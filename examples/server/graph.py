"""Serve a workflow and a chat: in this folder, run `langgraph dev`, and then `python client.py` or `python chat.py`."""

from pathlib import Path

import dsl2graph

# Compile at import, since the server forbids reading files in a request. It brings its own checkpointer.
graph = dsl2graph.compile(Path(__file__).parent.parent / "announce.yaml")
support = dsl2graph.compile(Path(__file__).parents[2] / "workflows" / "support.yaml")
