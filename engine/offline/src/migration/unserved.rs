//! What a Kafka may be or have that Ringmill cannot take over.

use std::collections::BTreeSet;

use ringmill_wire::BrokerId;

use super::error::Findings;
use super::kraft::KafkaMetadata;

pub(super) const TOO_NEW: &str = "if a Kafka later than 4.4 wrote it, use a later release of Ringmill, or follow the \
    MirrorMaker recipe in docs/migration.md";

/// One node's directories hold only its own replicas, and those may lack records or have some that never counted.
pub(super) fn refuse_larger_cluster(metadata: &KafkaMetadata, node: BrokerId, findings: &mut Findings) {
    let partitions = metadata.topics.values().flat_map(|topic| topic.partitions.values());
    let replicas = partitions.flat_map(|partition| &partition.replicas);
    let nodes: BTreeSet<_> = metadata.brokers.keys().chain(metadata.voters()).chain(replicas).chain([&node]).collect();
    if nodes.len() > 1 {
        let ids = nodes.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
        findings.refuse(
            format_args!("this is node {node} of a cluster of {} nodes ({ids}), and not a single node", nodes.len()),
            "move a larger cluster by the MirrorMaker recipe in docs/migration.md; if the others are brokers that have \
             gone for good and hold nothing, remove them with `kafka-cluster.sh unregister`",
        );
    }
}
