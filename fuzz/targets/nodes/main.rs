//! What nodes send each other, and the records that they keep their metadata and their coordinators in.
#![no_main]

mod links;
mod metadata_log;
mod quorum;
mod records;

use ringmill_fuzz::Parts;

libfuzzer_sys::fuzz_target!(init: ringmill_fuzz::offer_seeds(|| PARTS.seeds()), |input: &[u8]| PARTS.check(input));

const PARTS: Parts = Parts(&[
    (links::check, links::seeds),
    (quorum::check, quorum::seeds),
    (metadata_log::check, metadata_log::seeds),
    (records::check_coordinators, records::coordinator_seeds),
    (records::check_kafka_metadata, records::kafka_metadata_seeds),
]);
