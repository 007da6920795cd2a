"""Messages with pictures and PDFs: as they are kept, and as they are sent."""

from base64 import b64encode
from collections.abc import Iterator, Mapping, Sequence
from pathlib import PureWindowsPath
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage, ToolMessage

from dsl2graph.core.attachments import ATTACHMENT, PDF, Attachment, changed, inline_content
from dsl2graph.core.copies import name_in
from dsl2graph.core.values import to_text

Block = dict[str, Any]
Content = str | list[str | Block]

RELAYED = "The tools' results came with these:"


def content_of(text: str, blocks: Sequence[Block]) -> Content:
    """Plain text stays plain, which every server takes."""
    return [*([{"type": "text", "text": text}] if text else []), *blocks] if blocks else text


def attached_to(message: BaseMessage) -> list[Block]:
    """What a person or a tool sent besides text."""
    if isinstance(message.content, str) or not isinstance(message, HumanMessage | ToolMessage):
        return []
    return [block for block in message.content if isinstance(block, dict) and block["type"] != "text"]


def tool_content(output: Any) -> Content:
    """A tool's output for a model. Each picture in it becomes a block, and leaves a note where it stood."""
    blocks: list[Block] = []

    def noted(part: Any) -> Any:
        if not (content := inline_content(part)):
            if isinstance(part, dict):
                return {key: noted(each) for key, each in part.items()}
            return list(map(noted, part)) if isinstance(part, list) else part
        mime_type = part.get("mime_type") or part["resource"]["mime_type"]
        blocks.append(_standard_block(mime_type, content, "result.pdf"))
        return f"[{mime_type}, attached below]"

    text = to_text(output)
    if '"mime_type"' in text:  # or else there is nothing to look for
        text = to_text(noted(output))
    return content_of(text or "(no output)", blocks)


def as_sent(messages: Sequence[BaseMessage], attachments: Mapping[str, Attachment]) -> Iterator[BaseMessage]:
    """With LangChain's standard blocks. Most servers take a picture only from the user, so one sends a tool's."""
    from_tools: list[Block] = []
    for message, following in zip(messages, [*messages[1:], None], strict=True):
        if not (blocks := [_loaded(block, attachments) for block in attached_to(message)]):
            yield message
        elif isinstance(message, ToolMessage):
            from_tools += blocks
            yield message.model_copy(update={"content": str(message.text)})
        else:
            yield message.model_copy(update={"content": content_of(str(message.text), blocks)})
        if from_tools and not isinstance(following, ToolMessage):
            yield HumanMessage(content_of(RELAYED, from_tools))
            from_tools = []


def named(messages: Sequence[BaseMessage]) -> str:
    """The attachments, for an error. Empty if there are none."""
    blocks = [block for message in messages for block in attached_to(message)]
    names = [f"`{name_in(block['file'])}`" if block["type"] == ATTACHMENT else "a tool's picture" for block in blocks]
    return ", ".join(list(dict.fromkeys(names))[:5])


def _loaded(block: Block, attachments: Mapping[str, Attachment]) -> Block:
    if block["type"] != ATTACHMENT:
        return block
    if (reference := block["file"]) not in attachments:  # an agent goes on after a pause, with the message that it had
        raise changed(reference)
    name = PureWindowsPath(name_in(reference)).name
    return _standard_block(block["mime_type"], attachments[reference].content(), name)


def _standard_block(mime_type: str, content: bytes, name: str) -> Block:
    block = {"mime_type": mime_type, "base64": b64encode(content).decode()}
    return {"type": "file", **block, "extras": {"filename": name}} if mime_type == PDF else {"type": "image", **block}
