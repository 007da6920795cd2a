"""Workflow tests. Only `playing` loads LangGraph, so that `check` reads a scenario file at once."""
