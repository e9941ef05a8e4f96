//! Replays Kafka's metadata: its newest snapshot, and the log after that.
//!
//! The only voter commits all that its log holds when it next starts, so all of that counts.

mod access;
mod state;

use std::path::Path;

use ringmill_rt::Disk;
use ringmill_wire::Offset;
use ringmill_wire::batch::{StoredBatch, for_each_record};

pub(super) use self::access::KafkaAccess;
pub(super) use self::state::{ConfigOwner, KafkaMetadata, KafkaTopic};
use super::batches::{BatchFile, Next, named_offset};
use super::directories::list;
use super::error::{MigrationError, Refusal};
use super::unserved::TOO_NEW;

/// `may_be_torn` says that Kafka did not stop cleanly.
pub(super) fn replay(disk: &Disk, dir: &Path, may_be_torn: bool) -> Result<KafkaMetadata, MigrationError> {
    let names: Vec<_> = list(disk, dir)?.into_iter().map(|entry| entry.name.to_string_lossy().into_owned()).collect();
    let ending_in = |suffix: &'static str| {
        let names = names.iter().filter(move |name| name.ends_with(suffix));
        names.filter_map(|name| Some((named_offset(name)?.0, dir.join(name)))).collect::<Vec<_>>()
    };
    let (mut metadata, mut next) = (KafkaMetadata::default(), Offset(0));
    if let Some((end, path)) = ending_in(".checkpoint").pop() {
        read(disk, &path, false, |batch| apply(&mut metadata, &path, batch))?;
        next = end;
    }
    let segments = ending_in(".log");
    let first = segments.partition_point(|(base, _)| *base <= next).saturating_sub(1);
    for (place, (base, path)) in segments.iter().enumerate().skip(first) {
        let missing = |from: Offset| Refusal::damaged(dir, format_args!("it lacks the records from offset {from} on"));
        if *base > next {
            return Err(missing(next).into());
        }
        read(disk, path, may_be_torn && place + 1 == segments.len(), |batch| {
            if batch.header.base_offset > next {
                return Err(missing(next));
            }
            // A snapshot ends where a batch does.
            if batch.header.last_offset() >= next {
                next = batch.header.last_offset() + 1;
                apply(&mut metadata, path, batch)?;
            }
            Ok(())
        })?;
    }
    Ok(metadata)
}

fn read(
    disk: &Disk,
    path: &Path,
    may_be_torn: bool,
    mut visit: impl FnMut(StoredBatch<'_>) -> Result<(), Refusal>,
) -> Result<(), MigrationError> {
    let mut file = BatchFile::open(disk, path)?;
    let flaw = loop {
        match file.next()? {
            Next::Batch(batch) => visit(batch)?,
            Next::End => return Ok(()),
            Next::OldFormat => break "it holds something other than batches".to_owned(),
            Next::Flaw(flaw) => break flaw,
        }
    };
    if may_be_torn && !file.goes_on()? { Ok(()) } else { Err(Refusal::damaged(path, flaw).into()) }
}

fn apply(metadata: &mut KafkaMetadata, path: &Path, batch: StoredBatch<'_>) -> Result<(), Refusal> {
    let mut outcome = Ok(());
    let read = for_each_record(batch.bytes, |record| {
        let (key, value) = (record.key.unwrap_or_default(), record.value.unwrap_or_default());
        if outcome.is_ok() {
            let applied =
                if batch.header.is_control() { metadata.take_control(key, value) } else { metadata.take(value) };
            outcome = applied.map_err(|error| {
                let (path, offset) = (path.display(), record.offset);
                Refusal::new(format_args!("cannot read the record at offset {offset} of {path}: {error}"), TOO_NEW)
            });
        }
    });
    read.map_err(|error| Refusal::damaged(path, error)).and(outcome)
}
