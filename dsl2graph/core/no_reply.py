"""Tells a request that may have been worked on, though no reply came, from one that was refused or never arrived."""

from dsl2graph.core.concurrency import TimedOut
from dsl2graph.errors import CallError

# By name, because each provider has its own classes and HTTP library.
BROKEN_CONNECTION = {"TransportError", "APIConnectionError", "ModelConnectionError", "IncompleteStreamError"}
BROKEN_CONNECTION |= {"ClientConnectionError", "ClientPayloadError"}  # of aiohttp, which Gemini's client prefers
TIMED_OUT = {"TimeoutException", "APITimeoutError", "ModelTimeoutError", "StreamChunkTimeoutError"}
_DROPPED = {"ConnectionResetError", "ConnectionAbortedError"}  # Python's own, which a user's client may let through
_NEVER_CONNECTED = {"ConnectError", "ConnectTimeout", "PoolTimeout", "ConnectionRefusedError"}
_NEVER_CONNECTED |= {"ClientConnectorError", "ConnectionTimeoutError"}  # of aiohttp
_GATEWAY_TIMEOUTS = (504, 524)


def has_timed_out(error: BaseException) -> bool:
    """Whether a call was given up, by its step's timeout or by its tool's own."""
    return isinstance(error, TimedOut) or (isinstance(error, CallError) and error.outcome == "timed out")


def got_no_reply(error: BaseException) -> bool:
    """Whether a model's client raised this after its request had gone, with no word from the model's server."""
    if isinstance(error, TimedOut | TimeoutError) or not isinstance(error, Exception):
        return True
    if getattr(error, "status_code", None) in _GATEWAY_TIMEOUTS:
        return True
    kinds: set[str] = set()
    cause: BaseException | None = error
    while cause:
        kinds |= {kind.__name__ for kind in type(cause).__mro__}
        cause = cause.__cause__
    return bool(kinds & (BROKEN_CONNECTION | TIMED_OUT | _DROPPED)) and not kinds & _NEVER_CONNECTED
