"""The differences that Ringmill means to have. Each quotes docs/compatibility.md."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from differential.comparison import ABSENT, Difference, Differences

_ANY = object()


@dataclass(frozen=True)
class Rule:
    """The API is a pattern for its whole name. The case and the field are searched."""

    documented_as: str
    api: str
    case: str = ""
    field: str = ""
    kafka: object = _ANY
    ours: object = _ANY

    def explains(self, found: Difference) -> bool:
        return (
            bool(re.fullmatch(self.api, found.api))
            and bool(re.search(self.case, found.case) and re.search(self.field, found.field))
            and self.kafka in (_ANY, found.kafka)
            and self.ours in (_ANY, found.ours)
        )


def unexplained(differences: Differences, more: Iterable[Rule] = ()) -> Differences:
    return {
        difference: versions
        for difference, versions in differences.items()
        if not any(rule.explains(difference) for rule in [*DELIBERATE, *more])
    }


_MESSAGES = "An error message may be given where Kafka has none"
_TWICE = "What a request names twice may be answered once or twice"
_NO_GROUP = "A refused join or commit creates no group"
_ODD_METADATA = "A Metadata request that breaks its version's rules"
_NAMED = "Each result has its user's name"
_ALTER = "(Incremental)?AlterConfigs"
_REFUSED_JOIN = "^after no protocol|^with a pending member"

_ANSWERS = [
    Rule("Any other request closes the connection", "ApiVersions", field="^api_keys", ours=ABSENT),
    Rule("Some stop short of Kafka's newest", "ApiVersions", field=r"^api_keys.*\.max_version"),
    Rule("Four of Kafka's features are listed", "ApiVersions", field="^(supported|finalized)_f"),
    Rule(_MESSAGES, ".*", field="error_message$", kafka=None),
    Rule(_MESSAGES, "FindCoordinator|DescribeProducers", field="error_message$"),
    Rule(_MESSAGES, "AlterPartitionReassignments", "^no topics", "error_message$", ours=None),
    Rule(_TWICE, "DescribeGroups|ConsumerGroupDescribe", "^unknown groups", r" again]$"),
    Rule(_TWICE, ".*", "twice|^the same groups", r" again]$"),
    Rule("null where Kafka's is empty", "Fetch", field="aborted_transactions$", ours=None),
    Rule("A negative leader epoch other than -1", "Fetch", "^an older leader epoch"),
    Rule("A negative leader epoch other than -1", "OffsetForLeaderEpoch", "^epoch -2"),
    Rule("Epochs are Raft's terms", "DescribeQuorum", field="leader_epoch$"),
    Rule("for a share group", "FindCoordinator", "share group key", "error_code$", ours=15),
]

_RECORDS = [
    Rule("The log start offset in a refusal", "Produce", field="log_start_offset$", kafka=-1),
    Rule("The log start offset in a refusal", "Produce", field="log_start_offset$", ours=-1),
    Rule("The log-append time of a retry", "Produce", "retry|again", "log_append_time", ours=-1),
    Rule("A topic with no partitions", "Produce", "^no partitions", kafka=ABSENT),
    Rule("an unknown isolation level", "Fetch", "^an unknown isolation level", ours="closed"),
    Rule("A fetch of no partitions opens no session", "Fetch", "^opening with nothing", ours=0),
    Rule("lists only the aborted", "Fetch", "one batch$", "aborted_transactions", ours=ABSENT),
    Rule("finds no deleted record", "ListOffsets", "^the largest time, starting at 6", ours=-1),
    Rule("goes on past a deleted one", "ListOffsets", "^starting inside a transaction", kafka=-1),
]

_GROUPS = [
    Rule(_NO_GROUP, "DescribeGroups|ListGroups", _REFUSED_JOIN, r"^groups\[group-[34]]"),
    Rule("may join again under its own", "ConsumerGroupHeartbeat", "^joining again$"),
    Rule("without Unicode classes", "ConsumerGroupHeartbeat", "^a Unicode class"),
    Rule(
        "Alone, it is matched at once",
        "ConsumerGroupHeartbeat",
        "^(a pattern|matched)$",
        "assign|epoch",
    ),
]

_TRANSACTIONS = [
    Rule("as its successor, of the older", "EndTxn", "before v5, from an older epoch"),
    Rule("names another epoch", "InitProducerId", "^bumping, ongoing, from a newer"),
    Rule("names another epoch", "DescribeTransactions", "^after bumping, ongoing, from a.* epoch"),
    Rule("DescribeProducers names a partition twice", "DescribeProducers", field=" again]"),
]

_ADMINISTRATION = [
    Rule(_MESSAGES, "Describe(ClientQ|UserScram).*", field="error_message$", kafka="", ours=None),
    Rule("An empty salted password", "AlterUserScramCredentials", "^no salted", kafka=-1, ours=93),
    Rule("the first answer already names the leaders", "Metadata", "^creating a topic", "new"),
    Rule(_ODD_METADATA, "Metadata", "^a null list", "connection", kafka="closed"),
    Rule(_ODD_METADATA, "Metadata", "^neither a name nor an id", "error_code$", kafka=-1),
    Rule(_ODD_METADATA, "Metadata", "^an id beside a name", "is_internal$"),
    Rule("cannot be given more partitions", "CreatePartitions", "^an internal topic"),
    Rule("An unknown key cannot be set", _ALTER, "an unknown key$", "error_"),
    Rule("can be described, and not set", _ALTER, "^client metrics$", "error_"),
    Rule("An unknown operation", "IncrementalAlterConfigs", "^an unknown operation", ours=42),
    Rule("lists the `ringmill.*` keys too", "DescribeConfigs", field=r"\[ringmill\."),
    Rule("100 and 1,500", "DescribeConfigs", field=r"\[broker\.(heartbeat|session)\..*value$"),
]

DELIBERATE = [*_ANSWERS, *_RECORDS, *_GROUPS, *_TRANSACTIONS, *_ADMINISTRATION]

WHEN_SECURED = [
    Rule(_MESSAGES, ".*Acls", field="error_message$", kafka="", ours=None),
    Rule("in the order of their names", "DescribeTopicPartitions", field=r"^topics\[\d]\.name$"),
    Rule(_NAMED, "DescribeUserScramCredentials", field=r"^results\[]$", ours=ABSENT),
    Rule(_NAMED, "DescribeUserScramCredentials", field=r"^results\[none]$", kafka=ABSENT),
    Rule("has a code that does not fit", ".*Acls", "^(creating )?a code that is", "error_"),
    Rule(
        "comes between SaslHandshake and SaslAuthenticate",
        "Metadata|ApiVersions",
        "^(after a handshake alone|versions after the handshake)",
        ours="closed",
    ),
]
"""Those that show only with an authorizer or with logins."""
