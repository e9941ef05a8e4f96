//! The elections and ISR changes among some records, counted as they are applied.

use ringmill_wire::{BrokerId, PartitionId};

use super::Partition;

/// The changes of one kind.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    /// How many there were.
    pub count: u64,
    /// The first one's partition, and the broker that it concerns.
    pub first: Option<(PartitionId, BrokerId)>,
}

impl Tally {
    fn note(&mut self, id: PartitionId, broker: Option<BrokerId>) {
        if let Some(broker) = broker {
            self.count += 1;
            self.first.get_or_insert((id, broker));
        }
    }
}

/// What some records did to leaders and ISRs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Turnover {
    /// A partition got a new leader.
    pub elections: Tally,
    /// That leader was in neither the ISR nor the ELR, and is not the only replica.
    pub unclean_elections: Tally,
    /// An ISR lost a member.
    pub isr_shrinks: Tally,
    /// An ISR gained a member.
    pub isr_expands: Tally,
}

impl Turnover {
    pub(super) fn note(&mut self, id: PartitionId, old: &Partition, new: &Partition) {
        let elected = Some(new.leader).filter(|leader| ![old.leader, BrokerId::NONE].contains(leader));
        self.elections.note(id, elected);
        // A crash takes even a lone replica out of the ELR, but no other log could hold what its own lacks.
        let may_lag =
            |leader: &BrokerId| old.replicas.len() > 1 && !old.isr.contains(leader) && !old.elr.contains(leader);
        self.unclean_elections.note(id, elected.filter(may_lag));
        self.isr_shrinks.note(id, old.isr.iter().copied().find(|member| !new.isr.contains(member)));
        self.isr_expands.note(id, new.isr.iter().copied().find(|member| !old.isr.contains(member)));
    }
}
