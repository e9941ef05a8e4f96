//! Starting, and living, without a quorum or with another node's id.

use std::io::{self, Write};
use std::sync::{Arc, Mutex};

use ringmill_cluster::BrokerState;
use tracing::subscriber::{DefaultGuard, NoSubscriber};
use tracing::{Dispatch, subscriber};

use super::{MIN_ISR_2, ONE, THREE, TWO, state, write};
use crate::harness::{Cluster, Death, NodePlan, Roles, scenario, secs};

/// What the nodes log, for as long as this exists.
struct Logged {
    text: Text,
    _default: DefaultGuard,
    /// While there is one subscriber only, `tracing` lets another test's thread turn an event off for all.
    _second: Dispatch,
}

#[derive(Clone, Default)]
struct Text(Arc<Mutex<Vec<u8>>>);

impl Write for Text {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Logged {
    fn capture() -> Self {
        let (text, _second) = (Text::default(), Dispatch::new(NoSubscriber::new()));
        let writer = text.clone();
        let _default = subscriber::set_default(
            tracing_subscriber::fmt().without_time().with_writer(move || writer.clone()).finish(),
        );
        Self { text, _default, _second }
    }

    fn contains(&self, words: &str) -> bool {
        String::from_utf8_lossy(&self.text.0.lock().unwrap()).contains(words)
    }
}

#[test]
fn a_start_with_no_quorum_waits_says_why_and_can_be_stopped() {
    scenario(6, async |world| {
        let plans = [Roles::Combined, Roles::Controller, Roles::Broker].map(|roles| NodePlan::new(roles, 2));
        let cluster = Cluster::stopped(&world, &plans, &[]);
        for node in cluster.nodes() {
            let logged = Logged::capture();
            node.launch();
            let explanation = "waiting for the controller quorum at broker-1:9093, broker-2:9093";
            world.until("it says what it waits for", || logged.contains(explanation)).await;
            assert!(node.is_running() && !node.is_ready());
            world.within(secs(1), "the stop", node.stop()).await.unwrap();
        }
        cluster.start().await;
    });
}

#[test]
fn a_broker_that_waits_for_the_quorum_gets_on_once_that_is_back() {
    scenario(4, async |world| {
        let cluster = Cluster::dedicated(&world, 2, 1, &[]).await;
        let mut client = cluster.client();
        let topic = client.create_assigned("t", &[&[1, 2]], MIN_ISR_2).await;
        write(&mut client, &topic, &["a"]).await;

        cluster.node(THREE).stop().await.unwrap();
        cluster.node(ONE).stop().await.unwrap();
        cluster.node(ONE).launch();
        world.sleep(secs(100)).await;
        assert!(cluster.node(ONE).is_running() && !cluster.node(ONE).is_ready());

        cluster.start().await;
        write(&mut client, &topic, &["b"]).await;
        assert_eq!(client.values(&topic, 0).await, ["a", "b"]);
    });
}

#[test]
fn losing_the_quorum_does_not_stop_healthy_partitions() {
    scenario(4, async |world| {
        let cluster = Cluster::dedicated(&world, 3, 3, &[]).await;
        let mut client = cluster.client();
        let topic = client.create_assigned("t", &[&[1, 2, 3]], MIN_ISR_2).await;
        client.commit("group", &topic, 0).await.unwrap();
        let before = cluster.partition(&topic, 0);

        let death = [Death::Crash, Death::PowerLoss][world.pick(0..2)];
        cluster.voters().for_each(|voter| voter.kill(death));
        // For longer than any timeout, each time with a client that has to find its way.
        for round in 1..=4 {
            world.sleep(secs(12)).await;
            let mut client = cluster.client();
            world.within(secs(1), "a write", write(&mut client, &topic, &["x"])).await;
            client.commit("group", &topic, round).await.unwrap();
            assert_eq!(client.committed("group", &topic).await, Ok(round));
        }

        cluster.start().await;
        client.create_topic("later", 1, 3, &[]).await;
        assert_eq!(cluster.partition(&topic, 0), before);
        assert_eq!(client.values(&topic, 0).await, ["x"; 4]);
    });
}

#[test]
fn a_broker_whose_id_is_in_use_is_turned_away() {
    scenario(4, async |world| {
        let plans = [Roles::Broker, Roles::Broker, Roles::Controller].map(|roles| NodePlan::new(roles, 1));
        let cluster = Cluster::stopped(&world, &plans, &["initial.broker.registration.timeout.ms=5000"]);
        cluster.node(THREE).start().await;
        cluster.node(ONE).start().await;
        let epoch = cluster.image().broker(ONE).unwrap().epoch;

        cluster.node(TWO).set("node.id=1");
        cluster.node(TWO).launch();
        let error = cluster.node(TWO).end().await.unwrap_err();
        assert_eq!(error.to_string(), "node.id 1 is in use by a running broker at broker-1:9092");
        assert_eq!((cluster.image().broker(ONE).unwrap().epoch, state(&cluster, ONE)), (epoch, BrokerState::Active));
    });
}
