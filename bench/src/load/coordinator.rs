//! One producer's dealings with its transaction coordinator, in the requests that the Java client would send.

use std::time::Duration;

use ringmill_net::client::Producer;
use ringmill_net::client::requests::{self, text, topic_name};
use ringmill_wire::messages::add_partitions_to_txn_request::AddPartitionsToTxnTopic;
use ringmill_wire::messages::{
    AddPartitionsToTxnRequest, ApiVersionsRequest, ApiVersionsResponse, EndTxnRequest, TransactionalId,
};
use ringmill_wire::transaction::Protocol;
use ringmill_wire::{ErrorCode, ProducerId};

use super::clock;
use super::cluster::check;
use super::dialer::{Broker, good_until_ns};
use super::error::{Fault, LoadError};
use super::fields::CLIENT_ID;
use super::stage::Stage;

/// These two are the Java producer's defaults.
const TRANSACTION_TIMEOUT_MS: i32 = 60_000;
const CONCURRENT_BACKOFF: Duration = Duration::from_millis(20);

/// Later versions are for brokers.
const ADD_PARTITIONS_VERSION: i16 = 3;
/// The first version whose answer has the producer's next epoch.
const IMPLICIT_END_VERSION: i16 = 5;

pub(super) struct Coordinator {
    pub id: TransactionalId,
    pub protocol: Protocol,
    /// With the time from which it needs a new login.
    connection: Option<(Broker, u64)>,
}

impl Coordinator {
    /// Takes over the transactional id of the run's producer `index`.
    pub async fn join(stage: &Stage, index: usize) -> Result<(Self, Producer), LoadError> {
        let id = TransactionalId(text(&format!("{}-{index}", stage.cluster.topic)));
        let init = requests::init_producer_id().with_transactional_id(Some(id.clone()));
        let init = init.with_transaction_timeout_ms(TRANSACTION_TIMEOUT_MS);
        let features = ApiVersionsRequest::default()
            .with_client_software_name(text(CLIENT_ID))
            .with_client_software_version(text(env!("CARGO_PKG_VERSION")));
        let join = async |broker: &mut Broker| {
            let protocol = protocol(&broker.call(&features).await?);
            let answer = broker.call(&init).await?;
            check(answer.error_code)?;
            Ok((protocol, Producer { id: ProducerId(answer.producer_id.0), epoch: answer.producer_epoch }))
        };
        // A cluster makes its coordinators when it is first asked for one, so a refusal here is no error of the run.
        let attempt = async || {
            let mut connection = connect(stage, &id).await?;
            let (protocol, producer) = stage.cluster.in_time(join(&mut connection.0)).await?;
            Ok((Self { id: id.clone(), protocol, connection: Some(connection) }, producer))
        };
        stage.cluster.persist("begin transactions", attempt).await
    }

    pub async fn add(&mut self, stage: &Stage, producer: Producer, partitions: &[usize]) -> Result<(), LoadError> {
        let topic = AddPartitionsToTxnTopic::default()
            .with_name(topic_name(&stage.cluster.topic))
            .with_partitions(partitions.iter().map(|partition| *partition as i32).collect());
        let request = AddPartitionsToTxnRequest::default()
            .with_v3_and_below_transactional_id(self.id.clone())
            .with_v3_and_below_producer_id(producer.id.0.into())
            .with_v3_and_below_producer_epoch(producer.epoch)
            .with_v3_and_below_topics(vec![topic]);
        let add = async |broker: &mut Broker| {
            let topics = broker.call_at(ADD_PARTITIONS_VERSION, &request).await?.results_by_topic_v3_and_below;
            let results = topics.iter().flat_map(|topic| &topic.results_by_partition);
            // That code only says that another partition has the real one.
            let is_cause = |code: &i16| *code != ErrorCode::OperationNotAttempted.code();
            results.map(|result| result.partition_error_code).filter(is_cause).try_for_each(check)
        };
        self.persist(stage, "add partitions to a transaction", add).await
    }

    /// Gives what the producer is to put in its headers from now on.
    pub async fn commit(&mut self, stage: &Stage, producer: Producer) -> Result<Producer, LoadError> {
        let request = EndTxnRequest::default()
            .with_transactional_id(self.id.clone())
            .with_producer_id(producer.id.0.into())
            .with_producer_epoch(producer.epoch)
            .with_committed(true);
        let is_implicit = self.protocol == Protocol::Implicit;
        let commit = async |broker: &mut Broker| {
            let newest = if is_implicit { IMPLICIT_END_VERSION } else { IMPLICIT_END_VERSION - 1 };
            let version = broker.version::<EndTxnRequest>()?.min(newest);
            let answer = broker.call_at(version, &request).await?;
            check(answer.error_code)?;
            let next = Producer { id: ProducerId(answer.producer_id.0), epoch: answer.producer_epoch };
            Ok(if version == IMPLICIT_END_VERSION { next } else { producer })
        };
        self.persist(stage, "commit a transaction", commit).await
    }

    async fn persist<T>(
        &mut self,
        stage: &Stage,
        what: &str,
        question: impl AsyncFn(&mut Broker) -> Result<T, Fault>,
    ) -> Result<T, LoadError> {
        let start_ns = clock::now_ns();
        loop {
            match self.ask(stage, &question).await {
                Ok(answer) => return Ok(answer),
                Err(fault) if fault.is_concurrent() && clock::since(start_ns) < stage.workload.timeout => {
                    tokio::time::sleep(CONCURRENT_BACKOFF).await;
                }
                Err(fault) => {
                    self.connection = None;
                    stage.meter.borrow_mut().count_error(&fault);
                    stage.cluster.back_off(what, &fault, start_ns).await?;
                }
            }
        }
    }

    async fn ask<T>(
        &mut self,
        stage: &Stage,
        question: &impl AsyncFn(&mut Broker) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let connection = match self.connection.take().filter(|(_, good_until_ns)| clock::now_ns() < *good_until_ns) {
            Some(connection) => connection,
            None => connect(stage, &self.id).await?,
        };
        stage.cluster.in_time(question(&mut self.connection.insert(connection).0)).await
    }
}

async fn connect(stage: &Stage, id: &TransactionalId) -> Result<(Broker, u64), Fault> {
    let (start_ns, broker) = (clock::now_ns(), stage.cluster.greet_coordinator(id).await?);
    let good_until_ns = good_until_ns(&broker, start_ns);
    Ok((broker, good_until_ns))
}

/// Version 2 of KIP-890 is for a cluster that has finalized it, whatever versions of the requests a broker serves.
fn protocol(versions: &ApiVersionsResponse) -> Protocol {
    let feature = versions.finalized_features.iter().find(|feature| feature.name.as_str() == "transaction.version");
    if feature.is_some_and(|feature| feature.max_version_level >= 2) { Protocol::Implicit } else { Protocol::Explicit }
}

#[cfg(test)]
mod tests {
    use ringmill_wire::messages::api_versions_response::FinalizedFeatureKey;

    use super::*;

    #[test]
    fn the_implicit_protocol_needs_transaction_version_2() {
        let with = |name, level| {
            let feature = FinalizedFeatureKey::default().with_name(text(name)).with_max_version_level(level);
            protocol(&ApiVersionsResponse::default().with_finalized_features(vec![feature]))
        };
        assert_eq!(with("transaction.version", 2), Protocol::Implicit);
        assert_eq!(with("transaction.version", 1), Protocol::Explicit);
        assert_eq!(with("metadata.version", 20), Protocol::Explicit);
    }
}
