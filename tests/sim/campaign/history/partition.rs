//! The checks of one partition's history.

use std::collections::BTreeMap;

use ringmill_net::client::FetchedRecord;
use ringmill_wire::{LeaderEpoch, Offset};

use super::{FinalCopy, Finding, Outcome, PartitionHistory, Polled, SERIAL_HEADER, Tick, flag};

/// The serial of the record that is known to be at each offset.
type Placements = BTreeMap<Offset, Tick>;

struct Acknowledgement {
    serial: Tick,
    offset: Offset,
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

    pub fn check(&self) -> Finding {
        self.records_read().try_for_each(|record| self.check_origin(record))?;
        let placements = self.placements()?;
        self.check_for_duplicates(&placements)?;
        self.check_order()?;
        self.polls.iter().try_for_each(|poll| self.check_poll(poll))?;
        self.check_lookups()?;
        self.check_start()?;
        self.copies.iter().try_for_each(|copy| match self.is_compacted {
            true => self.check_keys(copy, &placements),
            false => check_for_losses(copy, &placements),
        })
    }

    /// Whether some copy has lost a tombstone to compaction.
    pub fn has_removed_tombstone(&self) -> bool {
        let mut tombstones = self.acknowledgements().filter(|ack| self.sends[&ack.serial].record.value.is_none());
        let lacks = |copy: &FinalCopy, offset| copy.records.iter().all(|record| record.offset != offset);
        tombstones.any(|ack| self.copies.iter().any(|copy| lacks(copy, ack.offset)))
    }

    fn acknowledgements(&self) -> impl Iterator<Item = Acknowledgement> {
        self.sends.iter().filter_map(|(&serial, sent)| match sent.outcome {
            Outcome::Acknowledged { offset, at, epoch } => Some(Acknowledgement { serial, offset, at, epoch }),
            Outcome::Unknown | Outcome::Refused => None,
        })
    }

    fn records_read(&self) -> impl Iterator<Item = &FetchedRecord> {
        self.polls.iter().flat_map(|poll| &poll.records).chain(self.copies.iter().flat_map(|copy| &copy.records))
    }

    fn start_moves(&self) -> bool {
        self.expires || self.deletion_asked > Offset(0)
    }

    fn check_origin(&self, record: &FetchedRecord) -> Finding {
        let sent = serial_of(record).and_then(|serial| self.sends.get(&serial));
        let is_intact = sent.is_some_and(|sent| {
            let FetchedRecord { offset: _, timestamp, key, value, headers } = &sent.record;
            (timestamp, key, value, headers) == (&record.timestamp, &record.key, &record.value, &record.headers)
        });
        flag!(Unsent if !is_intact, "{record:?}");
        flag!(RefusedWrite if sent.is_some_and(|sent| sent.outcome == Outcome::Refused), "at {}", record.offset);
        Ok(())
    }

    fn placements(&self) -> Result<Placements, (super::Anomaly, String)> {
        let read = self.records_read().filter_map(|record| Some((record.offset, serial_of(record)?)));
        let mut placements = Placements::new();
        for (offset, serial) in self.acknowledgements().map(|ack| (ack.offset, ack.serial)).chain(read) {
            let first = *placements.entry(offset).or_insert(serial);
            flag!(InconsistentOffset if first != serial, "records {first} and {serial} are both at {offset}");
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
        let mut next = poll.from;
        for offset in poll.records.iter().map(|record| record.offset) {
            let is_in_turn = offset == next || (offset > next && self.is_compacted);
            flag!(BrokenPoll if !is_in_turn, "{next} was due, and {offset} came");
            flag!(ReadPastHighWatermark if offset >= poll.high_watermark, "{offset} came with {}", poll.high_watermark);
            next = Offset(offset.0 + 1);
        }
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

    /// A consumer that reads a copy from its start must end up with the last value of each key.
    fn check_keys(&self, copy: &FinalCopy, placements: &Placements) -> Finding {
        let written = placements.iter().map(|(offset, serial)| (*offset, &self.sends[serial].record));
        let expected = values_by_key(written);
        let found = values_by_key(copy.records.iter().map(|record| (record.offset, record)));
        for key in expected.keys().chain(found.keys()) {
            let (holder, name, expected, found) = (&copy.holder, key.escape_ascii(), expected.get(key), found.get(key));
            flag!(WrongValueOfKey if found != expected, "{holder} has {name} at {found:?}, and not at {expected:?}");
        }
        Ok(())
    }
}

/// The offset of the value of each key that has one.
fn values_by_key<'a>(records: impl Iterator<Item = (Offset, &'a FetchedRecord)>) -> BTreeMap<&'a [u8], Offset> {
    let mut values = BTreeMap::new();
    for (offset, record) in records {
        let key = record.key.as_deref().unwrap_or_default();
        match record.value {
            Some(_) => values.insert(key, offset),
            None => values.remove(key),
        };
    }
    values
}

fn check_for_losses(copy: &FinalCopy, placements: &Placements) -> Finding {
    let end = placements.keys().next_back().map_or(0, |last| last.0 + 1);
    let mut found = copy.records.iter().map(|record| record.offset);
    for offset in (copy.start.0..end).map(Offset) {
        flag!(Lost if found.next() != Some(offset), "{} lacks the record at {offset}", copy.holder);
    }
    Ok(())
}
