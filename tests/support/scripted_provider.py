"""An OpenID provider that can be told to misbehave. It signs anyone in at once, as its `claims` say."""

import json
import secrets
import ssl
import threading
import time
from base64 import urlsafe_b64encode
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

from joserfc import jwt
from joserfc.jwk import ECKey


def new_key():
    return ECKey.generate_key("P-256", auto_kid=True)


def encoded(content):
    return urlsafe_b64encode(content).decode().rstrip("=")


class ScriptedProvider(ThreadingHTTPServer):
    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(tls.certificate, tls.key)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        self.issuer = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.awake = threading.Event()
        self.awake.set()
        self.key, self.flows, self.issued = new_key(), {}, []
        self.claims = {"sub": "1", "email": "analyst@example.com", "email_verified": True, "groups": ["soc"]}
        """Those of the ID token. One that is None is left out."""
        self.userinfo, self.metadata = {}, {}

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,)).start()
        return self

    def __exit__(self, *_):
        self.awake.set()
        self.shutdown()
        self.server_close()

    def sign(self, claims):
        return jwt.encode({"alg": "ES256", "kid": self.key.kid}, claims, self.key)

    def answer(self, path, sent):
        """A document, or an address to send the browser to."""
        self.awake.wait()
        if path == "/authorize":
            self.flows[code := secrets.token_hex()] = sent
            self.issued.append(code)
            return f"{sent['redirect_uri']}?{urlencode({'code': code, 'state': sent['state']})}"
        if path == "/token":
            return self._redeem(sent)
        if path == "/keys":
            return {"keys": [self.key.as_dict(private=False)]}
        if path == "/userinfo":
            return {"sub": self.claims["sub"]} | self.userinfo
        return {
            "issuer": self.issuer,
            "authorization_endpoint": f"{self.issuer}/authorize",
            "token_endpoint": f"{self.issuer}/token",
            "jwks_uri": f"{self.issuer}/keys",
            "userinfo_endpoint": f"{self.issuer}/userinfo",
            "id_token_signing_alg_values_supported": ["ES256", "HS256", "none"],
        } | self.metadata

    def _redeem(self, sent):
        flow, now = self.flows.pop(sent["code"], None), int(time.time())
        if not flow or flow["code_challenge"] != encoded(sha256(sent["code_verifier"].encode()).digest()):
            return {"error": "invalid_grant", "error_description": f"no such code: {sent['code']}"}
        usual = {
            "iss": self.issuer,
            "aud": flow["client_id"],
            "nonce": flow["nonce"],
            "iat": now,
            "exp": now + 60,
        }
        claims = {name: value for name, value in (usual | self.claims).items() if value is not None}
        tokens = {"access_token": secrets.token_hex(), "id_token": self.sign(claims)}
        self.issued += tokens.values()
        return tokens | {"token_type": "Bearer"}


class _Handler(BaseHTTPRequestHandler):
    def respond(self):
        address, body = urlsplit(self.path), self.rfile.read(int(self.headers.get("content-length", 0)))
        answer = self.server.answer(address.path, dict(parse_qsl(body.decode() or address.query)))
        if isinstance(answer, str):
            self.send_response(303)
            self.send_header("Location", answer)
        else:
            self.send_response(400 if "error" in answer else 200)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    do_GET = do_POST = respond  # noqa: N815

    def log_message(self, *_):
        pass
