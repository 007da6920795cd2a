"""What a chat says by itself, and the words by which its user backs out. Each is in English and in Chinese."""

import re
from typing import NamedTuple

_CHINESE = re.compile("[\u4e00-\u9fff]")


class ChatWords(NamedTuple):
    cancel: str  # what the user says to back out of a question
    how_to_back_out: str
    backed_out: str
    cancelled: str
    expired: str
    failed: str
    may_be_repeat: str


ENGLISH = ChatWords(
    cancel="cancel",
    how_to_back_out='To skip this question and stop here, say "{word}".',
    backed_out="All right, I have dropped that question.",
    cancelled="Your earlier request was closed before it was finished. Please write again if you still need help.",
    expired="Sorry, your earlier request got no answer in time. Please write again if you still need help.",
    failed="Sorry, something went wrong, and your earlier request was not finished. Please write again.",
    may_be_repeat="This could repeat an earlier request, so I have done nothing yet. To go ahead, send it once more.",
)
CHINESE = ChatWords(
    cancel="取消",
    how_to_back_out="如果不想回答，请回复“{word}”。",
    backed_out="好的，这个问题不用回答了。",
    cancelled="您之前的请求在办完前已被关闭。如仍需帮助，请再留言。",
    expired="抱歉，您之前的请求未能及时得到答复。如仍需帮助，请再留言。",
    failed="抱歉，处理时出了问题，您之前的请求未能办完。如需帮助，请再留言。",
    may_be_repeat="这可能与之前的请求重复，所以暂未办理。如果确实要办理，请再发一遍。",
)
CANCEL_WORDS = ENGLISH.cancel, CHINESE.cancel


def is_a_cancel(message: str) -> bool:
    """Whether a message backs out of any question, even one that its writer has not seen."""
    return message.strip().casefold() in [f"/{word}" for word in CANCEL_WORDS]


def words_for(*texts: str | None) -> ChatWords:
    """The words for a user who has written or read these texts."""
    return CHINESE if any(_CHINESE.search(text or "") for text in texts) else ENGLISH
