"""Tokens and callbacks, labelled with the id of their step, from inside a loop and its branches too."""

from collections import Counter, defaultdict
from pathlib import Path

from langchain_core.callbacks import BaseCallbackHandler

import dsl2graph


class CallCounter(BaseCallbackHandler):
    def __init__(self):
        self.steps = []

    def on_chat_model_start(self, serialized, messages, *, metadata, **_):
        self.steps.append(metadata["step"])


graph = dsl2graph.compile(Path(__file__).with_name("announce.yaml"))
counter, answers = CallCounter(), defaultdict(str)

for token, metadata in graph.stream({"product": "a folding kettle"}, {"callbacks": [counter]}, stream_mode="messages"):
    # Calls that run at once send their tokens mixed. Those of one call share an id.
    answers[metadata["step"], token.id] += token.text

for (step, _), answer in answers.items():
    print(f"{step}: {answer}")
print("calls:", dict(sorted(Counter(counter.steps).items())))
