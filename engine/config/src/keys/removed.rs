//! Broker keys that older files still carry. As in Kafka 4.4, any value passes.

use crate::key::{Family, ignored, internal, password, string};

pub(super) const REMOVED: Family = Family {
    title: "Removed from Kafka",
    keys: &internal(ignored(
        "Kafka 4.4 no longer has it",
        [
            string("auto.include.jmx.reporter"),
            string("broker.id.generation.enable"),
            string("control.plane.listener.name"),
            string("controlled.shutdown.max.retries"),
            string("controlled.shutdown.retry.backoff.ms"),
            string("group.coordinator.new.enable"),
            string("group.share.enable"),
            string("group.share.max.groups"),
            string("inter.broker.protocol.version"),
            string("log.message.downconversion.enable"),
            string("log.message.format.version"),
            string("log.message.timestamp.difference.max.ms"),
            string("offsets.commit.required.acks"),
            string("password.encoder.cipher.algorithm"),
            string("password.encoder.iterations"),
            string("password.encoder.key.length"),
            string("password.encoder.keyfactory.algorithm"),
            string("quota.consumer.default"),
            string("quota.producer.default"),
            string("reserved.broker.max.id"),
            password("delegation.token.master.key"),
            password("password.encoder.old.secret"),
            password("password.encoder.secret"),
        ],
    )),
};

pub(super) const ADDRESSES: Family = Family {
    title: "Addresses from before listeners",
    keys: &internal(ignored(
        "Kafka 3 removed it, in favour of `listeners` and `advertised.listeners`",
        [string("advertised.host.name"), string("advertised.port"), string("host.name"), string("port")],
    )),
};
