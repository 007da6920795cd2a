"""What the server allows for once a client has shown, by a chore, that it is a chat app with people at it.

Such an app has a button that sends an old message again, which looks just like a new chat. And Open WebUI serves many
people through one token, by default without saying who is who.
"""

import re
import time

from dsl2graph.apps.server.chores import own_words
from dsl2graph.apps.server.matching import CROWD, RIVAL_SECONDS, ClientRequest, digest
from dsl2graph.core.chat import USER
from dsl2graph.runs.store import bookmarks, conversations, records, works
from dsl2graph.runs.store.connections import Connection
from dsl2graph.runs.store.conversations import ALL, Key

# The kinds of a client's parts.
CLIENT = "client"
TO_CONFIRM = "to confirm"

APP = "app"
APP_FOR_MANY = "app for many"


def client_id(signed_in: str | None, user_agent: str) -> str:
    """Tells an app from a program that has the same token, and not from its own next version."""
    return f"{CLIENT} {digest(signed_in, re.sub(r'[0-9.]', '', user_agent))}"


def note_app(store: Connection, client: str, is_for_many: bool) -> None:
    records.change_parts(store, {(client, CLIENT, APP_FOR_MANY if is_for_many else APP): b""})


def known_as(store: Connection, client: str) -> set[str]:
    """Which kinds of app the client has shown itself to be."""
    return set(records.parts_of(store, client, [CLIENT])[CLIENT])


def must_confirm(store: Connection, request: ClientRequest) -> bool:
    """Whether a request that fits no conversation may repeat a side effect. Sending its message again confirms it."""
    message = digest(request.transcript.owner, request.sent[-1])
    asked = records.parts_of(store, request.client, [TO_CONFIRM])[TO_CONFIRM]
    lapsed = [name for name, since in asked.items() if float(bytes(since)) < time.time() - RIVAL_SECONDS]
    changes: records.Changes = {(request.client, TO_CONFIRM, name): None for name in [*lapsed, message]}
    is_confirmed = message in asked and message not in lapsed
    must_ask = not is_confirmed and _may_repeat_a_deed(store, request)
    if must_ask:
        changes[request.client, TO_CONFIRM, message] = str(time.time()).encode()
    records.change_parts(store, changes)
    return must_ask


def _may_repeat_a_deed(store: Connection, request: ClientRequest) -> bool:
    """Whether its message has been said before in the same place, with some effect."""
    transcript = request.transcript
    text = transcript.message(len(transcript.new), is_bare=True).text
    for name in bookmarks.with_mark(store, request.said, CROWD):
        key = Key(transcript.owner.workflow, transcript.owner.signed_in, name)
        exchanges = conversations.exchanges_between(store, key, 0, ALL)
        for broken_off in records.runs_in(store, key.id, ["failed", "cancelled"]):
            exchanges += broken_off.exchanges
        if any(own_words(each.message or "") == text and _has_consequences(store, each.run) for each in exchanges):
            return True
    return False


def _has_consequences(store: Connection, run_id: str) -> bool:
    """Whether a turn may have made a side effect, or may yet make one without its user."""
    if not run_id:  # it came with a transcript
        return False
    if not records.exists(store, run_id):  # it has been pruned
        return True
    run = records.run_named(store, run_id)
    waits_for_user = any(question.to == USER for question in run.questions)
    if run.status in ("running", "waiting") and not waits_for_user:
        return True
    return works.has_acted(store, run)
