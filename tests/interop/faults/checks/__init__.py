"""Holds a history against what Kafka's protocol promises. Nothing here knows how a broker works."""

from faults.checks import (
    committed_offsets,
    compaction,
    exactly_once,
    fencing,
    health,
    log_ends,
    metadata,
    order,
    records,
    refusals,
    replicas,
    transactions,
)
from faults.checks.evidence import Evidence
from faults.checks.promises import Promises
from faults.checks.verdict import Anomaly, Kind, Verdict
from faults.history import History

__all__ = ["Anomaly", "Kind", "Promises", "Verdict", "check"]

_CHECKS = (
    records.check_contents,
    records.check_one_record_per_offset,
    records.check_one_offset_per_record,
    records.check_nothing_is_lost,
    order.check_producer_order,
    order.check_no_send_is_skipped,
    order.check_real_time_order,
    order.check_polls,
    transactions.check_aborted_reads,
    transactions.check_precommitted_reads,
    transactions.check_dependency_cycles,
    transactions.check_atomic_records,
    fencing.check_fenced_producers,
    fencing.check_past_generations,
    fencing.check_one_owner,
    refusals.check_refusals,
    committed_offsets.check_committed_offsets,
    exactly_once.check_exactly_once,
    log_ends.check_latest_offsets,
    log_ends.check_lost_positions,
    compaction.check_compaction,
    replicas.check_served_alike,
    replicas.check_every_replica_was_read,
    replicas.check_stored_alike,
    metadata.check_changes_last,
    metadata.check_deleted_topics,
    metadata.check_deleted_records,
    metadata.check_producer_ids,
    health.check_partitions_heal,
    health.check_groups_heal,
    health.check_exits,
    health.check_usage,
)


def check(history: History, promises: Promises) -> Verdict:
    """Raises `MalformedHistoryError` if the recording contradicts itself."""
    evidence = Evidence(history, promises)
    verdict = Verdict()
    for one_check in _CHECKS:
        one_check(evidence, verdict)
    verdict.anomalies.sort(key=lambda anomaly: anomaly.kind)
    return verdict
