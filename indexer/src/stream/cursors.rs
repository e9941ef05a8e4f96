//! Where each partition is to be fetched from next, and what the brokers' answers mean for that.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use ringmill_wire::ErrorCode;
use ringmill_wire::fetch::IsolationLevel;
use ringmill_wire::messages::fetch_response::PartitionData;

use super::batches::{Polled, Stretch};
use super::layout::{Layout, Leader};
use super::{LeaderEpochs, Offsets, PartitionKey, StreamError};

/// How long a topic must stay gone, or a log stay short, before it is believed. Metadata spreads in far less.
const DOUBT: Duration = Duration::from_secs(2);

/// What a fetch asks of one partition.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Wanted {
    pub key: PartitionKey,
    pub offset: i64,
    pub leader_epoch: i32,
    pub last_epoch: i32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Fetching,
    /// Waits for new metadata.
    Lost,
    /// Waits for the partition's bounds.
    OutOfRange,
}

struct Cursor {
    position: i64,
    /// Of the batch before `position`, or -1. The leader checks by it that its log is the one that was read.
    last_epoch: i32,
    leader: Option<Leader>,
    state: State,
    /// The turn at which it last gave something.
    served: u64,
    trouble: Option<String>,
    gone_since: Option<Instant>,
    short_since: Option<Instant>,
}

impl Cursor {
    fn broker(&self) -> Option<&Leader> {
        self.leader.as_ref().filter(|_| self.state == State::Fetching)
    }

    fn stumble(&mut self, error: StreamError) -> Result<(), StreamError> {
        (self.state, self.trouble) = (State::Lost, Some(error.to_string()));
        if error.is_passing() { Ok(()) } else { Err(error) }
    }
}

/// An error from any method is fatal.
pub(super) struct Cursors {
    cursors: BTreeMap<PartitionKey, Cursor>,
    isolation: IsolationLevel,
    turn: u64,
}

impl Cursors {
    pub fn new(positions: &Offsets, leader_epochs: &LeaderEpochs, isolation: IsolationLevel) -> Self {
        let cursor = |key, position| Cursor {
            position,
            last_epoch: leader_epochs.get(key).copied().unwrap_or(-1),
            leader: None,
            state: State::Lost,
            served: 0,
            trouble: None,
            gone_since: None,
            short_since: None,
        };
        Self {
            cursors: positions.iter().map(|(key, at)| (key.clone(), cursor(key, *at))).collect(),
            isolation,
            turn: 0,
        }
    }

    /// The brokers that there is something to ask of.
    pub fn brokers(&self) -> BTreeSet<Arc<str>> {
        self.cursors.values().filter_map(|cursor| Some(cursor.broker()?.address.clone())).collect()
    }

    /// Whether a partition waits for metadata or for its bounds.
    pub fn is_stalled(&self) -> bool {
        self.cursors.values().any(|cursor| cursor.state != State::Fetching)
    }

    pub fn out_of_range(&self) -> Vec<PartitionKey> {
        self.cursors.iter().filter(|(_, it)| it.state == State::OutOfRange).map(|(key, _)| key.clone()).collect()
    }

    /// Why some partition's last attempt failed.
    pub fn trouble(&self) -> Option<&str> {
        self.cursors.values().find_map(|cursor| cursor.trouble.as_deref())
    }

    /// The next fetch from `broker`. Those that waited longest come first, since a broker fills its response in
    /// order, and exceeds the size limits only for the first batch.
    pub fn wanted(&self, broker: &str) -> Vec<Wanted> {
        let mut wanted = Vec::new();
        for (key, cursor) in &self.cursors {
            let Some(leader) = cursor.broker().filter(|leader| *leader.address == *broker) else { continue };
            let (offset, leader_epoch, last_epoch) = (cursor.position, leader.epoch, cursor.last_epoch);
            wanted.push((cursor.served, Wanted { key: key.clone(), offset, leader_epoch, last_epoch }));
        }
        wanted.sort_by_key(|(served, _)| *served);
        wanted.into_iter().map(|(_, wanted)| wanted).collect()
    }

    pub fn handle_layout(&mut self, now: Instant, layout: Result<&Layout, &StreamError>) -> Result<(), StreamError> {
        for (key, cursor) in &mut self.cursors {
            let leader = layout.map_err(Clone::clone).and_then(|layout| layout.leader(key));
            // Its shorter log would pass for a truncation.
            let is_deposed = leader.as_ref().is_ok_and(|leader| (0..cursor.last_epoch).contains(&leader.epoch));
            let deposed = || StreamError::Unavailable(format!("only a former leader of {key} is known"));
            match if is_deposed { Err(deposed()) } else { leader } {
                Ok(leader) => {
                    if cursor.leader.as_ref().is_none_or(|known| known.epoch <= leader.epoch) {
                        cursor.leader = Some(leader.clone());
                    }
                    cursor.gone_since = None;
                    if cursor.state == State::Lost {
                        cursor.state = State::Fetching;
                    }
                }
                Err(gone @ (StreamError::Missing { .. } | StreamError::Recreated { .. })) => {
                    let error = doubted(&mut cursor.gone_since, now, gone);
                    cursor.stumble(error)?;
                }
                // A leader that still answers is better than no word of it.
                Err(error) if error.is_passing() && cursor.state != State::Lost => {}
                Err(error) => cursor.stumble(error)?,
            }
        }
        Ok(())
    }

    /// Takes a leader's answer for one partition, and adds what it gave to `polled`, even if it ends in an error.
    pub fn handle_answer(
        &mut self,
        wanted: &Wanted,
        answer: Result<&PartitionData, StreamError>,
        polled: &mut Polled,
    ) -> Result<(), StreamError> {
        let Some(cursor) = self.cursors.get_mut(&wanted.key) else { return Ok(()) };
        // A former leader's answer can come after its successor was asked.
        if cursor.position != wanted.offset || cursor.broker().is_none_or(|it| it.epoch != wanted.leader_epoch) {
            return Ok(());
        }
        let data = match answer {
            Ok(data) => data,
            Err(error) => return cursor.stumble(error),
        };
        let (key, offset) = (&wanted.key, wanted.offset);
        match ErrorCode::from_code(data.error_code) {
            ErrorCode::None => {}
            ErrorCode::OffsetOutOfRange => {
                (cursor.state, cursor.trouble) = (State::OutOfRange, Some(format!("{key} has no offset {offset}")));
                return Ok(());
            }
            ErrorCode::CorruptMessage => {
                let cause = "the broker cannot read it".to_owned();
                return Err(StreamError::Corrupt { partition: key.clone(), offset, cause });
            }
            code => return cursor.stumble(StreamError::of_code(key, code)),
        }
        if data.diverging_epoch.end_offset >= 0 {
            let end = data.diverging_epoch.end_offset.min(offset);
            return Err(StreamError::Truncated { partition: key.clone(), wanted: offset, end });
        }
        (cursor.trouble, cursor.short_since) = (None, None);
        let Some(records) = data.records.as_ref().filter(|records| !records.is_empty()) else { return Ok(()) };
        let aborted = data.aborted_transactions.as_deref().filter(|_| self.isolation == IsolationLevel::ReadCommitted);
        let (stretch, corruption) = Stretch::sift(key, offset, records, aborted.unwrap_or_default());
        if stretch.end > offset {
            self.turn += 1;
            (cursor.position, cursor.last_epoch, cursor.served) = (stretch.end, stretch.last_epoch, self.turn);
            polled.stretches.push_back(stretch);
        }
        corruption.map_or(Ok(()), Err)
    }

    /// Takes the first offset and the high watermark of a partition whose position was out of range.
    pub fn handle_bounds(
        &mut self,
        now: Instant,
        key: &PartitionKey,
        bounds: Result<(i64, i64), StreamError>,
    ) -> Result<(), StreamError> {
        let Some(cursor) = self.cursors.get_mut(key) else { return Ok(()) };
        let (partition, wanted) = (key.clone(), cursor.position);
        let error = match bounds {
            Ok((earliest, latest)) if wanted < earliest => {
                StreamError::OutOfRange { partition, wanted, earliest, latest }
            }
            Ok((_, end)) if wanted > end => {
                doubted(&mut cursor.short_since, now, StreamError::Truncated { partition, wanted, end })
            }
            Ok(_) => {
                // A leader also says "out of range" when it has no record of our last epoch.
                (cursor.state, cursor.last_epoch, cursor.short_since) = (State::Lost, -1, None);
                return Ok(());
            }
            // These are for `handle_layout` to confirm.
            Err(gone @ (StreamError::Missing { .. } | StreamError::Recreated { .. })) => {
                StreamError::Unavailable(gone.to_string())
            }
            Err(error) => error,
        };
        cursor.stumble(error)
    }
}

/// The error, which counts as passing until it has lasted.
fn doubted(since: &mut Option<Instant>, now: Instant, error: StreamError) -> StreamError {
    if now < *since.get_or_insert(now) + DOUBT { StreamError::Unavailable(error.to_string()) } else { error }
}

#[cfg(test)]
mod tests {
    use ringmill_wire::TopicId;
    use ringmill_wire::messages::fetch_response::EpochEndOffset;

    use super::super::batches::tests::plain;
    use super::*;

    fn key(partition: i32) -> PartitionKey {
        PartitionKey::of_events(partition)
    }

    fn lead(cursors: &mut Cursors, leaders: &[(&str, i32)]) {
        cursors.handle_layout(Instant::now(), Ok(&Layout::of_events(key(0).id, leaders))).unwrap();
    }

    /// Each partition is at offset 10.
    fn led_by(leaders: &[(&str, i32)]) -> Cursors {
        let positions = (0..).zip(leaders).map(|(partition, _)| (key(partition), 10)).collect();
        let mut cursors = Cursors::new(&positions, &LeaderEpochs::new(), IsolationLevel::ReadCommitted);
        lead(&mut cursors, leaders);
        cursors
    }

    fn records(bytes: Vec<u8>) -> PartitionData {
        PartitionData::default().with_records(Some(bytes.into()))
    }

    fn refusal(code: ErrorCode) -> PartitionData {
        PartitionData::default().with_error_code(code.code())
    }

    /// Answers the first partition of the next fetch from `a`.
    fn answer(cursors: &mut Cursors, data: &PartitionData) -> Result<(), StreamError> {
        cursors.handle_answer(&cursors.wanted("a")[0], Ok(data), &mut Polled::default())
    }

    #[test]
    fn a_partition_that_was_served_goes_last_and_one_with_half_a_batch_does_not() {
        let mut cursors = led_by(&[("a", 3); 3]);
        answer(&mut cursors, &records(plain(10, 2))).unwrap();
        answer(&mut cursors, &records(plain(10, 9)[..70].to_vec())).unwrap();
        let order: Vec<_> = cursors.wanted("a").iter().map(|it| (it.key.partition, it.offset, it.last_epoch)).collect();
        assert_eq!(order, [(1, 10, -1), (2, 10, -1), (0, 12, 3)]);
    }

    #[test]
    fn a_partition_follows_its_leader_and_never_goes_back_to_an_older_one() {
        let mut cursors = led_by(&[("a", 3), ("c", 3)]);
        answer(&mut cursors, &refusal(ErrorCode::NotLeaderOrFollower)).unwrap();
        assert!(cursors.is_stalled() && cursors.trouble().is_some());
        assert_eq!(cursors.brokers(), ["c".into()].into());

        lead(&mut cursors, &[("b", 4), ("c", 3)]);
        lead(&mut cursors, &[("a", 3), ("c", 3)]);
        assert_eq!(cursors.brokers(), ["b".into(), "c".into()].into());
        cursors.handle_answer(&cursors.wanted("b")[0], Ok(&records(Vec::new())), &mut Polled::default()).unwrap();
        assert_eq!(cursors.trouble(), None);
    }

    #[test]
    fn the_late_answer_of_a_former_leader_is_not_read_again() {
        let (mut cursors, mut polled) = (led_by(&[("a", 3)]), Polled::default());
        let late = cursors.wanted("a");
        lead(&mut cursors, &[("b", 4)]);
        cursors.handle_answer(&cursors.wanted("b")[0], Ok(&records(plain(10, 2))), &mut polled).unwrap();
        cursors.handle_answer(&late[0], Ok(&records(plain(10, 2))), &mut polled).unwrap();
        assert_eq!(polled.stretches.len(), 1);
    }

    #[test]
    fn a_leader_from_before_the_stored_epoch_is_not_asked() {
        let (positions, epochs) = ([(key(0), 10)].into(), [(key(0), 6)].into());
        let mut cursors = Cursors::new(&positions, &epochs, IsolationLevel::ReadCommitted);
        lead(&mut cursors, &[("a", 5)]);
        assert!(cursors.brokers().is_empty() && cursors.trouble().is_some_and(|it| it.contains("former leader")));
        lead(&mut cursors, &[("b", 6)]);
        assert_eq!(cursors.brokers(), ["b".into()].into());
    }

    #[test]
    fn a_diverging_epoch_is_a_truncation() {
        let diverging = EpochEndOffset::default().with_epoch(2).with_end_offset(7);
        let outcome = answer(&mut led_by(&[("a", 3)]), &PartitionData::default().with_diverging_epoch(diverging));
        assert_eq!(outcome, Err(StreamError::Truncated { partition: key(0), wanted: 10, end: 7 }));
    }

    #[test]
    fn the_first_fetch_names_the_stored_leader_epoch() {
        let (positions, epochs) = ([(key(0), 110), (key(1), 7)].into(), [(key(0), 5)].into());
        let mut cursors = Cursors::new(&positions, &epochs, IsolationLevel::ReadCommitted);
        lead(&mut cursors, &[("a", 6); 2]);
        assert_eq!(cursors.wanted("a").iter().map(|it| it.last_epoch).collect::<Vec<_>>(), [5, -1]);

        let diverging = EpochEndOffset::default().with_epoch(4).with_end_offset(120);
        let outcome = answer(&mut cursors, &PartitionData::default().with_diverging_epoch(diverging));
        assert_eq!(outcome, Err(StreamError::Truncated { partition: key(0), wanted: 110, end: 110 }));
    }

    #[test]
    fn a_position_below_the_start_is_a_loss_at_once() {
        let mut cursors = led_by(&[("a", 3)]);
        answer(&mut cursors, &refusal(ErrorCode::OffsetOutOfRange)).unwrap();
        assert_eq!(cursors.out_of_range(), [key(0)]);
        let lost = StreamError::OutOfRange { partition: key(0), wanted: 10, earliest: 15, latest: 20 };
        assert_eq!(cursors.handle_bounds(Instant::now(), &key(0), Ok((15, 20))), Err(lost));
    }

    #[test]
    fn a_position_past_the_end_is_a_truncation_only_if_it_stays_so() {
        let (mut cursors, now) = (led_by(&[("a", 3)]), Instant::now());
        let mut ends_at = |end, now| cursors.handle_bounds(now, &key(0), Ok((0, end)));
        assert_eq!(ends_at(8, now), Ok(()));
        assert_eq!(ends_at(10, now + DOUBT), Ok(()));
        assert_eq!(ends_at(8, now + DOUBT), Ok(()));
        assert_eq!(ends_at(8, now + 2 * DOUBT), Err(StreamError::Truncated { partition: key(0), wanted: 10, end: 8 }));
    }

    #[test]
    fn a_topic_counts_as_recreated_only_if_it_stays_so() {
        let (mut cursors, now) = (led_by(&[("a", 3)]), Instant::now());
        let other = Layout::of_events(TopicId::from_random(2), &[("a", 0)]);
        assert_eq!(cursors.handle_layout(now, Ok(&other)), Ok(()));
        assert!(cursors.brokers().is_empty());
        lead(&mut cursors, &[("a", 3)]);
        assert_eq!(cursors.handle_layout(now + DOUBT, Ok(&other)), Ok(()));
        assert!(matches!(cursors.handle_layout(now + 2 * DOUBT, Ok(&other)), Err(StreamError::Recreated { .. })));
    }
}
