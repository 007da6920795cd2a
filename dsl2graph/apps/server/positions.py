"""Where a client that keeps its own transcript is in a stored conversation, and which replies it has still to get."""

import secrets
import time
from dataclasses import dataclass
from functools import partial

from dsl2graph.apps.server import chat_apps
from dsl2graph.apps.server.matching import COMPARED, ClientRequest, Fit, Match, Search, digest
from dsl2graph.apps.server.transcripts import NewMessage
from dsl2graph.runs.chat.turn import LONGEST_NAME
from dsl2graph.runs.run import Exchange, Run
from dsl2graph.runs.store import Store, bookmarks, conversations, works
from dsl2graph.runs.store.bookmarks import Bookmark, Unread
from dsl2graph.runs.store.connections import Connection
from dsl2graph.runs.store.conversations import Key


@dataclass
class ClientPosition:
    """A request's place in a conversation."""

    store: Store
    request: ClientRequest
    key: Key
    previous: Bookmark
    bookmark: Bookmark  # of this request
    customer: str | None  # whose memories the turn has, among those who share the token
    said: str | None  # the entry by which its message is known if it comes again

    @classmethod
    async def take(
        cls, store: Store, request: ClientRequest, can_regenerate: bool, can_act: bool
    ) -> "ClientPosition | None":
        """Finds the request's conversation, or names a new one, and notes that a reply is due there.

        Unless the workflow `can_regenerate`, the last message, if it comes again, joins its turn. This gives None for
        one that may be an old message, where only its sender can say.
        """

        def take(connection: Connection) -> ClientPosition | None:
            key, match = _conversation_for(connection, request)
            app = chat_apps.known_as(connection, request.client)
            has_a_button = app or request.seems_from_an_app
            is_in_doubt = has_a_button and can_act and not (match or request.name or request.key)
            if is_in_doubt and chat_apps.must_confirm(connection, request):
                return None
            customer = _customer_of(request)
            if not customer and chat_apps.APP_FOR_MANY in app:  # it may be anybody's, so it gets nobody's memories
                customer = _stranger_in(key)
                conversations.give_to(connection, key, customer)
            previous = match.bookmark if match else bookmarks.of(connection, key.id)
            bookmark = _next_bookmark(request, previous, match, can_regenerate)
            said = bookmarks.note_said(connection, key.id, key.name, request.said) if can_act else None
            bookmarks.put(connection, key.id, key.name, bookmark)
            return cls(store, request, key, previous, bookmark, customer, said)

        async with store.session() as session:
            return await session.write(take)

    @property
    def message(self) -> NewMessage:
        return self.request.transcript.message(self.bookmark.taken, is_bare=self.bookmark.is_answer)

    def is_past(self, turn: Run) -> bool:
        """Whether the request's key has led to a turn that is not this conversation's latest."""
        was_said_before = all(each.time < self.bookmark.time for each in turn.exchanges if each.message is not None)
        is_older = self.previous.key != self.bookmark.key and was_said_before
        return turn.conversation != self.key.name or is_older

    async def late_replies(self, turn: Run) -> list[Exchange]:
        """The replies that the client has not had, from before this turn."""
        told = self.bookmark.unread.told
        read = partial(conversations.exchanges_between, key=self.key, after=told, before=turn.exchanges[-1].number)
        async with self.store.session() as session:
            since = await session.read(read)
        asking = [each.number for each in turn.exchanges[-2:-1]]  # a question that this turn answers, or puts again
        return [each for each in since if each.reply and self._is_late(each) and each.number not in asking]

    def is_unread(self, exchange: Exchange) -> bool:
        """Whether the client's user wrote this message without having seen that exchange's reply."""
        earlier = self.request.transcript.earlier
        is_in_transcript = bool(earlier and exchange.reply and earlier[-1].text.strip().endswith(exchange.reply))
        return bool(self.previous.marks) and self._is_late(exchange) and not is_in_transcript

    def _is_late(self, exchange: Exchange) -> bool:
        told, owed_since = self.bookmark.unread
        is_owed = owed_since is not None and exchange.time >= owed_since
        return exchange.number > told and (exchange.message is None or is_owed)

    async def advance(self, turn: Run, reply: str, is_owed: bool, has_asked: bool) -> None:
        """Notes that the client gets this reply. With `is_owed`, it only stands in for the turn's own."""
        exchange = turn.exchanges[-1]
        unread = Unread(exchange.number - 1, exchange.time) if is_owed else Unread(exchange.number)
        marks = self.request.marks(self.bookmark.taken, reply)
        await self._update(self.bookmark._replace(marks=marks, reply=reply, has_asked=has_asked, unread=unread))

    async def forget_if_harmless(self, turn: Run) -> None:
        """Lets its message come again unquestioned, if the turn did nothing. A pruned run cannot show that."""

        def forget(connection: Connection) -> None:
            if self.said and not works.has_acted(connection, turn):
                bookmarks.forget_entry(connection, self.request.said, self.said)

        if self.said and turn.status == "completed":
            async with self.store.session() as session:
                await session.write(forget, self.key.id, to_disk=False)

    async def fail(self, sent: str) -> None:
        """Notes that the client gets an error, after this much text."""
        await self._update(self.bookmark._replace(reply=sent, has_failed=True))

    async def give_back(self) -> None:
        """Notes that the request has taken no turn."""
        await self._update(self.previous)

    async def _update(self, bookmark: Bookmark) -> None:
        def update(connection: Connection) -> None:
            bookmarks.update(connection, self.key.id, self.key.name, bookmark, self.bookmark.key)
            if not bookmark.marks and not conversations.row_of(connection, self.key):  # so nobody could delete them
                bookmarks.forget_said(connection, self.key.id)

        async with self.store.session() as session:
            await session.write(update, self.key.id)


def _customer_of(request: ClientRequest) -> str | None:
    customer = request.transcript.owner.customer
    return None if customer in (None, "") else digest(customer)


def _stranger_in(key: Key) -> str:
    """A customer who has only this conversation."""
    return digest("conversation", key.name)


def _conversation_for(store: Connection, request: ClientRequest) -> tuple[Key, Match | None]:
    """The request's conversation, which may be new, and how the request follows its bookmark."""
    owner = request.transcript.owner
    customer = _customer_of(request)
    key = Key(owner.workflow, owner.signed_in, request.name or secrets.token_hex(6))
    match = Search(store, request, only=request.name).match()
    if match:
        key = key._replace(name=match.name)
        if customer and not match.bookmark.sent:  # format 2 did not say whose it is, but its transcript has shown that
            conversations.give_to(store, key, customer)
        return key, match
    if not request.name:
        return key, None

    row = conversations.row_of(store, key)
    if (row.summary.get("customer") if row else None) in (customer, customer or _stranger_in(key)):
        return key, None
    suffix = f"~{digest(customer, request.name)[:16]}"  # each customer has names of their own
    key = key._replace(name=request.name[: LONGEST_NAME - len(suffix)] + suffix)
    return key, Search(store, request, only=key.name).match()


def _next_bookmark(request: ClientRequest, previous: Bookmark, match: Match | None, can_regenerate: bool) -> Bookmark:
    """The bookmark of a request whose reply has not been delivered yet."""
    fit = match.fit if match else None
    taken = match.taken if match else len(request.transcript.new)
    is_answer = previous.has_asked
    key = request.mark if request.key else secrets.token_hex(16)
    unread = previous.unread
    has_same_opening = not previous.marks or previous.opening == request.opening
    if fit in (Fit.SAME_REQUEST, Fit.SAME_MESSAGE):
        unread = previous.unread_before
        is_answer = previous.is_answer
        if fit is Fit.SAME_REQUEST or not (previous.has_failed or can_regenerate):
            key = previous.key
    elif fit is Fit.NO_REPLY:
        told, owed_since = previous.unread_before
        unread = Unread(told, previous.time if owed_since is None else owed_since)
    return Bookmark(
        marks=request.marks(taken),
        sent=request.sent[-COMPARED - taken :],
        follows=previous.follows if fit is Fit.SAME_REQUEST else match is not None,
        opening=request.opening if has_same_opening else "",
        time=previous.time if key == previous.key else time.time(),
        key=key,
        contents=request.contents(taken, is_answer),
        taken=taken,
        is_answer=is_answer,
        unread_before=unread,
        unread=unread,
    )
