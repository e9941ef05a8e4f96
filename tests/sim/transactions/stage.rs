//! A cluster in which a story knows where every party to a transaction is.

use std::time::Duration;

use ringmill_net::client::Topic;
use ringmill_net::client::requests::{self, text};
use ringmill_wire::messages::DescribeTransactionsRequest;
use ringmill_wire::topic::{CONSUMER_OFFSETS, TRANSACTION_STATE};
use ringmill_wire::transaction::Protocol;
use ringmill_wire::{BrokerId, ErrorCode, Offset};

use super::writer::Writer;
use crate::harness::{Broker, Cluster, OffsetQuestion, Reading, Scenario, Target, checked, millis, secs};

pub const GROUP: &str = "readers";
pub const MIN_ISR_2: (&str, &str) = ("min.insync.replicas", "2");
/// No story lasts so long.
pub const LONG_TIMEOUT: Duration = secs(900);
const READ_COMMITTED: i8 = 1;
const SETTINGS: [&str; 2] = ["transaction.state.log.num.partitions=1", "offsets.topic.num.partitions=1"];

/// Four brokers and a controller. Each coordinator's topic has one partition, on three of them.
#[derive(Clone)]
pub struct Stage {
    pub world: Scenario,
    pub cluster: Cluster,
    pub protocol: Protocol,
    pub transactions: Topic,
    pub offsets: Topic,
}

impl Stage {
    pub async fn new(world: &Scenario, protocol: Protocol) -> Self {
        let cluster = Cluster::dedicated(world, 4, 1, &SETTINGS).await;
        let mut client = cluster.client();
        for target in [Target::TransactionCoordinator("any"), Target::Coordinator(GROUP)] {
            client.retry(target, async |_| Ok(())).await.unwrap();
        }
        let image = cluster.image();
        let [transactions, offsets] = [TRANSACTION_STATE, CONSUMER_OFFSETS]
            .map(|name| Topic { name: name.to_owned(), id: image.topic(name).unwrap().id() });
        Self { world: world.clone(), cluster, protocol, transactions, offsets }
    }

    pub fn coordinator(&self) -> &Broker {
        self.cluster.node(self.cluster.partition(&self.transactions, 0).leader)
    }

    /// The broker with no replica of the transactions' log. No link joins it to a coordinator until a call does.
    pub fn outsider(&self) -> &Broker {
        let replicas = self.cluster.partition(&self.transactions, 0).replicas;
        self.cluster.brokers().find(|node| !replicas.contains(&node.id)).unwrap()
    }

    /// Two partitions, which the outsider alone holds.
    pub async fn outsiders_topic(&self, name: &str) -> Topic {
        let replicas = [self.outsider().id.0];
        self.cluster.client().create_assigned(name, &[&replicas, &replicas], &[]).await
    }

    pub async fn writer(&self, id: &str) -> Writer {
        Writer::start(self, id, LONG_TIMEOUT).await
    }

    /// Cuts the coordinator off from its followers and the controller. The outsider and clients still reach it.
    pub fn strand_coordinator(&self) -> &Broker {
        let coordinator = self.coordinator();
        self.cluster.isolate(coordinator.id);
        self.world.sim.heal(&coordinator.machine, &self.outsider().machine);
        coordinator
    }

    pub async fn until_replaced(&self, coordinator: BrokerId) {
        let is_other = |leader| ![coordinator, BrokerId::NONE].contains(&leader);
        self.cluster.until("another broker coordinates", &self.transactions, 0, |state| is_other(state.leader)).await;
    }

    /// Mends the network, starts the nodes that have ended, and waits until every ISR is full.
    pub async fn heal(&self) {
        self.world.sim.heal_all();
        self.cluster.start().await;
        let is_whole = || {
            let image = self.cluster.image();
            let mut partitions = image.topics().flat_map(|topic| topic.partitions());
            partitions.all(|(_, state)| state.isr.len() == state.replicas.len())
        };
        self.world.until("every ISR is full", is_whole).await;
    }

    pub async fn state(&self, id: &str) -> String {
        let request = DescribeTransactionsRequest::default().with_transactional_ids(vec![text(id).into()]);
        let mut client = self.cluster.client();
        let described = client.retry(Target::TransactionCoordinator(id), async |client| {
            let described = client.call(&request).await?.transaction_states.remove(0);
            checked(described.error_code).map(|()| described.transaction_state.to_string())
        });
        described.await.unwrap()
    }

    pub async fn until_state(&self, id: &str, state: &str) {
        let reached = async {
            while self.state(id).await != state {
                self.world.sleep(millis(20)).await;
            }
        };
        self.world.within(secs(60), state, reached).await;
    }

    /// What a `read_committed` consumer sees of a partition now, and whether a transaction is open there.
    pub async fn read(&self, topic: &Topic, partition: i32) -> (Vec<String>, bool) {
        let mut client = self.cluster.client();
        let read = client.at_leader(topic, partition, async |client| {
            let (mut reading, mut next) = (Reading::default(), Offset(0));
            loop {
                let request = requests::fetch(topic, [(partition, next)]).with_isolation_level(READ_COMMITTED);
                let answer = client.call(&request).await?.responses.remove(0).partitions.remove(0);
                checked(answer.error_code)?;
                next = reading.add_fetched(&answer, next);
                if next.0 >= answer.last_stable_offset {
                    let values =
                        reading.shown().map(|record| String::from_utf8(record.value.clone().unwrap()).unwrap());
                    return Ok((values.collect(), answer.last_stable_offset < answer.high_watermark));
                }
            }
        });
        read.await.unwrap()
    }

    /// The committed values of a partition in which no transaction may be open.
    pub async fn settled(&self, topic: &Topic, partition: i32) -> Vec<String> {
        // A new leader's high watermark may lag, but not once it tells the latest offset.
        let mut client = self.cluster.client();
        client.at_leader(topic, partition, async |client| client.end_offset(topic, partition).await).await.unwrap();
        let (values, is_open) = self.read(topic, partition).await;
        assert!(!is_open, "a transaction hangs in {}-{partition}, after {values:?}", topic.name);
        values
    }

    /// The group's offset in partition 0, unless a transaction has one pending.
    pub async fn stable_offset(&self, topic: &Topic) -> Result<i64, ErrorCode> {
        let question = OffsetQuestion { group: GROUP, topic, partition: 0, require_stable: true };
        let mut client = self.cluster.client();
        client.retry(Target::Coordinator(GROUP), async |client| Ok(question.ask(client, 7).await?.offset)).await
    }
}
