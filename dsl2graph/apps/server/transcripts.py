"""An OpenAI client sends its earlier messages again each time. This reads them."""

from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, NamedTuple, Self

from dsl2graph.apps.server.chores import DoneChore, Line, done_chore, own_words
from dsl2graph.apps.web.http import Problem
from dsl2graph.core.chat import History
from dsl2graph.core.dialogue import Said, as_history

IGNORED_ROLES = "system", "developer", "tool", "function"
MOST_BROUGHT = 1000  # turns of an unknown transcript; no step reads more


class TranscriptOwner(NamedTuple):
    """Whose transcript it is. The same words from anybody else are another conversation."""

    workflow: str
    signed_in: str | None
    customer: Any  # the request's `user`


class NewMessage(NamedTuple):
    """One of the user's messages since the last reply."""

    text: str
    attachments: list[dict[str, Any]]


@dataclass(frozen=True)
class ClientTranscript:
    """The messages of one request: those up to the last reply, and the user's since then."""

    owner: TranscriptOwner
    earlier: list[Line] = field(default_factory=list)  # the user's and the assistant's, and no two replies in a row
    new: list[NewMessage] = field(default_factory=list)
    chore: DoneChore | None = None  # if the request is the app's own, and so has no messages

    @classmethod
    def read(cls, messages: Any, owner: TranscriptOwner) -> Self:
        """Reads a request's `messages`."""
        if not isinstance(messages, list):
            raise Problem(400, "`messages` must be a list", "messages")
        lines = [_line(message, f"messages[{index}]") for index, message in enumerate(messages)]
        chore = done_chore(lines)
        if chore:
            return cls(owner, chore=chore)

        spoken = [index for index, line in enumerate(lines) if line.role not in IGNORED_ROLES]
        if not spoken or lines[spoken[-1]].role != "user":
            raise Problem(400, "the last message must be the user's", "messages")
        last_reply = max((index for index in spoken if lines[index].role == "assistant"), default=-1)
        earlier = [lines[index] for index in spoken if index <= last_reply]
        new = [NewMessage(lines[index].text, _uploads(messages, index)) for index in spoken if index > last_reply]
        return cls(owner, _tidied(earlier), new)

    @property
    def turns(self) -> History:
        """The earlier messages with their replies. Messages that follow each other count as one."""
        by_role = groupby(self.earlier, key=lambda line: line.role)
        texts = ["\n\n".join(line.text for line in lines) for _, lines in by_role]
        return [[message, reply] for message, reply in zip(texts[::2], texts[1::2], strict=True)]

    @property
    def history(self) -> History:
        """The earlier turns, as a new conversation starts with them."""
        brought = self.turns[-MOST_BROUGHT:]
        return as_history(Said(message or "[attached a file]", reply) for message, reply in brought)

    def message(self, count: int, is_bare: bool) -> NewMessage:
        """The last `count` new messages as one. If it `is_bare`, it lacks what the app has put before them."""
        taken = self.new[-count:]
        texts = [own_words(each.text) if is_bare else each.text for each in taken]
        return NewMessage("\n\n".join(texts), [file for each in taken for file in each.attachments])


def _line(message: Any, where: str) -> Line:
    role = message.get("role") if isinstance(message, dict) else None
    if role not in ("user", "assistant", *IGNORED_ROLES):
        raise Problem(400, "a message must have a `role`, such as `user` or `assistant`", f"{where}.role")
    try:
        parts = _parts(message.get("content"), f"{where}.content")
    except Problem:
        if role not in IGNORED_ROLES:
            raise
        parts = []
    return Line(role, "\n".join(part["text"] for part in parts if part["type"] == "text"))


def _tidied(lines: list[Line]) -> list[Line]:
    """The lines with replies in a row joined. A greeting before the first message is the client's own, and goes."""
    tidy: list[Line] = []
    for role, in_a_row in groupby(lines, key=lambda line: line.role):
        if role == "user":
            tidy.extend(in_a_row)
        elif tidy:
            tidy.append(Line(role, "\n\n".join(line.text for line in in_a_row)))
    return tidy


def _uploads(messages: list[Any], index: int) -> list[dict[str, Any]]:
    where = f"messages[{index}].content"
    return [_upload(part, where) for part in _parts(messages[index].get("content"), where) if part["type"] != "text"]


def _parts(content: Any, where: str) -> list[dict[str, Any]]:
    """A message's content as a list of parts, however it was sent."""
    if content is None or isinstance(content, str):
        return [{"type": "text", "text": content or ""}]
    if not isinstance(content, list) or not all(map(_is_part, content)):
        raise Problem(400, '`content` must be text, or a list of parts such as {"type": "text", "text": ...}', where)
    return content


def _is_part(part: Any) -> bool:
    if not isinstance(part, dict) or "type" not in part:
        return False
    return part["type"] != "text" or isinstance(part.get("text"), str)


def _upload(part: dict[str, Any], where: str) -> dict[str, Any]:
    """A part that holds a file, as an upload. The server fetches no address that a caller gives it."""
    match part:
        case {"type": "image_url", "image_url": {"url": str(data)} | str(data)} if data.startswith("data:"):
            name = None
        case {"type": "file", "file": {"file_data": str(data)}}:
            name = part["file"].get("filename")
        case _:
            raise Problem(400, "send a picture as an `image_url` with a `data:` URL, and a file as `file_data`", where)
    return {"name": name, "base64": data.rpartition(",")[2]}
