//! Holds an answer to Metadata or FindCoordinator back while a leader in it is about to be replaced.
//!
//! A client asks as soon as its leader dies. Told of the same leader again, it backs off for longer than the election
//! takes.

use std::rc::Rc;
use std::time::Duration;

use futures_lite::future;
use ringmill_cluster::{Image, Topic};
use ringmill_rt::Instant;
use ringmill_wire::BrokerId;

use crate::server::Server;

const LONGEST_HOLD: Duration = Duration::from_millis(300);
/// A broker that has looked dead for this long and still leads is not about to be replaced.
const SUSPICION: Duration = Duration::from_secs(2);
/// How long a new controller may take to fence the node that it follows.
const FENCING: Duration = Duration::from_millis(200);

/// What a shard has seen of the controllers. A node that has just ceased to be one may well have died.
#[derive(Clone, Copy, Default)]
pub(super) struct Succession {
    controller: Option<BrokerId>,
    /// The one before, and until when it is under suspicion.
    former: Option<(BrokerId, Instant)>,
}

impl Succession {
    pub(super) fn after(self, controller: Option<BrokerId>, now: Instant) -> Self {
        let lost = self.controller.filter(|old| controller != Some(*old)).map(|old| (old, now + SUSPICION));
        let former = lost.or(self.former).filter(|(former, _)| controller != Some(*former));
        let soon = |(former, until): (_, Instant)| (former, until.min(now + FENCING));
        Self { controller, former: if controller.is_some() { former.map(soon) } else { former } }
    }

    fn suspects_until(self, broker: BrokerId) -> Option<Instant> {
        self.former.filter(|(former, _)| *former == broker).map(|(_, until)| until)
    }
}

/// Waits, briefly, until none of the topics that `is_asked` for is led by a broker that looks just dead.
pub(in crate::api) async fn await_successors(server: &Server, is_asked: impl Fn(&Topic) -> bool) {
    let (shard, rt) = (&server.shard, server.rt());
    let deadline = rt.now() + LONGEST_HOLD;
    while rt.now() < deadline {
        let image = shard.latest_image();
        let Some(until) = suspect_leads_until(server, &image, &is_asked).await else { return };
        // The search yields, so the image that ends the wait may have come already.
        if Rc::ptr_eq(&image, &shard.latest_image()) {
            future::or(shard.published.wait(), rt.sleep_until(until.min(deadline))).await;
        }
    }
}

/// When the suspicion ends of the first such leader.
async fn suspect_leads_until(server: &Server, image: &Image, is_asked: impl Fn(&Topic) -> bool) -> Option<Instant> {
    let (shard, now) = (&server.shard, server.rt().now());
    let succession = server.recent.succession(shard);
    let suspect = |id| {
        let until = shard.unreachable_since(id).map(|since| since + SUSPICION).max(succession.suspects_until(id));
        Some((id, until.filter(|until| now < *until && id != shard.node_id())?))
    };
    let suspects: Vec<_> = image.brokers().filter_map(|broker| suspect(broker.id)).collect();
    if suspects.is_empty() {
        return None;
    }
    for topic in image.topics() {
        let leads = |id| topic.partitions().any(|(_, partition)| partition.leader == id);
        if let Some((_, until)) = suspects.iter().find(|(id, _)| is_asked(topic) && leads(*id)) {
            return Some(*until);
        }
        server.rt().yield_if_needed().await;
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(ms: u64) -> Instant {
        Instant::ZERO + Duration::from_millis(ms)
    }

    /// Until when node 1 is under suspicion, after these controllers were seen at these times.
    fn suspicion(seen: &[(Option<i32>, u64)]) -> Option<Instant> {
        let see = |before: Succession, (id, ms): &(Option<i32>, u64)| before.after(id.map(BrokerId), at(*ms));
        seen.iter().fold(Succession::default(), see).suspects_until(BrokerId(1))
    }

    #[test]
    fn a_lost_controller_is_suspected_for_a_while_from_its_loss() {
        assert_eq!(suspicion(&[(Some(1), 0), (Some(1), 500)]), None);
        assert_eq!(suspicion(&[(Some(1), 0), (None, 1000), (None, 9000)]), Some(at(1000) + SUSPICION));
    }

    #[test]
    fn its_successor_gets_a_moment_to_fence_it() {
        let fenced_by = Some(at(1050) + FENCING);
        assert_eq!(suspicion(&[(Some(1), 0), (None, 1000), (Some(2), 1050), (Some(2), 1100)]), fenced_by);
        assert_eq!(suspicion(&[(Some(1), 0), (Some(2), 1050)]), fenced_by);
    }

    #[test]
    fn a_controller_that_returns_is_cleared() {
        assert_eq!(suspicion(&[(Some(1), 0), (None, 1000), (Some(1), 1050)]), None);
    }
}
