"""An identity provider: it signs JSON web tokens, and serves its public key on loopback."""

import json
import time
from base64 import urlsafe_b64encode
from contextlib import AbstractContextManager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

from harness.certificates import openssl

AUDIENCE = "brokers"
ISSUER = "interop"

_KEY_ID = "first"


def _encode(data: bytes) -> str:
    return urlsafe_b64encode(data).decode().rstrip("=")


class Signer:
    """All use the same key id, so that only the signature tells a foreign token."""

    def __init__(self, key: Path) -> None:
        self._key = key
        openssl("genrsa", "-out", key, "2048")

    def key_set(self) -> str:
        modulus = openssl("rsa", "-in", self._key, "-noout", "-modulus").decode().split("=")[1]
        numbers = {"n": _encode(bytes.fromhex(modulus)), "e": "AQAB"}
        return json.dumps({"keys": [{"kty": "RSA", "use": "sig", "kid": _KEY_ID, **numbers}]})

    def token(self, subject: str, expires_in_s: int = 7200) -> str:
        expiry = int(time.time()) + expires_in_s
        header = {"alg": "RS256", "typ": "JWT", "kid": _KEY_ID}
        times = {"iat": expiry - 7200, "exp": expiry}
        claims = {"sub": subject, "iss": ISSUER, "aud": AUDIENCE, **times}
        signed = ".".join(_encode(json.dumps(part).encode()) for part in (header, claims))
        signature = openssl("dgst", "-sha256", "-sign", self._key, stdin=signed.encode())
        return f"{signed}.{_encode(signature)}"


class KeyServer(AbstractContextManager["KeyServer"]):
    def __init__(self, directory: Path, signer: Signer) -> None:
        directory.mkdir()
        (directory / "keys.json").write_text(signer.key_set())
        handler = partial(SimpleHTTPRequestHandler, directory=directory)
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/keys.json"
        Thread(target=self._server.serve_forever, daemon=True).start()

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()
