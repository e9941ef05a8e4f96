//! Requests by API, summed over the shards.

use ringmill_observe::{Counters, Histogram, Stage};
use ringmill_wire::{ApiKey, ErrorCode};

use super::text::Text;

/// These have series from the start, so that a rate sees their first rise. Other APIs get theirs when they are used.
const STANDING_APIS: [ApiKey; 2] = [ApiKey::Produce, ApiKey::Fetch];
const STANDING_ERRORS: [(ApiKey, ErrorCode); 5] = [
    (ApiKey::Produce, ErrorCode::NotEnoughReplicas),
    (ApiKey::Produce, ErrorCode::NotEnoughReplicasAfterAppend),
    (ApiKey::Produce, ErrorCode::RequestTimedOut),
    (ApiKey::Produce, ErrorCode::KafkaStorageError),
    (ApiKey::Fetch, ErrorCode::KafkaStorageError),
];

pub(super) fn write(text: &mut Text, counters: &Counters) {
    let unused = STANDING_APIS.into_iter().filter(|api| counters.apis().all(|used| used.api != *api));
    let apis = unused.map(|api| (api, None)).chain(counters.apis().map(|used| (used.api, Some(used))));
    let apis: Vec<_> = apis.map(|(api, counters)| (api, format!("{api:?}"), counters)).collect();
    let nothing = Histogram::default();

    let mut family = text.counter("ringmill_requests_total", "Clients' requests that this node has finished.");
    for (_, name, counters) in &apis {
        family.series(&[("api", &name.as_str())], counters.map_or(0, |it| it.latency.count()));
    }

    let mut family = text
        .counter("ringmill_request_errors_total", "Error codes in this node's responses, each partition's counted.");
    for (api, name, counters) in &apis {
        let seen = counters.map_or(&[][..], |it| &it.errors);
        let unseen = STANDING_ERRORS.iter().filter(|(of, code)| of == api && seen.iter().all(|(it, _)| it != code));
        for (code, times) in unseen.map(|(_, code)| (*code, 0)).chain(seen.iter().copied()) {
            family.series(&[("api", &name.as_str()), ("code", &code.name())], times);
        }
    }

    let mut family = text.histogram(
        "ringmill_request_duration_seconds",
        "From a request's first byte to its response's last, without a wait that the client asked for.",
    );
    for (_, name, counters) in &apis {
        family.buckets(&[("api", &name.as_str())], counters.map_or(&nothing, |it| &it.latency));
    }

    let mut family = text
        .histogram("ringmill_request_stage_duration_seconds", "Time in a stage, of the requests that spent any there.");
    for (api, name, counters) in &apis {
        for stage in Stage::ALL.into_iter().filter(|stage| *stage != Stage::Wait) {
            let histogram = counters.map_or(&nothing, |it| it.stage(stage));
            if histogram.count() > 0 || (stage == Stage::Send && STANDING_APIS.contains(api)) {
                family.buckets(&[("api", &name.as_str()), ("stage", &stage.name())], histogram);
            }
        }
    }

    let mut family = text.histogram(
        "ringmill_request_wait_duration_seconds",
        "Waits that clients asked for: long polls, and the other members of a rebalance.",
    );
    for (api, name, counters) in &apis {
        let histogram = counters.map_or(&nothing, |it| it.stage(Stage::Wait));
        if histogram.count() > 0 || *api == ApiKey::Fetch {
            family.buckets(&[("api", &name.as_str())], histogram);
        }
    }
}
