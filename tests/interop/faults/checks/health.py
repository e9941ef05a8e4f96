"""The cluster recovers once it is healed, and no node fails by itself or outgrows its bounds."""

from faults.checks.evidence import Evidence
from faults.checks.verdict import Kind, Verdict
from faults.history import Assigned, NodeExit, NodeUsage, SettledGroup, SettledPartition


def check_partitions_heal(evidence: Evidence, verdict: Verdict) -> None:
    settled = evidence.history.of(SettledPartition)
    verdict.examined[Kind.NOT_HEALED] += len(settled)
    for state in settled:
        if state.leader not in state.replicas:
            verdict.flag(Kind.NOT_HEALED, f"{state.partition} has no leader")
        elif set(state.isr) != set(state.replicas):
            message = f"the ISR of {state.partition} is {state.isr} of {state.replicas}"
            verdict.flag(Kind.NOT_HEALED, message)
        elif state.last_stable_offset != state.high_watermark:
            message = (
                f"{state.partition} is stable up to {state.last_stable_offset} "
                f"of {state.high_watermark}"
            )
            verdict.flag(Kind.NOT_HEALED, message)
    measured = {state.partition: state.last_stable_offset is not None for state in settled}
    for partition, log in evidence.logs.items():
        if partition not in measured:
            verdict.cannot_tell(Kind.NOT_HEALED, f"{partition} was not described after healing")
        elif not measured[partition] and any(sent.transaction for sent in log):
            verdict.cannot_tell(Kind.NOT_HEALED, f"{partition} has no last stable offset")


def check_groups_heal(evidence: Evidence, verdict: Verdict) -> None:
    settled = evidence.history.of(SettledGroup)
    verdict.examined[Kind.NOT_HEALED] += len(settled)
    for group in settled:
        if group.state.lower() not in ("stable", "empty"):
            verdict.flag(Kind.NOT_HEALED, f"group {group.group} is {group.state}")
    joined = {event.group for event in evidence.history.of(Assigned)}
    for name in sorted(joined - {group.group for group in settled}):
        verdict.cannot_tell(Kind.NOT_HEALED, f"group {name} was not described after healing")


def check_exits(evidence: Evidence, verdict: Verdict) -> None:
    for end in evidence.history.of(NodeExit):
        verdict.examined[Kind.UNHEALTHY_NODE] += 1
        if end.panic:
            verdict.flag(Kind.UNHEALTHY_NODE, f"node {end.node} panicked: {end.panic}")
        elif not end.expected:
            verdict.flag(Kind.UNHEALTHY_NODE, f"node {end.node} exited with status {end.status}")


def check_usage(evidence: Evidence, verdict: Verdict) -> None:
    """A run is too short to tell a slow leak from warming up, so this holds nodes to ceilings."""
    promises = evidence.promises
    reported = set()
    for usage in evidence.history.of(NodeUsage):
        verdict.examined[Kind.UNHEALTHY_NODE] += 1
        for unit, used, limit in (
            ("bytes of memory", usage.memory_bytes, promises.memory_bytes),
            ("descriptors", usage.descriptors, promises.descriptors),
        ):
            if used > limit and (usage.pid, unit) not in reported:
                reported.add((usage.pid, unit))
                message = f"node {usage.node} has {used} {unit}, and may have {limit}"
                verdict.flag(Kind.UNHEALTHY_NODE, message)
