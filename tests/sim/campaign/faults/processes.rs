//! Nodes that die, stop and stand still.

use ringmill::NodeError;
use ringmill_shard::SupervisorError;

use super::Nemesis;
use super::budget::Loss;
use crate::campaign::moments::State;
use crate::harness::{Broker, Death, millis, secs};

impl Nemesis {
    pub(super) async fn kill(&self, node: &Broker, wanted: Death) {
        let (world, death) = (self.world(), self.affordable(node, wanted));
        if world.one_in(2) {
            self.kill_at_operation(node, death, world.pick(1..6)).await;
        } else {
            node.kill(death);
        }
        // A machine with no power does not even refuse connections.
        if death == Death::PowerLoss && world.one_in(2) {
            self.silence(node, self.machines_beside(node), self.span()).await;
        } else {
            self.linger().await;
        }
        if world.one_in(5) {
            node.launch();
            if self.kill_at_operation(node, death, world.pick(1..25)).await {
                self.run.moments.note(State::DiedInRecovery, node.id);
            }
        }
        self.restart(node);
    }

    /// A crash, if the budget allows no loss of power.
    pub(super) fn affordable(&self, node: &Broker, wanted: Death) -> Death {
        if wanted == Death::PowerLoss && self.spend(node, Loss::Unsynced) { wanted } else { Death::Crash }
    }

    pub(super) fn spend(&self, node: &Broker, loss: Loss) -> bool {
        self.budget.borrow_mut().spend(node.id, loss, &self.run.cluster.image())
    }

    /// Kills the node anyway if it does not get that far soon. False if so.
    async fn kill_at_operation(&self, node: &Broker, death: Death, operation: usize) -> bool {
        node.kill_at_operation(death, operation as u64);
        let has_died = self.run.happens(millis(100), || !node.is_running()).await;
        assert!(node.take_outcome().is_none(), "node {} has ended by itself", node.id);
        node.machine.clear_faults();
        if !has_died {
            node.kill(death);
        }
        has_died
    }

    pub(super) fn restart(&self, node: &Broker) {
        tracing::info!("starting node {}", node.id);
        self.cramped.borrow_mut().remove(&node.id);
        self.budget.borrow_mut().mend(node.id, &self.run.cluster.image());
        if self.world().one_in(4) {
            node.set_shards(self.world().pick(1..4));
        }
        node.launch();
    }

    pub(super) async fn black_out(&self) {
        let nodes: Vec<_> = self.run.cluster.nodes().filter(|node| self.held.borrow_mut().insert(node.id)).collect();
        nodes.iter().for_each(|node| node.kill(self.affordable(node, Death::PowerLoss)));
        for node in nodes {
            self.world().sleep(self.world().pick_time(self.run.plan.session_timeout / 4)).await;
            self.restart(node);
            self.held.borrow_mut().remove(&node.id);
        }
    }

    pub(super) async fn stop_and_start(&self, node: &Broker) {
        if let Some(Err(error)) = self.stop(node).await {
            let is_unclean = matches!(error, NodeError::Supervisor(SupervisorError::UncleanStop(_)));
            let is_excused = is_unclean && self.cramped.borrow().contains(&node.id);
            assert!(is_excused, "node {} did not stop cleanly: {error}", node.id);
        }
        self.linger().await;
        self.restart(node);
    }

    /// Tells how the node ended. An impatient operator kills it instead.
    pub(super) async fn stop(&self, node: &Broker) -> Option<Result<(), NodeError>> {
        let is_patient = node.ask_to_stop() && !self.world().one_in(5);
        let patience = if is_patient { secs(60) } else { self.world().pick_time(millis(120)) };
        let has_ended = self.run.happens(patience, || !node.is_running()).await;
        assert!(has_ended || !is_patient, "node {} has not stopped in {patience:?}", node.id);
        let outcome = node.take_outcome();
        // The end of the process ends its helpers' jobs too.
        node.kill(Death::Crash);
        outcome
    }

    pub(super) async fn pause(&self, node: &Broker) {
        node.machine.pause();
        self.linger().await;
        node.machine.resume();
    }

    pub(super) async fn pause_shard(&self, node: &Broker) {
        let thread = format!("shard-{}", self.world().pick(0..node.shards()));
        node.machine.pause_thread(&thread);
        self.linger().await;
        node.machine.resume_thread(&thread);
    }
}
