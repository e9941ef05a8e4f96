//! A log as a plain list of what was written at each offset, and a consumer that filters as Kafka's does.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use ringmill_log::batch::{BatchBuilder, batches, for_each_record, read_marker};
use ringmill_log::transaction::{Outcome, Producer};
use ringmill_log::{AppendError, Entry, Log, Offset, ReadLimits};
use ringmill_wire::ProducerId;

use super::{builder, marker, producer, write};
use crate::rig::Process;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Content {
    pub key: u8,
    pub is_tombstone: bool,
    /// No other record of a history has it.
    pub timestamp: i64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Event {
    Plain(Content),
    /// With its sequence number.
    Transactional(Producer, i32, Content),
    Marker(Producer, Outcome),
}

impl Event {
    pub fn producer(&self) -> Option<Producer> {
        match *self {
            Self::Plain(_) => None,
            Self::Transactional(producer, ..) | Self::Marker(producer, _) => Some(producer),
        }
    }

    fn content(&self) -> Option<Content> {
        match *self {
            Self::Plain(content) | Self::Transactional(.., content) => Some(content),
            Self::Marker(..) => None,
        }
    }
}

pub type Shown = BTreeMap<usize, Content>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct History(pub Vec<Event>);

impl History {
    /// Appends a batch for each word. A digit names the transaction's producer. Each letter is a record's key, and a
    /// capital a tombstone. `+` commits and `-` aborts, and with `!` the marker raises the epoch.
    pub async fn try_play(&mut self, log: &Log, script: &str) -> Result<(), AppendError> {
        for word in script.split_whitespace() {
            let rest = word.trim_start_matches(|letter: char| letter.is_ascii_digit());
            let id = word[..word.len() - rest.len()].parse().ok().map(ProducerId);
            let timestamp = self.0.len() as i64;
            match (id, rest.trim_end_matches('!')) {
                (Some(id), "+") => self.end(log, id, Outcome::Commit, rest.ends_with('!'), timestamp).await?,
                (Some(id), "-") => self.end(log, id, Outcome::Abort, rest.ends_with('!'), timestamp).await?,
                _ => self.write(log, id, rest.as_bytes(), timestamp).await?,
            }
        }
        Ok(())
    }

    pub async fn play(&mut self, log: &Log, script: &str) {
        self.try_play(log, script).await.expect("the log takes the batches");
    }

    /// The producer goes on from the sequence number that the log has for it, so that one which was forgotten can too.
    pub async fn write(
        &mut self,
        log: &Log,
        id: Option<ProducerId>,
        keys: &[u8],
        first_timestamp: i64,
    ) -> Result<(), AppendError> {
        let sender = id.map(|id| self.incarnation(id));
        let known = log.producers().into_iter().find(|known| Some(known.producer) == sender);
        let sequence = known.map_or(0, |known| known.last_sequence + 1);
        let mut batch = sender.map_or_else(BatchBuilder::default, |sender| builder(sender, sequence).transactional());
        for (place, letter) in (0..).zip(keys) {
            let (key, is_tombstone) = (letter.to_ascii_lowercase(), letter.is_ascii_uppercase());
            let content = Content { key, is_tombstone, timestamp: first_timestamp + i64::from(place) };
            batch.push(content.timestamp, Some(&[key]), (!is_tombstone).then_some(&[key; 31]));
            self.0.push(sender.map_or(Event::Plain(content), |it| Event::Transactional(it, sequence + place, content)));
        }
        write(log, batch.finish_valid()).await.map(|appended| assert!(!appended.is_duplicate))
    }

    pub async fn end(
        &mut self,
        log: &Log,
        id: ProducerId,
        outcome: Outcome,
        raises_epoch: bool,
        timestamp: i64,
    ) -> Result<(), AppendError> {
        let ender = producer(id.0, self.incarnation(id).epoch + i16::from(raises_epoch));
        self.0.push(Event::Marker(ender, outcome));
        log.append(Entry::marker(marker(ender, outcome), timestamp)).await.map(drop)
    }

    fn events_of(&self, id: ProducerId) -> impl DoubleEndedIterator<Item = (usize, &Event)> {
        self.0.iter().enumerate().filter(move |(_, event)| event.producer().is_some_and(|it| it.id == id))
    }

    fn incarnation(&self, id: ProducerId) -> Producer {
        self.events_of(id).next_back().and_then(|(_, event)| event.producer()).unwrap_or(producer(id.0, 0))
    }

    /// For each offset, where its fate was decided and how. `None` while its transaction is open.
    fn fates(&self) -> Vec<Option<(usize, Outcome)>> {
        let mut next_markers = BTreeMap::new();
        let fate = |(offset, event): (usize, &Event)| match *event {
            Event::Plain(_) => Some((offset, Outcome::Commit)),
            Event::Transactional(producer, ..) => next_markers.get(&producer.id).copied(),
            Event::Marker(producer, outcome) => {
                next_markers.insert(producer.id, (offset, outcome));
                Some((offset, outcome))
            }
        };
        let mut fates: Vec<_> = self.0.iter().enumerate().rev().map(fate).collect();
        fates.reverse();
        fates
    }

    pub fn open_producers(&self) -> BTreeSet<ProducerId> {
        let open = self.0.iter().zip(self.fates()).filter(|(_, fate)| fate.is_none());
        open.filter_map(|(event, _)| Some(event.producer()?.id)).collect()
    }

    /// It is one offset, unless the log may have lost track of records that lie below its start.
    fn stable_offsets(&self, start: usize, high_watermark: usize) -> RangeInclusive<usize> {
        let fates = self.fates();
        let is_unstable = |offset: &usize| fates[*offset].is_none_or(|(marker, _)| marker >= high_watermark);
        let first_from = |from| (from..high_watermark).find(is_unstable).unwrap_or(high_watermark).max(start);
        first_from(0)..=first_from(start)
    }

    fn committed(&self) -> Shown {
        let fated = self.0.iter().zip(self.fates()).enumerate();
        let committed = fated.filter(|(_, (_, fate))| matches!(fate, Some((_, Outcome::Commit))));
        committed.filter_map(|(offset, (event, _))| Some((offset, event.content()?))).collect()
    }

    /// A log that has this whole history shows exactly its committed records. If it `is_compacted`, it shows some of
    /// them, and the same table.
    pub async fn check(&self, process: &Process, log: &Log, high_watermark: Offset, is_compacted: bool) -> Shown {
        let (start, stable) = (log.start_offset().0 as usize, log.stable_offset(high_watermark).0 as usize);
        let expected = self.stable_offsets(start, high_watermark.0 as usize);
        assert!(expected.contains(&stable), "the stable offset is {stable}, and not in {expected:?}");
        let shown = self.check_nothing_aborted(process, log, high_watermark).await;
        let mut committed = self.committed();
        committed.retain(|offset, _| (start..stable).contains(offset));
        assert_eq!(table(&shown), table(&committed));
        assert!(is_compacted || shown == committed, "{shown:?} is not {committed:?}");
        shown
    }

    /// As [`History::check`] at the log's end, with the producers too. Returns the offsets that are shown.
    pub async fn check_all(&self, process: &Process, log: &Log, is_compacted: bool) -> Vec<usize> {
        assert_eq!(log.end_offset().0 as usize, self.0.len());
        self.check_producers(log, if is_compacted { self.0.len() } else { log.start_offset().0 as usize });
        self.check(process, log, log.end_offset(), is_compacted).await.into_keys().collect()
    }

    /// For a log that has only a prefix of this history.
    pub async fn check_nothing_aborted(&self, process: &Process, log: &Log, high_watermark: Offset) -> Shown {
        let (committed, mut shown) = (self.committed(), Shown::new());
        for max_bytes in [0, 250, usize::MAX] {
            shown = consume(process, log, log.start_offset(), high_watermark, max_bytes).await;
            shown.iter().for_each(|(offset, content)| assert_eq!(committed.get(offset), Some(content), "at {offset}"));
        }
        let from = log.start_offset() + (process.rt.random_u64() % (self.0.len() as u64 + 1)) as i64;
        let rest = consume(process, log, from, high_watermark, 400).await;
        assert_eq!(rest, shown.clone().split_off(&(from.0 as usize)), "from {from}");
        shown
    }

    /// The log has the epoch and the sequence number of each producer whose last record lies at `from` or past it.
    pub fn check_producers(&self, log: &Log, from: usize) {
        let known: BTreeMap<_, _> = log.producers().into_iter().map(|it| (it.producer, it.last_sequence)).collect();
        let ids: BTreeSet<_> = self.0.iter().filter_map(|event| Some(event.producer()?.id)).collect();
        assert!(known.keys().all(|producer| ids.contains(&producer.id)), "{known:?}");
        for id in ids {
            let latest = self.incarnation(id);
            let last_record = self.events_of(id).rev().find_map(|(offset, event)| match *event {
                Event::Transactional(sender, sequence, _) if sender == latest => Some((offset, sequence)),
                _ => None,
            });
            let last_marker = self.events_of(id).next_back().map(|(offset, _)| (offset, -1));
            if let Some((_, sequence)) = last_record.or(last_marker).filter(|(offset, _)| *offset >= from) {
                assert_eq!(known.get(&latest), Some(&sequence), "{latest:?} in {known:?}");
            }
        }
    }
}

fn table(records: &Shown) -> BTreeMap<u8, i64> {
    let newest: BTreeMap<_, _> = records.values().map(|content| (content.key, content)).collect();
    newest.into_iter().filter(|(_, it)| !it.is_tombstone).map(|(key, content)| (key, content.timestamp)).collect()
}

/// Reads up to the stable offset. A listed transaction hides its producer's batches until an abort marker.
pub async fn consume(process: &Process, log: &Log, from: Offset, high_watermark: Offset, max_bytes: usize) -> Shown {
    let (limits, mut next) = (ReadLimits { max_bytes, below: log.stable_offset(high_watermark) }, from);
    let mut shown = Shown::new();
    while next < limits.below {
        let Some((records, mut listed)) = log.read_committed(next, limits).await.expect("the log can be read") else {
            break;
        };
        let (bytes, mut hidden) = (records.read(&process.rt).await.expect("the disk is sound"), BTreeSet::new());
        for batch in batches(&bytes).map(|batch| batch.expect("a header is valid")) {
            let header = batch.header;
            assert!(header.last_offset() >= next && header.last_offset() < limits.below);
            let begun = listed.extract_if(.., |aborted| aborted.first_offset <= header.last_offset());
            hidden.extend(begun.map(|aborted| aborted.producer_id));
            let is_hidden = header.is_transactional() && hidden.contains(&header.producer_id);
            if read_marker(batch.bytes).is_some_and(|marker| marker.outcome == Outcome::Abort) {
                hidden.remove(&header.producer_id);
            } else if !header.is_control() && !is_hidden {
                for_each_record(batch.bytes, |record| {
                    let (key, timestamp) = (record.key.expect("all have keys")[0], record.timestamp);
                    let content = Content { key, is_tombstone: record.value.is_none(), timestamp };
                    shown.extend((record.offset >= from).then_some((record.offset.0 as usize, content)));
                })
                .expect("the batch is valid");
            }
            next = header.last_offset() + 1;
        }
    }
    shown
}
