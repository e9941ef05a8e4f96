//! What a thread has counted since it started.

use ringmill_wire::{ApiKey, ErrorCode};

use crate::{EventKind, Histogram, Stage, Timing};

/// The finished requests of one API.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ApiCounters {
    /// The API.
    pub api: ApiKey,
    /// Their latencies, and so their count.
    pub latency: Histogram,
    /// How often each error stood in a response. As in Kafka, every partition's counts.
    pub errors: Vec<(ErrorCode, u64)>,
    stages: [Histogram; Stage::ALL.len()],
}

impl ApiCounters {
    fn new(api: ApiKey) -> Self {
        Self { api, latency: Histogram::default(), errors: Vec::new(), stages: Default::default() }
    }

    /// The time in a stage, of the requests that spent any there.
    pub fn stage(&self, stage: Stage) -> &Histogram {
        &self.stages[stage as usize]
    }

    #[inline]
    pub(crate) fn count(&mut self, timing: &Timing) {
        self.latency.record_ns(timing.latency_ns());
        for (histogram, &ns) in self.stages.iter_mut().zip(timing.spent_ns()) {
            if ns > 0 {
                histogram.record_ns(ns);
            }
        }
    }

    pub(crate) fn count_errors(&mut self, error: ErrorCode, times: u64) {
        match self.errors.iter_mut().find(|(known, _)| *known == error) {
            Some((_, count)) => *count += times,
            None => self.errors.push((error, times)),
        }
    }

    fn add(&mut self, other: &Self) {
        self.latency += &other.latency;
        self.stages.iter_mut().zip(&other.stages).for_each(|(own, other)| *own += other);
        other.errors.iter().for_each(|(error, times)| self.count_errors(*error, *times));
    }
}

/// One thread's figures, or the sum of several threads'.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Counters {
    /// By key. An API takes room only once it is used.
    apis: Vec<Option<Box<ApiCounters>>>,
    events: [Histogram; EventKind::ALL.len()],
    /// Clients' connections that are open now.
    pub connections: u64,
    /// Bytes of records that clients wrote to, or read from, partitions of their connection's own shard.
    pub local_bytes: u64,
    /// The same for partitions of other shards.
    pub crossing_bytes: u64,
}

impl Counters {
    /// The APIs that have been used, in the order of their keys.
    pub fn apis(&self) -> impl Iterator<Item = &ApiCounters> {
        self.apis.iter().flatten().map(|api| &**api)
    }

    /// How long the events of a kind took, and so how many there were.
    pub fn events(&self, kind: EventKind) -> &Histogram {
        &self.events[kind as usize]
    }

    /// Adds another thread's figures.
    pub fn add(&mut self, other: &Self) {
        other.apis().for_each(|api| self.api_mut(api.api).add(api));
        self.events.iter_mut().zip(&other.events).for_each(|(own, other)| *own += other);
        self.connections += other.connections;
        self.local_bytes += other.local_bytes;
        self.crossing_bytes += other.crossing_bytes;
    }

    #[inline]
    pub(crate) fn api_mut(&mut self, api: ApiKey) -> &mut ApiCounters {
        if self.apis.len() <= api as usize {
            self.apis.resize(api as usize + 1, None);
        }
        self.apis[api as usize].get_or_insert_with(|| Box::new(ApiCounters::new(api)))
    }

    pub(crate) fn events_mut(&mut self, kind: EventKind) -> &mut Histogram {
        &mut self.events[kind as usize]
    }
}
