//! What the members of one group were assigned, and the offsets that were committed and read.

use std::collections::BTreeMap;

use super::{Fate, Fates, Finding, NEVER, Register, Sighting, Tick, flag};

#[derive(Clone, Debug, Default)]
pub struct GroupHistory {
    pub name: &'static str,
    /// Each partition of each assignment that a member was told, and when.
    pub claims: Vec<(Owner, i32, Tick)>,
    /// By the tick at which each was sent, which is also its metadata. None is sent twice.
    pub commits: BTreeMap<Tick, OffsetCommit>,
    pub reads: Vec<OffsetRead>,
    /// When no request was on its way any more, and every transaction should have been over.
    pub quiet_since: Option<Tick>,
    /// Each read that was put off for an open transaction.
    pub unstable_reads: Vec<Tick>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Owner {
    /// Its instance id, or else its member id.
    pub name: String,
    /// Or its member epoch.
    pub generation: i32,
}

#[derive(Clone, Debug)]
pub struct OffsetCommit {
    pub partition: i32,
    pub offset: i64,
    pub owner: Option<Owner>,
    pub transaction: Option<Tick>,
    pub answer: CommitAnswer,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CommitAnswer {
    Unknown,
    Refused,
    Accepted(Tick),
}

#[derive(Clone, Copy, Debug)]
pub struct OffsetRead {
    pub partition: i32,
    /// The commit, and its offset.
    pub found: Option<(Tick, i64)>,
    /// One that does not ask for stable offsets may miss a transaction whose marker is on its way.
    pub is_stable: bool,
    pub asked: Tick,
    pub answered: Tick,
}

impl GroupHistory {
    pub(super) fn sightings(&self) -> impl Iterator<Item = Sighting<'_>> {
        self.reads.iter().filter_map(|read| {
            let (serial, offset) = read.found?;
            let transaction = self.commits.get(&serial)?.transaction?;
            Some(Sighting { transaction, fate: Fate::Committed, at: read.answered, place: (self.name, offset) })
        })
    }

    pub(super) fn check(&self, fates: &Fates) -> Finding {
        self.check_owners()?;
        self.reads.iter().try_for_each(|read| self.check_origin(read))?;
        let late = self.unstable_reads.iter().find(|asked| **asked > self.quiet_since.unwrap_or(NEVER));
        flag!(StuckStableOffset if late.is_some(), "an offset is still unstable at {late:?}");

        // Of two commits the later in the log counts, so each takes effect as it is written. Until its transaction
        // ends, no stable read can tell.
        let mut registers = BTreeMap::<i32, Register>::new();
        for (&serial, commit) in self.commits.iter().filter(|(_, it)| fates.of(it.transaction) == Fate::Committed) {
            let register = registers.entry(commit.partition).or_default();
            register.send(serial as i64, serial);
            if let CommitAnswer::Accepted(at) = commit.answer {
                register.acknowledge(serial as i64, at);
            }
        }
        let has_transactions = self.commits.values().any(|commit| commit.transaction.is_some());
        for read in self.reads.iter().filter(|read| read.is_stable || !has_transactions) {
            let serial = read.found.map(|(serial, _)| serial as i64);
            registers.entry(read.partition).or_default().read(serial, read.asked, read.answered);
        }
        registers.values().try_for_each(Register::check)
    }

    /// Where the last stable read left a partition's consumers.
    pub(super) fn last_position(&self, partition: i32) -> i64 {
        let last = self.reads.iter().rfind(|read| read.is_stable && read.partition == partition);
        last.and_then(|read| read.found).map_or(0, |(_, offset)| offset)
    }

    fn check_owners(&self) -> Finding {
        let mut owners = BTreeMap::new();
        for (Owner { name, generation }, partition, _) in &self.claims {
            let first = *owners.entry((generation, partition)).or_insert(name);
            flag!(TwoOwners if first != name, "{first} and {name} own partition {partition} in generation {generation}");
        }
        for (sent, commit) in
            self.commits.iter().filter(|(_, commit)| matches!(commit.answer, CommitAnswer::Accepted(_)))
        {
            let Some(owner) = &commit.owner else { continue };
            let successor = self.claims.iter().find(|(other, partition, at)| {
                *partition == commit.partition
                    && other.name != owner.name
                    && other.generation > owner.generation
                    && at < sent
            });
            flag!(StaleGeneration if successor.is_some(), "{commit:?} was sent at {sent}, after {successor:?}");
        }
        Ok(())
    }

    fn check_origin(&self, read: &OffsetRead) -> Finding {
        let Some((serial, offset)) = read.found else { return Ok(()) };
        let commit = self.commits.get(&serial).filter(|it| (it.partition, it.offset) == (read.partition, offset));
        flag!(Unsent if commit.is_none(), "{read:?}");
        flag!(RefusedWrite if commit.is_some_and(|commit| commit.answer == CommitAnswer::Refused), "{read:?}");
        Ok(())
    }
}
