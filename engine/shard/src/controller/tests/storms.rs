//! Every kind of fault at random, while topics are created and the voters change.

use ringmill_cluster::{Question, Reply};

use super::*;

const STORMS: u64 = 12;

/// The history itself checks that no two nodes ever publish different things under one index.
#[test]
fn a_storm_of_faults_loses_nothing_that_was_acknowledged() {
    for seed in 0..STORMS {
        let roles = [&[COMBINED; 3][..], &[COMBINED; 5], &[CONTROLLER, CONTROLLER, CONTROLLER, BROKER, BROKER]];
        let cluster = Cluster::running(seed, roles[seed as usize % 3]);
        let mut created = Vec::new();
        for round in 0..40 {
            let (asker, name) = (cluster.pick(), format!("t{round}"));
            let request = if round % 13 == 5 { create_bulky(&name) } else { create(&name) };
            let number = asker.is_running().then(|| asker.submit(Question::Controller(request)));
            cluster.strike();
            if let Some(Reply::Controller(ControllerResponse::CreateTopics(topics))) =
                number.and_then(|number| asker.reply(number))
            {
                created.extend(topics.into_iter().filter_map(|topic| Some(topic.result.ok()?.id)));
            }
            cluster.nodes.iter().filter(|node| !node.is_running() && cluster.one_in(2)).for_each(Node::revive);
        }

        cluster.sim.heal_all();
        cluster.nodes.iter().for_each(|node| node.machine.resume());
        cluster.nodes.iter().for_each(|node| node.machine.clear_faults());
        cluster.sim.run_for(secs(10));
        cluster.nodes.iter().filter(|node| !node.is_running()).for_each(Node::revive);
        cluster.until_whole();
        cluster.assert_works("last");
        assert!(cluster.nodes.iter().all(Node::is_running), "seed {seed}");
        assert!(created.iter().all(|id| cluster.nodes[0].image().topic_by_id(*id).is_some()), "seed {seed}");
    }
}

impl Cluster {
    fn one_in(&self, odds: u64) -> bool {
        self.sim.random_u64().is_multiple_of(odds)
    }

    fn pick(&self) -> &Node {
        &self.nodes[self.sim.random_u64() as usize % self.nodes.len()]
    }

    /// One fault, most often at the controller and in the middle of what it is doing, and some time after it.
    fn strike(&self) {
        let up_to = |longest: Duration| Duration::from_micros(self.sim.random_u64() % longest.as_micros() as u64);
        self.sim.run_for(up_to(millis(10)));
        let controller = self.running_nodes().find(|node| node.controller() == Some(node.id()));
        let (node, other) = (controller.filter(|_| self.one_in(2)).unwrap_or_else(|| self.pick()), self.pick());
        let (machine, is_pair) = (&node.machine, node.id() != other.id());
        let change = |request| _ = other.is_running().then(|| other.submit(Question::Quorum(request)));
        match self.sim.random_u64() % 16 {
            0 => machine.crash(),
            1 => machine.power_loss(),
            2 => self.nodes.iter().for_each(|node| node.machine.power_loss()),
            3 => machine.fail_operation(1 + self.sim.random_u64() % 6),
            4 => machine.stall_disk(up_to(secs(8))),
            5 => machine.pause(),
            6 => self.isolate(node),
            7 if is_pair => self.sim.partition_one_way(machine, &other.machine),
            8 if is_pair => self.sim.reset_connections(machine, &other.machine),
            9 if is_pair => self.sim.stall_connections(machine, &other.machine, millis(1)..=secs(5)),
            10 => change(QuorumRequest::RemoveVoter { node: node.id(), directory: node.directory.get() }),
            11 | 12 => change(QuorumRequest::AddVoter { voter: self.pick().as_voter(), timeout: secs(2) }),
            _ => {
                self.sim.heal_all();
                self.nodes.iter().for_each(|node| node.machine.resume());
            }
        }
        self.sim.run_for(up_to(if self.one_in(2) { millis(20) } else { secs(3) }));
    }
}

impl Node {
    /// Launches a node that has died, or that a failed file operation has stopped.
    fn revive(&self) {
        if let Some(outcome) = self.end() {
            assert!(matches!(outcome, Err(ControllerError::Io { .. })), "{outcome:?}");
            self.machine.crash();
        }
        self.machine.resume();
        self.launch();
    }
}
