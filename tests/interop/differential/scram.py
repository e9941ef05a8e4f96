"""A SCRAM-SHA-256 client (RFC 5802), and the requests that keep its accounts."""

import hashlib
import hmac
from base64 import b64decode, b64encode
from dataclasses import dataclass

from differential.codec import Fields

SHA_256, SHA_512 = 1, 2
CLIENT_NONCE = "the-clients-nonce"

_SALT, _ITERATIONS = b"a grain of salt", 4096


def account(user: str, password: str = "password", **fields: object) -> Fields:
    """An upsertion."""
    salted = hashlib.pbkdf2_hmac("sha256", password.encode(), _SALT, _ITERATIONS)
    usual = {"mechanism": SHA_256, "iterations": _ITERATIONS, "salt": _SALT}
    return {"name": user, "salted_password": salted} | usual | fields


@dataclass(frozen=True)
class Login:
    user: str
    password: str = "password"

    def first(self) -> bytes:
        return f"n,,{self._bare_first()}".encode()

    def final(self, challenge: bytes, nonce: str = "{given}") -> tuple[bytes, bytes]:
        """With the answer by which a server proves itself. `nonce` is a template."""
        told = dict(part.split("=", 1) for part in challenge.decode().split(","))
        salt, iterations = b64decode(told["s"]), int(told["i"])
        salted = hashlib.pbkdf2_hmac("sha256", self.password.encode(), salt, iterations)
        unproven = f"c=biws,r={nonce.format(given=told['r'], own=CLIENT_NONCE)}"
        signed = f"{self._bare_first()},{challenge.decode()},{unproven}".encode()
        key = hmac.digest(salted, b"Client Key", "sha256")
        signature = hmac.digest(hashlib.sha256(key).digest(), signed, "sha256")
        proof = b64encode(bytes(a ^ b for a, b in zip(key, signature, strict=True)))
        servers = hmac.digest(hmac.digest(salted, b"Server Key", "sha256"), signed, "sha256")
        return f"{unproven},p=".encode() + proof, b"v=" + b64encode(servers)

    def _bare_first(self) -> str:
        return f"n={self.user},r={CLIENT_NONCE}"
