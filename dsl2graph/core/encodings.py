"""Bytes that are text both in UTF-8 and in an older encoding.

That is common for UTF-8: `café` is also `caf茅` in GBK. It is rare the other way, but a few words can do it:
`郑伟` in GBK is also a Hebrew accent and a Greek letter in UTF-8. So UTF-8 is believed where it reads as writing, and
is otherwise in doubt.
"""

import re

_ACCENTED = r"[\u00c0-\u024f\u0300-\u030c]"
_NO_STRAY = r"(?![\u0250-\u07ff])"  # a letter or mark of another alphabet
_WRITING = re.compile(
    "|".join(
        [
            r"[\u0800-\uffff\U0001f000-\U0002ffff]",  # Chinese, curly quotes, emoji: three bytes or more, seldom chance
            rf"[A-Za-z]{{2}}{_ACCENTED}{_NO_STRAY}|{_ACCENTED}[A-Za-z]{{2}}|[A-Za-z]{_ACCENTED}+[A-Za-z]",  # café
            r"[£¥§±©] ?\d|\d ?[°µ×½¼¾£]|m[²³]|[A-Za-z]®|\xa0",  # £5
            r"[\u0386-\u03ce]{4}|[\u0400-\u045f]{4}|[\u05d0-\u05ea]{4}|[\u0621-\u064a]{4}",  # a word in one alphabet
        ]
    )
)
_NOT_ASCII = re.compile(r"[^\0-\x7f]+")


class FallbackEncoding(str):
    """The name of an encoding that is not given for one file, but for whichever files are not UTF-8."""


def is_in_doubt(as_utf8: str, as_other: str) -> bool:
    """Whether the other reading of some bytes may be the one that was meant."""
    if as_utf8 == as_other or _WRITING.search(as_utf8):
        return False
    return "".join(_NOT_ASCII.findall(as_other)).isalpha()  # and not such as `Î±`, for `α`


def sample(text: str) -> str:
    """The first few characters that are not ASCII."""
    found = _NOT_ASCII.search(text)
    return found[0][:8] if found else ""
