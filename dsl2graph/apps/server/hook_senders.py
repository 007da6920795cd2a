"""How each kind of sender proves itself, wraps its event, and names a delivery that it may send again."""

import base64
import hmac
import json
import re
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from hashlib import sha256
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.padding import PKCS7
from standardwebhooks.webhooks import EmptyWebhookSecretError, Webhook, WebhookVerificationError

from dsl2graph.apps.web.http import Problem, json_in
from dsl2graph.apps.web.users import SHORTEST_TOKEN

FORM = "application/x-www-form-urlencoded"
MOST_FIELDS = 1000  # of a form
FEISHU_BYTES = 1_000_000  # of a body that has to be read before its sender is known
FEISHU_SECONDS = 24 * 3600  # its last try comes about seven hours after the first

_EVENT_ID = re.compile(r"((event|delivery|notify|notification)_?)?id|timestamp", re.IGNORECASE)  # as a field's name


class Posted(NamedTuple):
    """A request to a hook, as it came."""

    headers: Mapping[str, str]
    body: bytes
    token: str  # from the query


@dataclass(frozen=True)
class Event:
    """What a sender has to tell."""

    id: str  # the same each time that it is sent
    body: Any
    may_recur: bool = False  # that id is only its body's digest, and an equal body may be another event

    def has_own_id(self, key: Any) -> bool:
        """Whether its body has a field that tells one event from the next. Their `key` is the same for them all."""
        fields = self.body if isinstance(self.body, dict) else {}
        return any(value and str(value) != str(key) and _EVENT_ID.fullmatch(name) for name, value in fields.items())


@dataclass(frozen=True)
class Greeting:
    """A sender's test of the address, which only wants this answer."""

    answer: dict[str, Any]


def secret_problem(signature: str, secret: str) -> str | None:
    """What a secret must be for this kind of sender, if it is not."""
    if signature == "token" and len(secret) < SHORTEST_TOKEN:
        return f"must have at least {SHORTEST_TOKEN} characters"
    if signature == "standard":
        try:
            Webhook(secret)
        except (ValueError, EmptyWebhookSecretError):
            return "must be as the sender gives it: `whsec_` and then base64"
    return None


def _standard(posted: Posted, secret: str) -> Event:
    try:
        Webhook(secret).verify(posted.body, dict(posted.headers), json_parse=False)
    except WebhookVerificationError:
        raise _refused("`webhook-signature` must fit, and `webhook-timestamp` be within five minutes") from None
    return Event(posted.headers["webhook-id"], _content(posted))


def _github(posted: Posted, secret: str) -> Event | Greeting:
    """GitHub signs none of its headers, so only the body says what a delivery is."""
    signature = hmac.new(secret.encode(), posted.body, sha256).hexdigest()
    if not _same(posted.headers.get("x-hub-signature-256"), f"sha256={signature}"):
        raise _refused("`X-Hub-Signature-256` must fit")
    body = _content(posted)
    if _is_form(posted):
        body = json_in(body.get("payload", "").encode())
    if isinstance(body, dict) and {"zen", "hook_id"} <= body.keys():
        return Greeting({"status": "pong"})
    return Event(_digest(posted) + posted.headers.get("x-github-delivery", ""), body)


def _token(posted: Posted, secret: str) -> Event:
    if not _same(posted.token.replace(" ", "+"), secret.replace(" ", "+")):  # a query reads a bare `+` as a space
        raise _refused("the address must end in `?token=` and the hook's secret")
    body = _content(posted)
    key = posted.headers.get("idempotency-key")
    return Event(key or sha256(json.dumps(body, sort_keys=True).encode()).hexdigest(), body, may_recur=not key)


def _feishu(posted: Posted, secret: str) -> Event | Greeting:
    """The secret is the app's Encrypt Key or, if it has none, its Verification Token."""
    is_signed = _has_feishu_signature(posted, secret)
    try:
        body = _feishu_body(posted, secret, is_signed)
    except (ValueError, TypeError, Problem):  # all in the same words, which tell nothing of what was decrypted
        raise _refused("the secret must be the app's Encrypt Key or, if it has none, its Verification Token") from None
    if body.get("type") == "url_verification":
        return Greeting({"challenge": body.get("challenge")})
    header = _feishu_header(body)
    header.pop("token", None)  # a secret, which must not become a run's input
    return Event(str(header.get("event_id") or header.get("uuid") or _digest(posted)), body)


def _has_feishu_signature(posted: Posted, secret: str) -> bool:
    stamp = posted.headers.get("x-lark-request-timestamp", "")
    nonce = posted.headers.get("x-lark-request-nonce", "")
    signature = sha256(f"{stamp}{nonce}{secret}".encode() + posted.body).hexdigest()
    if not _same(posted.headers.get("x-lark-signature"), signature):
        return False
    # Nothing signs where the stamp ends and the nonce begins, and Feishu's own library takes a stamp in any form.
    seconds = f"{stamp}{nonce}"[:10]
    if seconds.isdecimal() and abs(time.time() - int(seconds)) > FEISHU_SECONDS:
        raise _refused("`X-Lark-Request-Timestamp` must be within a day")
    return True


def _feishu_body(posted: Posted, secret: str, is_signed: bool) -> dict[str, Any]:
    """The body in the clear. Raises ValueError unless whoever made it has the secret."""
    if not is_signed and len(posted.body) > FEISHU_BYTES:
        raise ValueError
    body = json_in(posted.body)
    is_encrypted = isinstance(body, dict) and "encrypt" in body
    if is_encrypted:
        body = json_in(decrypted(body["encrypt"], secret))
    if not isinstance(body, dict):
        raise ValueError
    is_challenge = is_encrypted and body.get("type") == "url_verification"  # which Feishu does not sign
    if not (is_signed or is_challenge or _same(_feishu_header(body).get("token"), secret)):
        raise ValueError
    return body


def _feishu_header(body: dict[str, Any]) -> dict[str, Any]:
    """The part with the token and the id. Events of version 1.0 have those at the top."""
    header = body.get("header")
    return header if isinstance(header, dict) else body


def decrypted(text: str, key: str) -> bytes:
    """Undoes Feishu's encryption: AES-256-CBC under the key's digest, with the IV first. Raises ValueError."""
    data = base64.b64decode(text)
    decryptor = Cipher(algorithms.AES(sha256(key.encode()).digest()), modes.CBC(data[:16])).decryptor()
    unpadder = PKCS7(128).unpadder()
    return unpadder.update(decryptor.update(data[16:]) + decryptor.finalize()) + unpadder.finalize()


def _content(posted: Posted) -> Any:
    if not _is_form(posted):
        return json_in(posted.body)
    try:
        fields = parse_qsl(posted.body.decode(), keep_blank_values=True, errors="strict", max_num_fields=MOST_FIELDS)
    except ValueError:
        raise Problem(400, f"a form must be in UTF-8, with at most {MOST_FIELDS} fields") from None
    form = dict(fields)
    if len(form) < len(fields):
        raise Problem(400, "a form must have each field only once; send a list as JSON")
    return form


def _is_form(posted: Posted) -> bool:
    """Whether the body is a form. Unless it is told otherwise, curl says that of JSON too."""
    is_called_one = posted.headers.get("content-type", "").lower().startswith(FORM)
    return is_called_one and not posted.body.lstrip().startswith((b"{", b"["))


def _same(given: Any, wanted: str) -> bool:
    return isinstance(given, str) and hmac.compare_digest(given.encode(errors="replace"), wanted.encode())


def _digest(posted: Posted) -> str:
    return sha256(posted.body).hexdigest()


def _refused(rule: str) -> Problem:
    return Problem(401, f"the sender is not proven: {rule}")


# By a hook's `signature`. Each takes a request and the secret, and raises Problem.
SENDERS: dict[str, Callable[[Posted, str], Event | Greeting]] = {
    "standard": _standard,
    "github": _github,
    "feishu": _feishu,
    "token": _token,
}
