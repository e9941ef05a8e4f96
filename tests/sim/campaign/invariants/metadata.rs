//! Every node's metadata is a prefix of one log, whose entries never change.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use ringmill_cluster::{BrokerEpoch, BrokerState, Delta, Image, LogIndex};
use ringmill_wire::BrokerId;

use super::{Verdict, demand};
use crate::campaign::moments::State;

#[derive(Default)]
pub(super) struct MetadataLog {
    /// The term and the image at each index that some node has published.
    entries: BTreeMap<LogIndex, (u64, Image)>,
    newest: Image,
    activated: BTreeSet<(BrokerId, BrokerEpoch)>,
    pub(super) first_to_know: BrokerId,
}

impl MetadataLog {
    pub(super) fn handle_delta(
        &mut self,
        node: BrokerId,
        delta: &Delta,
        note: &mut impl FnMut(State, BrokerId),
    ) -> Verdict {
        let Delta { index, term, image, .. } = delta;
        match self.entries.entry(*index) {
            Entry::Occupied(known) => {
                let (known_term, known) = known.get();
                demand!((known_term, known) == (term, image), "node {node} has other metadata at {index:?}");
                return Ok(());
            }
            Entry::Vacant(place) => place.insert((*term, image.clone())),
        };
        let entry = &self.entries[index];
        let (before, after) = (self.entries.range(..index).next_back(), self.entries.range(index..).nth(1));
        before.iter().try_for_each(|(_, before)| check_step(before, entry))?;
        after.iter().try_for_each(|(_, after)| check_step(entry, after))?;
        let active = image.brokers().filter(|broker| broker.state != BrokerState::Fenced);
        self.activated.extend(active.map(|broker| (broker.id, broker.epoch)));
        if after.is_some() {
            return Ok(());
        }

        if before.is_some_and(|(_, (earlier, image))| earlier < term && image.topics().len() > 0) {
            note(State::ControllerChanged, node);
        }
        for (old, new) in self.newest.brokers().filter_map(|old| Some((old, image.broker(old.id)?))) {
            if (old.epoch, old.state) != (new.epoch, new.state) {
                tracing::info!("broker {} is {:?} in {:?}", new.id, new.state, new.epoch);
            }
            if old.epoch != new.epoch {
                note(State::BrokerRegistered, new.id);
            } else if old.state != new.state && new.state == BrokerState::Resigned {
                note(State::BrokerResigned, new.id);
            }
        }
        (self.newest, self.first_to_know) = (image.clone(), node);
        Ok(())
    }

    pub(super) fn newest(&self) -> &Image {
        &self.newest
    }

    /// A broker's latest start, once that has told the controller what is wrong with its logs.
    pub(super) fn trusted_epoch(&self, node: BrokerId) -> Option<BrokerEpoch> {
        self.newest.broker(node).map(|broker| broker.epoch).filter(|epoch| self.activated.contains(&(node, *epoch)))
    }
}

fn check_step((old_term, old): &(u64, Image), (new_term, new): &(u64, Image)) -> Verdict {
    demand!(old_term <= new_term, "the term of the metadata log falls from {old_term} to {new_term}");
    demand!(old.next_producer_id() <= new.next_producer_id(), "producer ids would be given out again");
    for broker in old.brokers() {
        let Some(later) = new.broker(broker.id) else { return Err(format!("broker {} is forgotten", broker.id)) };
        let is_same_start = later.incarnation == broker.incarnation;
        let is_sound = if is_same_start { later.epoch == broker.epoch } else { later.epoch > broker.epoch };
        demand!(is_sound, "the epoch of broker {} does not rise exactly when it starts", broker.id);
    }
    Ok(())
}
