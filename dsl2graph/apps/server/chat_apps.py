"""What the server allows for once a client has shown, as by a chore, that it is a chat app with people at it.

Such an app has a button that sends an old message again, which looks just like a new chat. And Open WebUI serves many
people through one token, by default without saying who is who.
"""

import re
import time
from collections.abc import Iterator
from dataclasses import replace

from dsl2graph.apps.server.matching import CROWD, RIVAL_SECONDS, ClientRequest, digest
from dsl2graph.core.chat import USER
from dsl2graph.runs.store import bookmarks, conversations, records, works
from dsl2graph.runs.store.connections import Connection
from dsl2graph.runs.store.conversations import ALL, Key

CLIENT = "client"  # the kind of a client's parts
APP = "app"
APP_FOR_MANY = "app for many"
MOST_UNANSWERED = 5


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
    mark = digest("to confirm", request.client, request.sent[-1])
    if bookmarks.take_said(store, mark) > time.time() - RIVAL_SECONDS:
        return False
    for each in _requests_within(request):
        key = _where_it_acted(store, each)
        if key:
            bookmarks.note_said(store, key.id, key.name, mark)  # so that it goes when that conversation does
            return True
    return False


def _requests_within(request: ClientRequest) -> Iterator[ClientRequest]:
    """The request, and those that brought its last messages with no reply. Its turn would take them all again."""
    transcript = request.transcript
    for count in range(len(transcript.new), 0, -1)[:MOST_UNANSWERED]:
        yield replace(request, transcript=replace(transcript, new=transcript.new[:count]))


def _where_it_acted(store: Connection, request: ClientRequest) -> Key | None:
    """A conversation in which its message has been said before in the same place, with some effect."""
    transcript = request.transcript
    text = transcript.message(1, is_bare=True).text
    for name in bookmarks.with_mark(store, request.said, CROWD):
        key = Key(transcript.owner.workflow, transcript.owner.signed_in, name)
        exchanges = conversations.exchanges_between(store, key, 0, ALL)
        for broken_off in records.runs_in(store, key.id, ["failed", "cancelled"]):
            exchanges += broken_off.exchanges
        alike = [each for each in exchanges if each.message is not None and each.message.endswith(text)]
        if any(_has_consequences(store, each.run) for each in alike):
            return key
    return None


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
