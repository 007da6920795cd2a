"""The language in the words of someone who does not write code. What is not here comes from the JSON Schema."""

from dsl2graph.display.looks import LOOKS, Look, look_of
from dsl2graph.flow.steps import class_of_type
from dsl2graph.language import keys


def _kinds() -> dict[str, Look]:
    types = {class_of_type(name).kind: name for name in keys.KINDS}
    offered = {}
    for kind in [kind for kind in dict.fromkeys([*LOOKS, *types]) if kind in types]:
        look = offered[types[kind]] = look_of(kind)
        if kind == "human":  # an approval is a question and a condition, added together
            offered["approval"] = look._replace(label="Get approval", help="Ask a person, and go on only after a yes.")
    return offered


KINDS = _kinds()  # what can be added, by its `type`

# Each key's label and help, in the order of a form. `KIND.key` overrides `key`.
KEYS = {
    "tool": ("Tool", ""),
    "workflow": ("Workflow file", "Its path, from this file's folder."),
    "prompt": ("Prompt", "What the model is asked."),
    "human.prompt": ("Question", "What the person is asked."),
    "attach": ("Pictures and PDFs", "One on each line: a file's path, or {{ an input }} that is a file."),
    "history": ("Earlier turns", "In a chat, how many earlier messages and replies the model sees."),
    "to": ("Who is asked", "“user” for whoever is chatting or started the run, or else a name or a role."),
    "meanwhile": ("Tell the user meanwhile", "In a chat, the reply while somebody else decides."),
    "notify": ("Send it to", "The channels that get the question and its link, one on each line."),
    "human.timeout": ("Answer within", "Such as 30m or 2d."),
    "wait": ("How long", "Such as 10m or 2d, or {{ a time }}."),
    "prompt_file": ("Prompt file", "Its path, from this file's folder. Empty it to write the text here instead."),
    "params": ("Parameters", "One on each line, as name: value."),
    "value": ("Value", "Text, a number, or something worked out from other values."),
    "transform_expr": ("Formula", ""),
    "condition": ("Test", ""),
    "switch": ("Value to choose by", ""),
    "over": ("The list", ""),
    "while": ("Go on while", "Tested before each pass."),
    "until": ("Stop when", "Tested after each pass."),
    "item_var": ("Call each item", ""),
    "output_schema": ("Kind of answer", ""),
    "on_true": ("If yes", ""),
    "on_false": ("If no", ""),
    "cases": ("Add a value", ""),
    "default": ("For any other value", ""),
    "body": ("Steps to repeat", ""),
    "branches": ("Branches", ""),
    "store_to": ("Save the result as", "A name for later steps to use. Optional."),
    "then": ("Then go to", ""),
    "name": ("Title", "Shown in the diagram."),
    "description": ("Note", "For people who read this workflow."),
    "append_to": ("Add the result to the list", "A list that collects a result each time the step runs."),
    "system": ("Instructions", "How the model should behave, whatever it is asked."),
    "system_file": ("Instructions file", "Its path, from this file's folder. Empty it to write the text here instead."),
    "examples": ("Examples", 'What to answer to what, as [{"user": "Hello", "assistant": "Hi"}].'),
    "agent_id": ("Agent", "One of this workflow's agents."),
    "tools": ("Tools that the model may use", ""),
    "model": ("Model", "Leave it empty for the usual one."),
    "max_iterations": ("Most rounds of tool use", ""),
    "loop.max_iterations": ("Most passes", ""),
    "concurrency": ("Passes at once", ""),
    "index_var": ("Call the pass number", "It counts from 0."),
    "on_error": ("If it fails", ""),
    "retries": ("Extra tries", "How many times to try again after a failure."),
    "retry_delay": ("Wait between tries", "Such as 500ms, 2s or 1m."),
    "retry_backoff": ("Multiply each wait by", ""),
    "timeout": ("Time limit", "For each try, such as 30s or 2m."),
    "on_timeout": ("If time runs out", ""),
    "queue": ("Worker queue", "Only for projects that have workers."),
}
FIRST_RARE_KEY = "name"  # it and the keys after it are under "More options"

TARGETS = {
    "end": "End here",
    "break": "Leave the loop",
    "continue": "Start the next pass",
    "retry": "Try again, then stop the run",
    "ignore": "Carry on without a result",
}
DRIVERS = {"over": "For each item of a list", "while": "While a test holds", "until": "Until a test holds"}
