"""SCRAM users and quotas, and what a broker with no authorizer and no logins says of those."""

from differential.codec import Fields
from differential.connection import Request, request
from differential.scram import SHA_256, SHA_512, account
from differential.secured import ANY, acl, plain
from differential.story import story
from differential.talk import Talk

_EXACT, _DEFAULT, _ANY_NAME = 0, 1, 2
_RATE = "producer_byte_rate"


@story("AlterUserScramCredentials", "DescribeUserScramCredentials")
def scram_users(talk: Talk) -> None:
    def describe(*names: str) -> Request:
        return request("DescribeUserScramCredentials", users=[{"name": name} for name in names])

    def put(*accounts: Fields) -> Request:
        return request("AlterUserScramCredentials", upsertions=list(accounts))

    def delete(name: str, mechanism: int = SHA_256) -> Request:
        return put().but(deletions=[{"name": name, "mechanism": mechanism}])

    ann, bob = talk.name("ann"), talk.name("bob")
    for case, change in {
        "a first user": put(account(ann)),
        "another mechanism": put(account(ann, mechanism=SHA_512)),
        "the most iterations": put(account(ann, iterations=16384)),
        "too many iterations": put(account(ann, iterations=16385)),
        "too few iterations": put(account(ann, iterations=4095)),
        "an unknown mechanism": put(account(ann, mechanism=3)),
        "no name": put(account("")),
        "no salted password": put(account(bob, salted_password=b"")),
        "both mechanisms at once": put(account(bob), account(bob, mechanism=SHA_512)),
        "a good and a bad user": put(account(bob), account(ann, iterations=1)),
        "setting and deleting": delete(bob).but(upsertions=[account(bob)]),
        "deleting": delete(ann),
        "deleting what is gone": delete(ann),
        "deleting an unknown mechanism": delete(ann, 0),
        "deleting the last": delete(ann, SHA_512),
        "nothing": put(),
    }.items():
        talk.ask(case, change)
        talk.catch_up()
        talk.ask(f"after {case}", describe(ann, bob))
    talk.ask("a user named twice", describe(bob, bob))
    talk.ask_for_list("an empty list", describe(), "results", "user")
    talk.ask_for_list("a null list", describe().but(users=None), "results", "user")


def _entry(*parts: tuple[str, str | None], **values: float | None) -> Fields:
    """A value of `None` is removed."""
    entity = [{"entity_type": kind, "entity_name": name} for kind, name in parts]
    ops = [{"key": k, "value": v or 0.0, "remove": v is None} for k, v in values.items()]
    return {"entity": entity, "ops": ops}


def _alter(*entries: Fields) -> Request:
    return request("AlterClientQuotas", entries=list(entries))


def _describe(*parts: tuple[str, int, str | None], strict: bool = False) -> Request:
    components = [{"entity_type": kind, "match_type": how, "match": n} for kind, how, n in parts]
    return request("DescribeClientQuotas", components=components, strict=strict)


@story("AlterClientQuotas", "DescribeClientQuotas")
def client_quotas(talk: Talk) -> None:
    # None of these is an entity that the stories themselves count under.
    ann, app, address = ("user", talk.name("ann")), ("client-id", "app"), ("ip", "192.0.2.1")
    for case, change in {
        "a user": _alter(_entry(ann, producer_byte_rate=1e6, consumer_byte_rate=2e6)),
        "a client": _alter(_entry(app, consumer_byte_rate=3e6)),
        "a user's client": _alter(_entry(app, ann, producer_byte_rate=4e6)),
        "a user's default client": _alter(_entry(ann, ("client-id", None), producer_byte_rate=5)),
        "the default user's client": _alter(_entry(("user", None), app, producer_byte_rate=6)),
        "an address": _alter(_entry(address, connection_creation_rate=7)),
        "other rates": _alter(_entry(ann, request_percentage=0.5, controller_mutation_rate=1.5)),
        "a dry run": _alter(_entry(ann, producer_byte_rate=8)).but(validate_only=True),
        "removing": _alter(_entry(ann, request_percentage=None, consumer_byte_rate=None)),
        "removing what is gone": _alter(_entry(ann, request_percentage=None)),
        "no change": _alter(_entry(ann)),
        "a fraction": _alter(_entry(ann, producer_byte_rate=1.5)),
        "zero": _alter(_entry(ann, producer_byte_rate=0)),
        "a negative rate": _alter(_entry(ann, producer_byte_rate=-1)),
        "an enormous rate": _alter(_entry(ann, producer_byte_rate=1e30)),
        "an unknown key": _alter(_entry(ann, other=1)),
        "a user's key for an address": _alter(_entry(address, producer_byte_rate=1)),
        "an address's key for a user": _alter(_entry(ann, connection_creation_rate=1)),
        "an address with a user": _alter(_entry(address, ann, connection_creation_rate=1)),
        "an unknown type": _alter(_entry(("other", "a"), producer_byte_rate=1)),
        "no entity": _alter(_entry(producer_byte_rate=1)),
        "an empty name": _alter(_entry(("user", ""), producer_byte_rate=1)),
        "a key repeated": _alter(_entry(ann) | {"ops": [{"key": _RATE, "value": 9.0}] * 2}),
        "a good and a bad entity": _alter(_entry(ann, other=1), _entry(app, producer_byte_rate=9)),
        "nothing": _alter(),
    }.items():
        talk.ask(case, change)
        talk.catch_up()
        talk.ask(f"after {case}", _describe())

    anns, any_client = ("user", _EXACT, ann[1]), ("client-id", _ANY_NAME, None)
    filters: dict[str, list[tuple[str, int, str | None]]] = {
        "everything": [],
        "a user": [anns],
        "the default user": [("user", _DEFAULT, None)],
        "any user": [("user", _ANY_NAME, None)],
        "a user's clients": [anns, any_client],
        "any address": [("ip", _ANY_NAME, None)],
        "an unknown user": [("user", _EXACT, "other")],
        "a type repeated": [anns, anns],
        "an unknown type": [("other", _ANY_NAME, None)],
        "an empty type": [("", _ANY_NAME, None)],
        "an address with a user": [("ip", _ANY_NAME, None), anns],
        "an exact match of no name": [("user", _EXACT, None)],
        "a default with a name": [("user", _DEFAULT, "a")],
        "an unknown match": [("user", 3, None)],
    }
    for case, parts in filters.items():
        talk.ask(case, _describe(*parts))
        talk.ask(f"strictly {case}", _describe(*parts, strict=True))

    for entry in talk.prepare(_describe())["entries"]:
        removals = [{"key": value["key"], "remove": True} for value in entry["values"]]
        talk.prepare(_alter({"entity": entry["entity"], "ops": removals}))
    talk.catch_up()
    talk.ask("all are removed", _describe())


@story("CreateAcls", "DescribeAcls", "DeleteAcls")
def acls_with_no_authorizer(talk: Talk) -> None:
    names = "resource_type_filter", "pattern_type_filter", "operation", "permission_type"
    every = dict.fromkeys(names, ANY)
    talk.ask("creating", request("CreateAcls", creations=[acl("Topic-Read", "ann")]))
    talk.ask("describing", request("DescribeAcls", **every))
    talk.ask("deleting", request("DeleteAcls", filters=[every]))


def _log_in(talk: Talk) -> None:
    talk.ask("a handshake", request("SaslHandshake", mechanism="PLAIN"))
    talk.ask("a token", plain("ann"))
    talk.ask("afterwards", request("DescribeQuorum"))


@story("SaslHandshake", "SaslAuthenticate")
def logins_on_a_plain_broker(talk: Talk) -> None:
    _log_in(talk)


@story("SaslHandshake", "SaslAuthenticate", listener="controller")
def logins_on_a_plain_controller(talk: Talk) -> None:
    _log_in(talk)
