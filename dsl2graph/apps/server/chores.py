"""Knows the requests that chat apps make for themselves, such as for a title, and answers them with no workflow.

An app sends these to the chat's model, and only their wording tells them from a person's message. So each is known by
how the app's default prompt starts and, where a person might start so too, by the frame around the chat that it quotes.
"""

import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

LONGEST_TITLE = 40
LONGEST_QUERY = 400
WORDS = "<words>"  # in a reply, stands for the start of the first message that the request quotes
QUERIES = "<queries>"  # and this for a list with the last such message
NO_SUMMARY = "The server keeps this conversation's history."


class Line(NamedTuple):
    """One of a request's messages, as text."""

    role: str
    text: str


class Chore(NamedTuple):
    """One kind of request."""

    role: str  # of the message with the prompt: `user` for the last message, `system` for the first or the last
    starts: str
    holds: str
    reply: str | dict[str, Any]  # text, or else data to send as JSON


TASK = "### Task:\n"
HISTORY = "\n</chat_history>"
CHERRY_SEARCH = "You are an AI question rephraser."
NO_SEARCH = "<websearch><question>not_needed</question></websearch>"
LOBE_TITLE = "You are a professional conversation summarizer. Generate a concise title"
LOBE_SUMMARY = "You're an assistant who's good at extracting key takeaways from conversations"
OPEN_WEBUI_CHORES = (
    Chore("user", f"{TASK}Generate a concise title", HISTORY, {"title": WORDS}),
    Chore("user", f"{TASK}Generate a concise, 3-5 word title", HISTORY, {"title": WORDS}),
    Chore("user", f"{TASK}Generate 1-3 broad tags", HISTORY, {"tags": []}),
    Chore("user", f"{TASK}Predict 3-5 useful messages", HISTORY, {"follow_ups": []}),
    Chore("user", f"{TASK}Suggest 3-5 relevant follow-up", HISTORY, {"follow_ups": []}),
    Chore("user", f"{TASK}Analyze the chat history to determine the necessity", HISTORY, {"queries": QUERIES}),
    Chore("user", f"{TASK}Generate a detailed prompt for", HISTORY, {"prompt": WORDS}),
    Chore("user", f"{TASK}You are an autocompletion system", "</text>", {"text": ""}),
    Chore("user", f"{TASK}Summarize the conversation history", "### Messages Being Compacted:", NO_SUMMARY),
    Chore("user", "Your task is to reflect the speaker's likely facial expression", "Message: ```", "🙂"),
    Chore("user", "You have been provided with a set of responses", "Responses from models:", "(Not merged.)"),
    Chore("user", "Review the completed conversation turn", "\nExisting memories:\n", {"operations": []}),
    Chore("system", "Available Tools:", '"tool_calls": []', {"tool_calls": []}),
)
CHORES = (
    *OPEN_WEBUI_CHORES,
    # Cherry Studio
    Chore("system", "总结给出的会话，将其总结为语言为", "标题", WORDS),
    Chore("system", "Summarize the conversation into a title in", "", WORDS),
    Chore("system", CHERRY_SEARCH, "not_needed", NO_SEARCH),
    Chore("user", CHERRY_SEARCH, "not_needed", NO_SEARCH),
    # LobeChat
    Chore("system", LOBE_TITLE, "title and description", {"title": WORDS, "description": WORDS}),
    Chore("system", LOBE_TITLE, "JSON object", {"title": WORDS}),
    Chore("system", LOBE_TITLE, "", WORDS),
    Chore("system", "你是一名擅长会话的助理，你需要将用户的会话总结为", "标题", WORDS),
    Chore("system", LOBE_SUMMARY, "JSON object", {"summary": NO_SUMMARY}),
    Chore("system", LOBE_SUMMARY, "", NO_SUMMARY),
    # LibreChat
    Chore("user", "Provide a concise, 5-word-or-less title for the conversation", "\nConversation:\n", WORDS),
    Chore("system", "Please generate a concise, 5-word-or-less title for the conversation", "", WORDS),
    # NextChat
    Chore("user", "Please generate a four to five word title summarizing our conversation", "any lead-in", WORDS),
    Chore("user", "使用四到五个字直接返回这句话的简要主题", "不要语气词", WORDS),
    Chore("system", "Summarize the discussion briefly in 200 words or less", "future context", NO_SUMMARY),
    Chore("system", "简要总结一下对话内容，用作后续的上下文提示", "", NO_SUMMARY),
)
QUOTED_MESSAGE = re.compile(r'^(?:user: |<user>\n)(.+)|"user", ?"mainText": ?"([^"\\]+)', re.IGNORECASE | re.MULTILINE)

# How Open WebUI starts, and ends, what it puts before a person's message: passages from files, and their names.
WRAPPERS = (
    (f"{TASK}Respond to the user query using the provided context", "\n</context>\n"),
    ("<attached_files>\n", "\n</attached_files>\n"),
)


class DoneChore(NamedTuple):
    reply: str
    is_for_many: bool  # its app serves many people, and need not say who is who


def done_chore(lines: Sequence[Line]) -> DoneChore | None:
    """Answers a request that is a chore. Gives None if it is a person's message."""
    if not lines:
        return None
    prompts = [lines[-1], lines[0]] if lines[0].role == "system" else [lines[-1]]
    for chore in CHORES:
        if any(_asks_for(chore, prompt) for prompt in prompts):
            return DoneChore(_filled(chore.reply, _messages_in(lines)), chore in OPEN_WEBUI_CHORES)
    return None


def own_words(text: str) -> str:
    """A person's message without what their app has put before it."""
    for start, end in WRAPPERS:
        if text.startswith(start) and end in text:
            text = text.rpartition(end)[2].lstrip()
    return text


def _asks_for(chore: Chore, prompt: Line) -> bool:
    return prompt.role == chore.role and prompt.text.lstrip().startswith(chore.starts) and chore.holds in prompt.text


def _messages_in(lines: Sequence[Line]) -> list[str]:
    """How each of the person's messages starts. A request either quotes them, or has them as messages."""
    texts = [line.text for line in lines if line.role == "user"]
    quoted = [in_text or in_json for text in texts for in_text, in_json in QUOTED_MESSAGE.findall(text)]
    return [" ".join(text[:LONGEST_QUERY].split()) for text in quoted or texts] or [""]


def _filled(reply: str | dict[str, Any], messages: list[str]) -> str:
    words = messages[0][:LONGEST_TITLE] or "Chat"
    if isinstance(reply, str):
        return reply.replace(WORDS, words)
    filling = {WORDS: words, QUERIES: messages[-1:]}
    filled = {key: filling.get(value, value) if isinstance(value, str) else value for key, value in reply.items()}
    return json.dumps(filled, ensure_ascii=False)
