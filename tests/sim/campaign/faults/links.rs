//! Links that go silent, break, and deliver late.

use std::time::Duration;

use futures_lite::future;
use ringmill_rt::sim::SimMachine;

use super::Nemesis;
use crate::harness::{Broker, Death};

impl Nemesis {
    fn peers_of(&self, node: &Broker) -> Vec<&SimMachine> {
        self.run.cluster.nodes().filter(|other| other.id != node.id).map(|other| &other.machine).collect()
    }

    /// The other nodes' and the clients'.
    pub(super) fn machines_beside(&self, node: &Broker) -> Vec<&SimMachine> {
        [self.peers_of(node), vec![&self.world().clients]].concat()
    }

    pub(super) async fn silence(&self, node: &Broker, others: Vec<&SimMachine>, span: Duration) {
        let sim = &self.world().sim;
        others.iter().for_each(|other| sim.partition(&node.machine, other));
        self.world().sleep(span).await;
        others.iter().for_each(|other| sim.heal(&node.machine, other));
    }

    pub(super) async fn isolate(&self, node: &Broker) {
        self.silence(node, self.peers_of(node), self.span()).await;
    }

    /// Both the old leader and the new one are given writes, so that their logs part.
    pub(super) async fn depose(&self) {
        let (run, world) = (&self.run, self.world());
        let id = self.any_partition();
        let Some(old) = run.leader_of(id).map(|old| self.node(old)) else { return };
        tracing::info!("deposing node {}", old.id);
        self.peers_of(old).iter().for_each(|peer| world.sim.partition(&old.machine, peer));
        run.stirred.notify();
        run.happens(run.plan.session_timeout * 3, || run.leader_of(id) != Some(old.id)).await;
        world.sleep(world.pick_time(run.plan.session_timeout)).await;
        self.peers_of(old).iter().for_each(|peer| world.sim.heal(&old.machine, peer));
    }

    /// A node and some other machine, in either order.
    fn link_of<'a>(&'a self, node: &'a Broker) -> (&'a SimMachine, &'a SimMachine) {
        self.either_way(&node.machine, self.world().choose(&self.machines_beside(node)))
    }

    fn either_way<'a>(&self, one: &'a SimMachine, other: &'a SimMachine) -> (&'a SimMachine, &'a SimMachine) {
        self.world().choose(&[(one, other), (other, one)])
    }

    pub(super) async fn cut(&self, node: &Broker) {
        let (sim, (from, to)) = (&self.world().sim, self.link_of(node));
        sim.partition_one_way(from, to);
        if self.world().one_in(2) {
            sim.partition_one_way(to, from);
        }
        self.linger().await;
        if self.world().one_in(4) {
            sim.reset_connections(from, to);
        }
        sim.heal(from, to);
    }

    pub(super) fn reset(&self, node: &Broker) {
        let others = self.machines_beside(node).into_iter().filter(|_| self.world().one_in(2));
        others.for_each(|other| self.world().sim.reset_connections(&node.machine, other));
    }

    pub(super) async fn deliver_late(&self, node: &Broker) {
        self.stall(&[self.link_of(node), self.link_of(node)]).await;
    }

    /// Delays a transaction's write, enrolment, end or marker, or the answer to one.
    pub(super) async fn hold_step(&self, node: &Broker, peer: Option<&Broker>) {
        let peer = peer.filter(|peer| peer.id != node.id && self.world().one_in(2));
        tracing::info!("delaying between node {} and {:?}", node.id, peer.map(|peer| peer.id));
        self.stall(&[self.either_way(&node.machine, peer.map_or(&self.world().clients, |peer| &peer.machine))]).await;
    }

    async fn stall(&self, links: &[(&SimMachine, &SimMachine)]) {
        let span = self.span();
        for (from, to) in links {
            self.world().sim.stall_connections(from, to, Duration::ZERO..=span * 2);
        }
        self.world().sleep(span / 2).await;
    }

    /// Keeps a proposal from the controller, while the follower that it adds falls behind or starts again.
    pub(super) async fn hold_proposal(&self, leader: &Broker, joiner: &Broker) {
        let (world, timeout) = (self.world(), self.run.plan.session_timeout);
        tracing::info!("holding node {}'s proposal of node {}", leader.id, joiner.id);
        let span = timeout / 8 + world.pick_time(timeout / 2);
        for voter in self.run.cluster.voters().filter(|voter| voter.id != leader.id) {
            world.sim.stall_connections(&leader.machine, &voter.machine, span..=span);
        }
        self.run.stirred.notify();
        let restart = async {
            joiner.kill(self.affordable(joiner, Death::PowerLoss));
            self.restart(joiner);
        };
        if world.one_in(2) {
            self.holding(joiner, restart).await;
        }
        self.silence(leader, vec![&joiner.machine], span + world.pick_time(timeout / 4)).await;
    }

    /// Has a new leader serve its clients before it hears from its followers, and perhaps die before they hear from it.
    pub(super) async fn hold_followers(&self, leader: &Broker) {
        let (world, timeout) = (self.world(), self.run.plan.session_timeout);
        tracing::info!("holding the followers of node {}", leader.id);
        self.run.stirred.notify();
        let followers = self.run.cluster.brokers().filter(|other| other.id != leader.id).map(|other| &other.machine);
        let (span, dies) = (world.pick_time(timeout / 2), world.one_in(3));
        let die = async {
            if dies {
                world.sleep(span / 2).await;
                self.holding(leader, self.kill(leader, Death::Crash)).await;
            }
        };
        future::zip(self.silence(leader, followers.collect(), span), die).await;
    }
}
