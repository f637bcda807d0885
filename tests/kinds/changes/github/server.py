"""A loopback server that answers as GitHub's REST API is documented to, for pull request acme/infra#7."""

import json
import re
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

TOKEN = "ghs_loopbackOnly0123456789"
REPO = "/repos/acme/infra"
PAGE = 2


def user(login):
    return login and {"login": login, "id": int.from_bytes(login.lower().encode()[:6])}


class GitHub(ThreadingHTTPServer):
    def __init__(self, repository=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.repository, self.url = repository, f"http://127.0.0.1:{self.server_port}"
        self.state, self.read_only, self.link_root = "open", False, self.url
        self.reviews, self.events, self.comments, self.requests = [], [], [], []
        self.statuses, self.truncated = [], False
        self.teams, self.readers, self.faults = {}, set(), {}
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def git(self, *arguments):
        return self.repository.git(*arguments).strip()

    def review(self, login, state="APPROVED", commit="topic"):
        entry = {"user": user(login), "state": state, "commit_id": self.git("rev-parse", commit)}
        self.reviews.append(entry | ({} if state == "PENDING" else {"submitted_at": "2026-03-02T10:00:00Z"}))

    def pull(self):
        # A pull request's own `base.sha` lags behind its branch.
        base = {"ref": "main", "sha": self.git("rev-list", "--max-parents=0", "main")}
        head = {"ref": "topic", "sha": self.git("rev-parse", "topic")}
        return {"number": 7, "state": self.state, "user": user("author"), "base": base, "head": head}

    def answer(self, method, path, query, body):
        """A status, a body and any headers."""
        local = path.removeprefix(REPO)
        lists = {"/pulls/7/reviews": self.reviews, "/issues/7/events": self.events}
        lists["/issues/7/comments"] = self.comments
        if local in self.faults:
            return self.faults[local]()
        if method != "GET":
            return self._write(method, local, body)
        if local in lists:
            page = int(query.get("page", 1))
            link = {"Link": f'<{self.link_root}{path}?page={page + 1}>; rel="next"'}
            return (
                200,
                lists[local][(page - 1) * PAGE : page * PAGE],
                link if len(lists[local]) > page * PAGE else {},
            )
        if local == "/pulls/7":
            return 200, self.pull() | {"title": "Tidy", "body": None}
        if match := re.fullmatch(r"/git/trees/(\w+)", local):
            rows = (line.split(None, 3) for line in self.git("ls-tree", "-rt", match[1]).splitlines())
            tree = [dict(zip(("mode", "type", "sha", "path"), row, strict=True)) for row in rows]
            return 200, {"tree": tree, "truncated": self.truncated}
        if match := re.fullmatch(r"/git/blobs/(\w+)", local):
            return 200, subprocess.check_output(
                ["git", "cat-file", "blob", match[1]], cwd=self.repository.path
            )
        if local == "/git/ref/heads/main":
            return 200, {"object": {"sha": self.git("rev-parse", "main")}}
        if match := re.fullmatch(r"/compare/(\w+)\.\.\.(\w+)", local):
            return 200, {"merge_base_commit": {"sha": self.git("merge-base", *match.groups())}}
        if (match := re.fullmatch(r"/contents/(.+)", local)) and self.git("ls-tree", query["ref"], match[1]):
            return 200, self.git("show", f"{query['ref']}:{match[1]}").encode()
        if match := re.fullmatch(r"/collaborators/(.+)/permission", local):
            return 200, {"permission": "read" if match[1] in self.readers else "write"}
        if (match := re.fullmatch(r"/orgs/acme/teams/([^/]+)(?:/memberships/(.+))?", path)) and match[
            1
        ] in self.teams:
            if not match[2]:
                return 200, {"slug": match[1]}
            if state := self.teams[match[1]].get(match[2]):
                return 200, {"state": state, "role": "member"}
        return 404, {"message": "Not Found"}

    def _write(self, method, local, body):
        if self.read_only:
            return 403, {"message": "Resource not accessible by integration"}
        if (method, local) == ("POST", "/issues/7/comments"):
            self.comments.append({"id": len(self.comments), "user": user("github-actions[bot]"), **body})
            return 201, self.comments[-1]
        if method == "POST" and (match := re.fullmatch(r"/statuses/(\w+)", local)):
            self.statuses.append((match[1], body["context"], body["state"]))
            return 201, body
        if method == "PATCH" and (match := re.fullmatch(r"/issues/comments/(\d+)", local)):
            self.comments[int(match[1])].update(body)
            return 200, self.comments[int(match[1])]
        return 404, {"message": "Not Found"}


class Handler(BaseHTTPRequestHandler):
    def respond(self):
        url = urlsplit(self.path)
        self.server.requests.append(url.path)
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        query = {name: values[0] for name, values in parse_qs(url.query).items()}
        answer = 401, {"message": "Bad credentials"}
        if self.headers["Authorization"] == f"Bearer {TOKEN}":
            answer = self.server.answer(self.command, url.path, query, body)
        if self.server.closing.is_set():
            return
        status, content, headers = (*answer, {})[:3]
        if not isinstance(content, bytes):
            content = json.dumps(content).encode()
        elif "raw" not in self.headers["Accept"] and re.search("/contents/|/blobs/", url.path):
            content = b'{"encoding": "base64"}'
        self.send_response(status)
        for name, value in {"Content-Length": len(content), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PATCH = respond  # noqa: N815

    def log_message(self, *_):
        pass
