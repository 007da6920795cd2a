"""Workflow text: YAML with positions, the keys of each step kind, and templates."""
