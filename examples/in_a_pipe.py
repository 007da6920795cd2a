"""A workflow in a LangChain pipe. Its inputs go in as a dict, and its outputs come out as one."""

from operator import itemgetter
from pathlib import Path

from langchain_core.runnables import RunnableLambda

import dsl2graph

graph = dsl2graph.compile(Path(__file__).parent.parent / "workflows" / "customer_service.yaml")
chain = RunnableLambda(lambda text: {"message": text}) | graph | itemgetter("topic")

messages = ["Where is my order?", "I have a complaint about the lamp.", "A question: how long is the warranty?"]
for message, topic in zip(messages, chain.batch(messages), strict=True):
    print(f"{topic}: {message}")
