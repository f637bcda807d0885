"""What the loopback SIEMs share: the HTTP server, its faults, and what a test may do to one."""

import json
import threading
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

SECRET = "s3cr3t-Zm9yLXRlc3Rz"
COOKIE = "c00kie-c2Vzc2lvbg"


@dataclass
class Down:
    """Answers with this status, and does nothing."""

    status: int = 503


@dataclass
class Throttled:
    retry_after: object = 1


@dataclass
class Slow:
    """Does it, and spreads the reply over this many seconds."""

    seconds: float


class Cut:
    """Does it, and sends half of the reply."""


class Partial:
    """Says in the product's own way that the answer is incomplete. A write is not done."""


class Dropped:
    """Does it, and drops the connection without a reply."""


@dataclass
class Request:
    method: str
    target: str
    headers: object
    body: bytes
    writes: bool = False

    @cached_property
    def path(self):
        return urlsplit(self.target).path

    @cached_property
    def steps(self):
        return [unquote(each) for each in self.path.split("/")[1:]]

    @cached_property
    def query(self):
        return dict(parse_qsl(urlsplit(self.target).query))

    @cached_property
    def json(self):
        return json.loads(self.body)

    @cached_property
    def form(self):
        return dict(parse_qsl(self.body.decode()))


@dataclass
class Event:
    """What `add` was given."""

    id: str
    time: datetime
    rule: str
    host: str
    text: str
    severity: str
    user: str | None
    address: str | None
    arrived: datetime


def iso(time=None):
    time = (time or datetime.now(UTC)).astimezone(UTC)
    return time.isoformat(timespec="milliseconds").replace("+00:00", "Z")


class Siem:
    """Serves within a `with` block. A product supplies `answer` and the methods that start with `on_`."""

    product = credential = ""
    prefix = ""
    closes = True
    """False if the product has no status, verdict or comment. Analysts' actions then do nothing."""
    knows_arrival = True
    """False if it lists by the alert's own time, so that only an overlap finds a late one."""
    grows = True
    """False if the real product never changes an alert: `grow` then shows to `read`, but lists nothing anew."""

    def __init__(self, tls=None):
        self.records = {}
        self.closed = set()
        self.closures = Counter()
        self.requests = 0
        self.fault = lambda request: None
        self.watch = lambda request, status, reply: None
        """Sees each exchange that the product itself answered."""
        self.rewrite = lambda content: content
        self.environment = {}
        self.lock = threading.RLock()
        self.errors = []
        self._comments = defaultdict(list)
        self._tls = tls
        self._ending = threading.Event()

    def __enter__(self):
        self._http = _Server(("127.0.0.1", 0), _Handler)
        self._http.siem = self
        if self._tls:
            self._http.socket = self._tls.wrap_socket(self._http.socket, server_side=True)
        self.origin = f"{'https' if self._tls else 'http'}://127.0.0.1:{self._http.server_port}"
        self.settings = {
            "siem": f"{self.product}:{self.origin}{self.prefix}",
            "siem_credential": self.credential,
        }
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._ending.set()
        self._http.shutdown()
        self._http.server_close()
        if self.errors:
            raise self.errors[0]

    def add(self, id, *, time, rule, host, text, severity="low", user=None, address=None, arrived=None):
        """`arrived` is when the SIEM raised it, by default `time`. For Wazuh 4, `rule` must be digits."""
        event = Event(id, time, str(rule), host, text, severity, user, address, arrived or time)
        with self.lock:
            self.records[id] = self.on_add(event)

    def judge(self, id, verdict):
        """An analyst closes it as "benign" or "malicious", or with None for no verdict."""
        with self.lock:
            if self.closes:
                self.on_judge(id, verdict)
                self.closed.add(id)

    def take(self, id):
        with self.lock:
            if self.closes:
                self.on_take(id)
                self.closed.discard(id)

    def reopen(self, id):
        with self.lock:
            if self.closes:
                self.on_reopen(id)
                self.closed.discard(id)

    def grow(self, id, text):
        with self.lock:
            self.on_grow(id, text)

    def delete(self, id):
        with self.lock:
            del self.records[id]
            self.closed.discard(id)

    def comments(self, id):
        """Those made through the API, as they were sent."""
        with self.lock:
            return list(self._comments[id])

    def key(self, id):
        """The connector's id for it."""
        return id

    def moved(self, id, closed):
        """The API set its status."""
        if closed and id not in self.closed:
            self.closures[id] += 1
        (self.closed.add if closed else self.closed.discard)(id)

    def commented(self, id, text):
        self._comments[id].append(text)

    def partial(self, request):
        """None if the product has no way to say so. Half a reply is then sent."""


class _Server(ThreadingHTTPServer):
    block_on_close = False

    def handle_error(self, request, client_address):
        """Clients hang up, and are killed."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def serve(self):
        siem, length = self.server.siem, int(self.headers.get("Content-Length", 0))
        request = Request(self.command, self.path, self.headers, self.rfile.read(length))
        if len(request.body) < length:
            return
        try:
            request.writes = siem.writes(request)
            siem.requests += 1
            fault = siem.fault(request)
            fault = fault() if isinstance(fault, type) else fault
            with siem.lock:
                fault, status, reply = self._outcome(siem, request, fault)
                content = siem.rewrite(json.dumps(reply).encode())
        except Exception as error:
            siem.errors.append(error)
            fault, status, content = None, 500, b"{}"
        self._send(siem, fault, status, content)

    do_GET = do_POST = do_PUT = do_PATCH = serve  # noqa: N815

    def _outcome(self, siem, request, fault):
        if isinstance(fault, Down | Throttled):
            # Real errors quote the request too, so none may be passed on.
            echo = f"{request.headers.get('Authorization')} {request.body.decode()}"
            return fault, getattr(fault, "status", 429), {"message": echo}
        if isinstance(fault, Partial):
            outcome = siem.partial(request)
            return (None, *outcome) if outcome else (Cut(), 200, {"value": []})
        status, reply = siem.answer(request)
        siem.watch(request, status, reply)
        return fault, status, reply

    def _send(self, siem, fault, status, content):
        headers = {
            "Content-Type": "application/json",
            "Content-Length": len(content),
            "Set-Cookie": f"sid={COOKIE}",
        }
        if isinstance(fault, Throttled):
            headers["Retry-After"] = fault.retry_after
        if self.close_connection:
            headers["Connection"] = "close"
        if 300 <= status < 400:
            headers["Location"] = f"{siem.origin}/elsewhere"
        lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        reply = f"HTTP/1.1 {status} -\r\n{lines}\r\n".encode() + content
        self.close_connection |= isinstance(fault, Cut | Dropped)
        with suppress(OSError):
            if isinstance(fault, Slow):
                step = len(reply) // 50 + 1
                for start in range(0, len(reply), step):
                    siem._ending.wait(fault.seconds / 50)
                    self.wfile.write(reply[start : start + step])
            elif isinstance(fault, Cut):
                self.wfile.write(reply[: -len(content) // 2])
            elif not isinstance(fault, Dropped):
                self.wfile.write(reply)
