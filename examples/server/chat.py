"""Ask the served chat for a refund, and approve it as staff. Give the server's URL if it is not the default."""

import sys

from langgraph_sdk import get_sync_client

client = get_sync_client(url=sys.argv[1] if sys.argv[1:] else "http://127.0.0.1:2024")
thread = client.threads.create()["thread_id"]

for message in ["I want a refund.", "10042"]:
    state = client.runs.wait(thread, "support", input={"messages": [{"role": "user", "content": message}]})
    print(f"customer: {message}\nshop: {state['reply']}")

[question] = state["__interrupt__"]
print("staff are asked:", question["value"]["prompt"])
print("shop:", client.runs.wait(thread, "support", command={"resume": True})["reply"])
