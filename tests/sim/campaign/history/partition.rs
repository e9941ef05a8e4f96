//! The checks of one partition's history.

use std::collections::BTreeMap;

use ringmill_net::client::FetchedRecord;
use ringmill_wire::{LeaderEpoch, Offset};

use super::{
    Fate, Fates, FinalCopy, Finding, NEVER, Outcome, PartitionHistory, Polled, SERIAL_HEADER, Sent, Sighting, Tick,
    flag,
};
use crate::harness::Reading;

/// The serial of the record that is known to be at each offset.
pub(super) type Placements = BTreeMap<Offset, Tick>;

pub(super) struct Acknowledgement {
    pub(super) serial: Tick,
    pub(super) offset: Offset,
    at: Tick,
    epoch: LeaderEpoch,
}

fn serial_of(record: &FetchedRecord) -> Option<Tick> {
    let (_, value) = record.headers.iter().find(|(name, _)| name == SERIAL_HEADER)?;
    Some(Tick::from_be_bytes(value.as_deref()?.try_into().ok()?))
}

impl PartitionHistory {
    pub fn acknowledged(&self) -> usize {
        self.acknowledgements().count()
    }

    pub(super) fn check(&self, fates: &Fates) -> Finding {
        self.records_read().try_for_each(|record| self.check_origin(record))?;
        let placements = self.placements()?;
        self.check_for_duplicates(&placements)?;
        self.check_order()?;
        self.polls.iter().try_for_each(|poll| self.check_poll(poll))?;
        self.check_lookups()?;
        self.check_start()?;
        self.copies.iter().try_for_each(|copy| match self.is_compacted {
            true => self.check_keys(copy, &placements, fates),
            false => check_for_losses(copy, &placements),
        })
    }

    /// What readers of committed records learnt of transactions.
    pub(super) fn sightings(&self) -> impl Iterator<Item = Sighting<'_>> {
        let polls = self.polls.iter().filter(|poll| poll.stable_offset.is_some());
        let copies = self.copies.iter().map(|copy| (&copy.reading, NEVER));
        let readings = polls.map(|poll| (&poll.reading, poll.answered)).chain(copies);
        readings.flat_map(move |(reading, at)| {
            reading.records.iter().filter_map(move |record| {
                let sent = self.sent_as(record).filter(|sent| !self.is_stray_duplicate(sent, record.offset))?;
                let fate = if reading.aborted.contains(&record.offset) { Fate::Aborted } else { Fate::Committed };
                Some(Sighting { transaction: sent.transaction?, fate, at, place: (&self.name, record.offset.0) })
            })
        })
    }

    /// A replica that has forgotten a producer takes a late copy of its batch for new. Under the explicit protocol that
    /// can be after the batch's transaction, which it is then no part of.
    fn is_stray_duplicate(&self, sent: &Sent, at: Offset) -> bool {
        self.start_moves() && matches!(sent.outcome, Outcome::Acknowledged { offset, .. } if offset < at)
    }

    pub(super) fn sent_as(&self, record: &FetchedRecord) -> Option<&Sent> {
        self.sends.get(&serial_of(record)?)
    }

    pub(super) fn acknowledgements(&self) -> impl Iterator<Item = Acknowledgement> {
        self.sends.iter().filter_map(|(&serial, sent)| match sent.outcome {
            Outcome::Acknowledged { offset, at, epoch } => Some(Acknowledgement { serial, offset, at, epoch }),
            Outcome::Unknown | Outcome::Refused => None,
        })
    }

    fn records_read(&self) -> impl Iterator<Item = &FetchedRecord> {
        self.readings().flat_map(|reading| &reading.records)
    }

    fn readings(&self) -> impl Iterator<Item = &Reading> {
        self.polls.iter().map(|poll| &poll.reading).chain(self.copies.iter().map(|copy| &copy.reading))
    }

    fn start_moves(&self) -> bool {
        self.expires || self.deletion_asked > Offset(0)
    }

    fn check_origin(&self, record: &FetchedRecord) -> Finding {
        let sent = self.sent_as(record);
        let is_intact = sent.is_some_and(|sent| {
            let FetchedRecord { offset: _, timestamp, key, value, headers } = &sent.record;
            (timestamp, key, value, headers) == (&record.timestamp, &record.key, &record.value, &record.headers)
        });
        flag!(Unsent if !is_intact, "{record:?}");
        flag!(RefusedWrite if sent.is_some_and(|sent| sent.outcome == Outcome::Refused), "at {}", record.offset);
        Ok(())
    }

    fn placements(&self) -> Finding<Placements> {
        let read = self.records_read().filter_map(|record| Some((record.offset, serial_of(record)?)));
        let mut placements = Placements::new();
        for (offset, serial) in self.acknowledgements().map(|ack| (ack.offset, ack.serial)).chain(read) {
            let first = *placements.entry(offset).or_insert(serial);
            flag!(InconsistentOffset if first != serial, "records {first} and {serial} are both at {offset}");
        }
        for marker in self.readings().flat_map(|reading| &reading.markers) {
            flag!(InconsistentOffset if placements.contains_key(marker), "a marker and a record are both at {marker}");
        }
        Ok(placements)
    }

    /// A replica that copies a log from a later start never learns of the producers before it, and as leader takes
    /// their retries for new. So it is in Kafka.
    fn check_for_duplicates(&self, placements: &Placements) -> Finding {
        let mut offsets = BTreeMap::new();
        for (offset, serial) in placements {
            let first = *offsets.entry(serial).or_insert(offset);
            let is_excused = self.start_moves() && self.sends[serial].producer.is_some();
            flag!(Duplicate if first != offset && !is_excused, "record {serial} is at {first} and at {offset}");
        }
        Ok(())
    }

    fn check_order(&self) -> Finding {
        let acknowledgements: Vec<_> = self.acknowledgements().collect();
        let producer = |ack: &Acknowledgement| self.sends[&ack.serial].producer;
        for (place, later) in acknowledgements.iter().enumerate() {
            for earlier in acknowledgements[..place].iter().filter(|earlier| earlier.offset > later.offset) {
                let is_ordered =
                    earlier.at < later.serial || producer(later).is_some() && producer(later) == producer(earlier);
                flag!(Reordered if is_ordered, "the record at {} was sent after that at {}", later.offset, earlier.offset);
            }
        }
        Ok(())
    }

    fn check_poll(&self, poll: &Polled) -> Finding {
        let (mut next, Polled { reading, high_watermark, .. }) = (poll.from, poll);
        let stable = poll.stable_offset.unwrap_or(*high_watermark);
        for offset in reading.records.iter().map(|record| record.offset) {
            let has_gap = (next.0..offset.0).any(|between| !reading.markers.contains(&Offset(between)));
            flag!(BrokenPoll if offset < next || (has_gap && !self.is_compacted), "{next} was due, and {offset} came");
            flag!(ReadPastHighWatermark if offset >= *high_watermark, "{offset} came with {high_watermark}");
            flag!(OpenRead if offset >= stable, "{offset} came with the stable offset {stable}");
            next = Offset(offset.0 + 1);
        }
        flag!(ReadPastHighWatermark if stable > *high_watermark, "the stable offset {stable} is past {high_watermark}");
        Ok(())
    }

    fn check_lookups(&self) -> Finding {
        let told = self.lookups.iter().map(|lookup| (lookup.answered, lookup.epoch, lookup.latest));
        let acknowledged = self.acknowledgements().map(|ack| (ack.at, ack.epoch, Offset(ack.offset.0 + 1)));
        for (at, epoch, end) in told.chain(acknowledged) {
            for lookup in self.lookups.iter().filter(|lookup| at < lookup.asked && epoch <= lookup.epoch) {
                flag!(LatestFalls if lookup.latest < end, "{lookup:?} came after {end} in epoch {epoch}");
            }
        }
        Ok(())
    }

    fn check_start(&self) -> Finding {
        let highest = if self.expires { Offset(i64::MAX) } else { self.deletion_asked };
        for offset in &self.out_of_range {
            flag!(SpuriousOutOfRange if *offset >= highest, "at {offset}");
        }
        for FinalCopy { holder, start, .. } in &self.copies {
            let allowed = self.deletion_acknowledged..=highest;
            flag!(WrongStart if !allowed.contains(start), "{holder} starts at {start}, outside {allowed:?}");
        }
        Ok(())
    }
}

fn check_for_losses(copy: &FinalCopy, placements: &Placements) -> Finding {
    let end = placements.keys().next_back().map_or(0, |last| last.0 + 1);
    let mut found = copy.reading.records.iter().map(|record| record.offset);
    for offset in (copy.start.0..end).map(Offset).filter(|offset| !copy.reading.markers.contains(offset)) {
        flag!(Lost if found.next() != Some(offset), "{} lacks the record at {offset}", copy.holder);
    }
    Ok(())
}
