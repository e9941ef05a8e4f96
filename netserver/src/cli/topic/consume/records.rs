//! The records that a consumer sees in one partition's part of a Fetch response.

use std::collections::BTreeSet;
use std::ops::Range;

use ringmill_net::client::ClientError;
use ringmill_wire::Offset;
use ringmill_wire::batch::{Record, batches, for_each_record, read_marker, verify_crc};
use ringmill_wire::messages::fetch_response::PartitionData;
use ringmill_wire::transaction::Outcome;

use crate::cli::remote::Fault;

/// Shows `visit` the wanted records, but for markers and for the transactions that the broker lists as aborted. It
/// returns the offset to fetch next.
pub(super) fn visit_records(
    data: &PartitionData,
    wanted: Range<Offset>,
    mut visit: impl FnMut(Record<'_>),
) -> Result<Offset, Fault> {
    let garbled = |error: ClientError| Fault::Garbled(error.to_string());
    let listed = data.aborted_transactions.iter().flatten();
    let mut ahead: BTreeSet<_> = listed.map(|aborted| (Offset(aborted.first_offset), aborted.producer_id.0)).collect();
    let (mut aborting, mut next) = (BTreeSet::new(), wanted.start);
    for batch in batches(data.records.as_deref().unwrap_or_default()) {
        let batch = batch.map_err(|error| garbled(error.into()))?;
        let (header, producer) = (batch.header, batch.header.producer_id.0);
        if !verify_crc(batch.bytes) {
            return Err(garbled(ClientError::Checksum(header.base_offset)));
        }
        while ahead.first().is_some_and(|(first, _)| *first <= header.last_offset()) {
            aborting.extend(ahead.pop_first().map(|(_, producer)| producer));
        }
        if read_marker(batch.bytes).is_some_and(|marker| marker.outcome == Outcome::Abort) {
            aborting.remove(&producer);
        }
        let is_aborted = header.is_transactional() && aborting.contains(&producer);
        if !header.is_control() && !is_aborted {
            let visited = for_each_record(batch.bytes, |record| {
                if wanted.contains(&record.offset) {
                    visit(record);
                }
            });
            visited.map_err(|error| garbled(error.into()))?;
        }
        next = next.max(Offset(header.last_offset().0.saturating_add(1)));
    }
    Ok(next)
}
