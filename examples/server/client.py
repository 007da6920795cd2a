"""Run the served workflow, and answer its question. Give the server's URL if it is not the default."""

import sys

from langgraph_sdk import get_sync_client

client = get_sync_client(url=sys.argv[1] if sys.argv[1:] else "http://127.0.0.1:2024")
thread = client.threads.create()["thread_id"]

paused = client.runs.wait(thread, "announce", input={"product": "a folding kettle"})
[question] = paused["__interrupt__"]
print("asked:", question["value"]["prompt"])

outputs = client.runs.wait(thread, "announce", command={"resume": {question["id"]: True}})
print("approved:", outputs["approved"], "in", len(outputs["translations"]), "languages")
