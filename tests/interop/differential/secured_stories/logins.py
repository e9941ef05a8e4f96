"""SASL: both handshakes, what is refused, and what comes out of turn."""

from collections.abc import Iterator
from contextlib import contextmanager

from differential.codec import Fields
from differential.connection import CLOSED, Connection, Request, request
from differential.scram import CLIENT_NONCE, Login, account
from differential.secured import PASSWORD, login_port, plain
from differential.story import story
from differential.talk import Talk, succeeds

_ORDINARY = request("Metadata", topics=[])
_NONCES = {
    "the nonce that was given": "{given}",
    "the client's nonce before it": "{own}{given}",
    "the client's nonce alone": "{own}",
}


def _handshake(mechanism: str, version: int = 1) -> Request:
    return request("SaslHandshake", mechanism=mechanism).at(version)


def _token(token: bytes) -> Request:
    return request("SaslAuthenticate", auth_bytes=token)


@contextmanager
def _attempt(talk: Talk, case: str) -> Iterator[Connection]:
    """On a connection of its own. Whether that then serves requests is compared too."""
    with talk.on_new_connection(login_port(talk.broker)) as connection:
        yield connection
        talk.ask(f"after {case}", _ORDINARY)


def _scram_user(talk: Talk) -> str:
    name = talk.name("sam")
    assert succeeds(talk.prepare(request("AlterUserScramCredentials", upsertions=[account(name)])))
    talk.catch_up()
    return name


@story("SaslAuthenticate")
def plain_logins(talk: Talk) -> None:
    begin, good = _handshake("PLAIN"), plain("nobody")
    for case, steps in {
        "the right password": [begin, good],
        "a wrong password": [begin, plain("nobody", "wrong")],
        "no password": [begin, plain("nobody", "")],
        "an unknown user": [begin, plain("stranger")],
        "acting as oneself": [begin, _token(f"nobody\0nobody\0{PASSWORD}".encode())],
        "acting as another": [begin, _token(f"node\0nobody\0{PASSWORD}".encode())],
        "a malformed token": [begin, _token(b"nobody")],
        "an empty token": [begin, _token(b"")],
        "an unknown mechanism": [_handshake("OTHER")],
        "an unknown mechanism, the old way": [_handshake("OTHER", 0)],
        "a mechanism in small letters": [_handshake("plain")],
        "a mechanism that is not enabled": [_handshake("SCRAM-SHA-512")],
        "no login": [],
        "a token with no handshake": [good],
        "a handshake alone": [begin],
        "two handshakes": [begin, begin],
        "versions after the handshake": [begin, request("ApiVersions").at(0)],
        "a token after the login": [begin, good, good],
        "a second login": [begin, good, begin, good],
        "a second login as another": [begin, good, begin, plain("node")],
    }.items():
        with _attempt(talk, case):
            for number, step in enumerate(steps):
                if talk.ask(f"{case}, step {number}", step) is CLOSED:
                    break


@story()
def a_version_from_the_future_before_a_login(talk: Talk) -> None:
    software = {"client_software_name": "a", "client_software_version": "1"}
    with _attempt(talk, "the login") as connection:
        # A header with no client id and no tags, of ApiVersions v99 and the number 0.
        connection.send_frame(bytes.fromhex("0012 0063 00000000 ffff 00"))
        talk.keep("too new", request("ApiVersions").at(0), connection.receive("ApiVersions", 0))
        talk.ask("a known one", request("ApiVersions", **software).at(3))
        talk.ask("the handshake", _handshake("PLAIN"))
        talk.ask("the token", plain("nobody"))


def _shape(challenge: bytes) -> bytes:
    """Without the part of the nonce that the broker made up."""
    nonce, _, rest = challenge.partition(b",")
    return nonce[: len(f"r={CLIENT_NONCE}")] + rest


@story("SaslAuthenticate")
def scram_logins(talk: Talk) -> None:
    def log_in(case: str, login: Login, nonce: str = "{given}") -> None:
        with _attempt(talk, case):
            talk.ask(case, _handshake("SCRAM-SHA-256"))
            first = talk.prepare(_token(login.first()))
            shown: Fields = first | {"auth_bytes": _shape(first["auth_bytes"])}
            talk.keep(f"{case}, first", _token(b""), shown)
            token, proof = login.final(first["auth_bytes"], nonce)
            final = talk.prepare(_token(token))
            shown = final | {"auth_bytes": final["auth_bytes"] == proof}
            talk.keep(f"{case}, final", _token(b""), shown)

    name = _scram_user(talk)
    for case, nonce in _NONCES.items():
        log_in(case, Login(name), nonce)
    log_in("a wrong password", Login(name, "wrong"))
    with _attempt(talk, "a malformed message"):
        talk.prepare(_handshake("SCRAM-SHA-256"))
        talk.ask("a malformed message", _token(b"n,,"))


@story()
def logins_by_bare_frames(talk: Talk) -> None:
    def exchange(connection: Connection, token: bytes) -> bytes | None:
        connection.send_frame(token)
        return connection.receive_frame()

    name = _scram_user(talk)
    for case, password in {"the right password": "password", "a wrong one": "wrong"}.items():
        with _attempt(talk, f"SCRAM with {case}") as connection:
            login, begin = Login(name, password), _handshake("SCRAM-SHA-256", 0)
            talk.ask(case, begin)
            challenge = exchange(connection, login.first())
            assert challenge is not None
            token, proof = login.final(challenge)
            final = exchange(connection, token)
            frames = {"first": _shape(challenge), "final": final and final == proof}
            talk.keep(f"SCRAM with {case}", begin, frames)
    for case, password in {"the right password": PASSWORD, "a wrong one": "wrong"}.items():
        with _attempt(talk, f"PLAIN with {case}") as connection:
            talk.ask(case, begin := _handshake("PLAIN", 0))
            final = exchange(connection, plain("nobody", password).fields["auth_bytes"])
            talk.keep(f"PLAIN with {case}", begin, {"final": final})
