"""A flow as a StateGraph: state, routing, blocks, failure and actions."""
