"""A workflow with its steps written in place, written out in the other ways that mean the same."""

ARMS = ("on_true", "on_false", "on_error")


def with_named_steps(workflow):
    """A flat list, in which arms and blocks name their steps by id."""
    flat = []

    def names(steps):
        return [step if isinstance(step, str) else name(step) for step in steps]

    def name(step):
        flat.append(step := dict(step))
        step |= {key: names(step[key]) for key in (*ARMS, "body") if isinstance(step.get(key), list)}
        if "branches" in step:
            step["branches"] = [names(branch) for branch in step["branches"]]
        return step["id"]

    names(workflow["nodes"])
    return workflow | {"nodes": flat}


def as_mapping(workflow):
    """A mapping with explicit links. A block lists only its first steps, and takes in the rest."""
    linked = {}

    def first(steps, after, exits):
        for step in reversed(steps):
            after = exits.get(step, step) if isinstance(step, str) else link(step, after, exits)
        return after

    def link(step, after, exits):
        step = linked[step["id"]] = step | ({"next_step": after} if after else {})
        step |= {key: first(step[key], after, exits) for key in ARMS if isinstance(step.get(key), list)}
        leaves = None if after in ("end", "break", "continue") else after
        if "body" in step:
            step["body"] = [first(step["body"], step["id"], {"continue": step["id"], "break": leaves or "break"})]
        if "branches" in step:
            step["branches"] = [first(branch, leaves, {"end": leaves or "end"}) for branch in step["branches"]]
        return step["id"]

    return workflow | {"entry_step": first(workflow["nodes"], None, {}), "nodes": linked}
