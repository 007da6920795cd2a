"""What coordinators and workers share in Redis: Celery's queues, and a record of each call.

Celery's own redelivery cannot tell a slow call from a dead worker. So a worker holds a lease on each call that it
runs, and drops a message for a call that is leased, answered or withdrawn. Sending a call again is then harmless.
"""

import re
import ssl
from urllib.parse import parse_qs, urlsplit

from dsl2graph.errors import SetupError

try:
    from celery import Celery
    from kombu.exceptions import OperationalError
    from redis import Redis, RedisError
    from redis.retry import Retry
except ImportError as error:
    raise SetupError('workers need the extra `celery`: pip install "dsl2graph[celery]"') from error

FAULTS = RedisError, OperationalError
PREFIX = "dsl2graph:"  # of every key in Redis
TASK = "dsl2graph.call"
LEASE_SECONDS = 10
SOCKET_SECONDS = 5
KEPT_SECONDS = 7 * 24 * 3600  # for a coordinator that is gone, and may be resumed

_TLS_OPTIONS = {"ssl_ca_certs", "ssl_certfile", "ssl_keyfile", "ssl_cert_reqs", "ssl_check_hostname"}


def record_key(call: str) -> str:
    """A hash of `starts`, the last `worker` to start, what has been `spent` so far and, in the end, `reply`.

    A call is not wanted if it has no record, or is `withdrawn`.
    """
    return f"{PREFIX}call:{call}"


def results_key(call: str) -> str:
    """A list of what an agent's calls have given so far, so that an agent which is redone repeats none of them."""
    return f"{PREFIX}results:{call}"


def cancelled_key(run: str) -> str:
    """A mark that a run is cancelled, for when its coordinator is gone, and so cannot withdraw its calls."""
    return f"{PREFIX}cancelled:{run}"


def lease_key(call: str) -> str:
    """A mark that lasts while a live worker runs the call."""
    return f"{PREFIX}lease:{call}"


def served_key(queue: str) -> str:
    """A mark that lasts while a live worker serves the queue."""
    return f"{PREFIX}served:{queue}"


def inbox_key(coordinator: str) -> str:
    """A list of the calls that have just been answered."""
    return f"{PREFIX}inbox:{coordinator}"


class Broker:
    """A Redis server's two clients: Celery for the queues, and Redis for the records. Making one connects to nothing.

    Its text is its address alone, since the URL may hold a password.
    """

    def __init__(self, url: str, retry: Retry | None = None) -> None:
        url = url.replace(";", "%3B")  # to Celery, `;` starts another URL
        self._address = _address(url)
        patience = {"socket_timeout": SOCKET_SECONDS, "socket_connect_timeout": SOCKET_SECONDS}
        self.redis = Redis.from_url(url, decode_responses=True, retry=retry, **patience)
        self.celery = Celery("dsl2graph", set_as_current=False, fixups=[])
        self.celery.backend_cls = "disabled"  # as with the two URLs, another application's variables must not count
        self.celery.conf.update(
            broker_read_url=url,
            broker_write_url=url,
            broker_use_ssl={"ssl_cert_reqs": ssl.CERT_REQUIRED} if url.startswith("rediss") else False,
            broker_transport_options=patience
            | {"global_keyprefix": PREFIX, "visibility_timeout": 60, "max_retries": 0}
            | {name: f"unacked:{name}" for name in ("unacked_key", "unacked_index_key", "unacked_mutex_key")},
            broker_connection_max_retries=None,
            accept_content=["json"],
            task_acks_late=True,  # with no prefetch, a worker takes only what it can start
            worker_prefetch_multiplier=1,
            worker_enable_prefetch_count_reduction=False,
            worker_enable_remote_control=False,  # it can make a worker import modules
        )

    def __str__(self) -> str:
        return self._address

    def cancel(self, run: str) -> None:
        """Has workers start no more of a run's calls. Raises SetupError."""
        try:
            self.redis.set(cancelled_key(run), "", ex=KEPT_SECONDS)
        except FAULTS as fault:
            raise SetupError(self.unreachable(fault)) from None

    def unreachable(self, fault: BaseException) -> str:
        """The message for a fault in using the broker."""
        return f"cannot use the broker at {self}: {fault}"


def _address(url: str) -> str:
    """A broker's host and port. Raises SetupError for a URL in which a part of the password could pass for those."""
    try:
        parts = urlsplit(url)
        is_plain = re.fullmatch(r"/?\d*", parts.path) and not parts.fragment and "@" not in parts.query
        known_options = _TLS_OPTIONS if parts.scheme == "rediss" else set()
        has_known_options = parse_qs(parts.query).keys() <= known_options
        if url.startswith(("redis://", "rediss://")) and parts.hostname and is_plain and has_known_options:
            return f"{parts.hostname}:{parts.port or 6379}"
    except ValueError:  # its message may quote a part of the password
        pass
    raise SetupError(
        "the broker must be a URL such as redis://:PASSWORD@HOST:6379/0 or rediss://..., "
        "with any `/`, `?`, `#` or `[` in the password percent-encoded"
    )
