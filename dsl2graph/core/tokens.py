"""A model's text, piece by piece."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Token:
    """With `restart`, the text so far is void, as when a reply broke off and the model was asked again."""

    text: str
    step: str = ""  # empty for a part of a chat's reply that no model wrote
    key: str = ""  # that of the step's events, which tells apart the passes of a loop
    restart: bool = False


OnToken = Callable[[Token], None]


class TokenStream:
    """One text, of which there may be several tries. The tokens since the last restart add up to the final one."""

    def __init__(self, emit: OnToken, step: str = "", key: str = "") -> None:
        self._emit, self._step, self._key = emit, step, key
        self._sent: list[str] = []
        self._tries, self._sent_by = 0, 0

    def new_try(self) -> Callable[[str], None]:
        """What takes its pieces. An earlier try may still be running, and is no longer heard."""
        self._tries += 1
        number = self._tries

        def add(piece: str) -> None:
            if piece and number == self._tries:
                self._send(Token(piece, self._step, self._key, restart=bool(self._sent) and self._sent_by != number))
                self._sent_by = number

        return add

    def relay(self, token: Token) -> None:
        """For a chat's reply, which goes on from the tokens of whichever step wrote last."""
        is_another_step, self._key = bool(self._sent) and token.key != self._key, token.key
        self._send(Token(token.text, token.step, token.key, token.restart or is_another_step))

    def finish(self, whole: str) -> None:
        self._tries += 1
        sent = "".join(self._sent)
        if not whole.startswith(sent):
            self._send(Token(whole, self._step, self._key, restart=True))
        elif whole != sent:
            self._send(Token(whole[len(sent) :], self._step, self._key))

    def _send(self, token: Token) -> None:
        if token.restart:
            self._sent.clear()
        self._sent.append(token.text)
        self._emit(token)
