"""Creating, finding and deleting ACLs."""

from differential.codec import Fields
from differential.connection import request
from differential.secured import ALLOW, ANY, DENY, LITERAL, MATCH, PREFIXED, acl
from differential.story import story
from differential.talk import Talk

_UNKNOWN = 99


@story("CreateAcls", "DescribeAcls", "DeleteAcls")
def keeping_acls(talk: Talk) -> None:
    ann, name = talk.name("ann"), talk.name("topic")
    reading = acl("Topic-Read", ann, name)
    anns: Fields = {
        "resource_type_filter": ANY,
        "resource_name_filter": None,
        "pattern_type_filter": ANY,
        "principal_filter": f"User:{ann}",
        "host_filter": None,
        "operation": ANY,
        "permission_type": ANY,
    }

    def change(case: str, api: str, **fields: object) -> None:
        talk.ask(case, request(api, **fields))
        talk.catch_up()
        talk.ask(f"after {case}", request("DescribeAcls", **anns))

    for case, creations in {
        "a first": [reading],
        "the same once more": [reading, reading],
        "a wildcard": [acl("Topic-Write", ann)],
        "a prefix": [reading | {"resource_name": name[:-2], "resource_pattern_type": PREFIXED}],
        "a denial from a host": [reading | {"permission_type": DENY, "host": "192.0.2.1"}],
        "other types": [acl(f"{kind}-All", ann, name) for kind in ("Group", "Transaction")],
        "the cluster": [acl("Cluster-Describe", ann)],
        "another cluster": [acl("Cluster-Describe", ann) | {"resource_name": "other"}],
        "no name": [reading | {"resource_name": ""}],
        "a principal with no type": [reading | {"principal": "ann"}],
        "a good and a bad one": [reading | {"resource_name": ""}, acl("Topic-Alter", ann, name)],
        "a code that is any": [reading | {"operation": ANY}],
        "a code that is unknown": [reading | {"resource_type": _UNKNOWN}],
        "nothing": [],
    }.items():
        change(f"creating {case}", "CreateAcls", creations=creations)

    filters: dict[str, Fields] = {
        "an unknown name": {"resource_name_filter": "other"},
        "an empty name": {"resource_name_filter": ""},
        "another host": {"host_filter": "192.0.2.2"},
        "a code that is unknown": {"operation": _UNKNOWN},
        "a host": {"host_filter": "192.0.2.1"},
        "an operation": {"operation": 7},
        "a type": {"resource_type_filter": 3},
        "prefixes": {"pattern_type_filter": PREFIXED},
        "literally a name": {"resource_name_filter": name, "pattern_type_filter": LITERAL},
        "all that covers a name": {"resource_name_filter": name, "pattern_type_filter": MATCH},
        "what allows": {"permission_type": ALLOW},
    }
    for case, terms in filters.items():
        talk.ask(case, request("DescribeAcls", **anns | terms))
    for case, terms in filters.items():
        change(f"deleting {case}", "DeleteAcls", filters=[anns | terms])
    change("creating anew", "CreateAcls", creations=[reading])
    change("deleting by two filters", "DeleteAcls", filters=[anns, anns])
    change("deleting by none", "DeleteAcls", filters=[])
