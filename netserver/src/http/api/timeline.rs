//! `/api/trace`: all that the recorder has kept, in the trace event format that Perfetto opens.
//!
//! Slices on one track must nest, so requests that overlap are dealt onto as many tracks as they need.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;
use std::sync::Arc;

use axum::extract::State;
use axum::http::Uri;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use ringmill_observe::{Event, EventKind, SlowRequest, Stage};
use ringmill_rt::Instant;
use ringmill_shard::Moment;
use serde::Serialize;
use serde_json::{Value, json};

use super::recorder::span;
use crate::http::parameters::Parameters;
use crate::http::refusal::Refusal;
use crate::http::source::Source;

pub(super) async fn trace(State(source): State<Arc<Source>>, uri: Uri) -> Result<Response, Refusal> {
    let span = span(&Parameters::parse(&uri, &["seconds"])?)?;
    let traces = source.traces().await.ok_or_else(Refusal::no_answer)?;
    let mut timeline = Timeline::new(source.node_id.0, traces.clock);
    for (shard, report) in &traces.threads {
        let thread = shard.map_or_else(|| "controller".to_owned(), |shard| format!("shard {shard}"));
        let requests = report.requests.iter().filter(|request| traces.now - request.timing.end() <= span);
        let requests = requests.map(|request| (request.timing.start()..request.timing.end(), &**request)).collect();
        timeline.tracks(&format!("{thread} requests"), requests, Timeline::request);
        for kind in EventKind::ALL {
            let events = report.events.iter().filter(|it| it.kind == kind && traces.now - it.during.end <= span);
            let events = events.map(|event| (event.during.clone(), &**event)).collect();
            timeline.tracks(&format!("{thread} {}", kind.name()), events, Timeline::event);
        }
        // With many shards this takes a while, and probes must be answered meanwhile.
        tokio::task::yield_now().await;
    }
    Ok(([(CONTENT_TYPE, "application/json")], timeline.finish()).into_response())
}

#[derive(Default, Serialize)]
struct Entry<'a> {
    name: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    cat: &'a str,
    ph: &'a str,
    pid: i32,
    tid: usize,
    /// In whole microseconds of Unix time, so that no rounding lets a stage outlast its request.
    ts: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    dur: Option<i64>,
    #[serde(skip_serializing_if = "Value::is_null")]
    args: Value,
}

struct Timeline {
    json: Vec<u8>,
    node: i32,
    clock: Moment,
    tracks: usize,
}

impl Timeline {
    fn new(node: i32, clock: Moment) -> Self {
        let json = br#"{"displayTimeUnit":"ms","traceEvents":["#.to_vec();
        let mut timeline = Self { json, node, clock, tracks: 0 };
        timeline.describe(0, "process_name", json!({ "name": format!("ringmill node {node}") }));
        timeline
    }

    fn finish(mut self) -> Vec<u8> {
        assert_eq!(self.json.pop(), Some(b','));
        self.json.extend(b"]}");
        self.json
    }

    fn push(&mut self, entry: Entry) {
        serde_json::to_writer(&mut self.json, &Entry { pid: self.node, ..entry }).expect("every key is a string");
        self.json.push(b',');
    }

    fn describe(&mut self, tid: usize, name: &str, args: Value) {
        self.push(Entry { name, ph: "M", tid, args, ..Entry::default() });
    }

    fn micros(&self, instant: Instant) -> i64 {
        let micros = |instant: Instant| instant.since_start().as_micros() as i64;
        self.clock.unix_ms * 1000 + micros(instant) - micros(self.clock.instant)
    }

    fn slice(&mut self, tid: usize, cat: &str, name: &str, during: Range<Instant>, args: Value) {
        let (ts, end) = (self.micros(during.start), self.micros(during.end));
        let (ph, dur) = if end > ts { ("X", Some(end - ts)) } else { ("i", None) };
        self.push(Entry { name, cat, ph, tid, ts, dur, args, ..Entry::default() });
    }

    /// Puts each item on the first track that is free by then.
    fn tracks<T>(&mut self, name: &str, mut items: Vec<(Range<Instant>, &T)>, write: fn(&mut Self, usize, &T)) {
        items.sort_by_key(|(during, _)| during.start);
        let (mut taken, mut free) = (BinaryHeap::<Reverse<(i64, usize)>>::new(), BinaryHeap::new());
        for (during, item) in items {
            let start = self.micros(during.start);
            while let Some(Reverse((_, track))) = taken.peek().copied().filter(|Reverse((end, _))| *end < start) {
                taken.pop();
                free.push(Reverse(track));
            }
            let track = match free.pop() {
                Some(Reverse(track)) => track,
                None if taken.is_empty() => self.new_track(name),
                None => self.new_track(&format!("{name} ({})", taken.len() + 1)),
            };
            taken.push(Reverse((self.micros(during.end), track)));
            write(self, track, item);
        }
    }

    fn new_track(&mut self, name: &str) -> usize {
        self.tracks += 1;
        self.describe(self.tracks, "thread_name", json!({ "name": name }));
        self.describe(self.tracks, "thread_sort_index", json!({ "sort_index": self.tracks }));
        self.tracks
    }

    fn request(&mut self, track: usize, SlowRequest { api, timing, particulars }: &SlowRequest) {
        let mut args = json!({
            "dominant": timing.dominant().name(),
            "latency_seconds": timing.latency().as_secs_f64(),
            "wait_seconds": timing.spent(Stage::Wait).as_secs_f64(),
            "version": particulars.version,
            "client": particulars.client,
            "principal": particulars.principal,
            "peer": particulars.peer.to_string(),
            "topic": particulars.topic,
            "partition": particulars.partition,
            "group": particulars.group,
            "bytes": particulars.bytes,
            "error": particulars.error.map(|error| error.name()),
            "follower": timing.follower.map(|id| id.0),
            "owner_shard": timing.owner.map(|id| id.0),
        });
        if let Value::Object(args) = &mut args {
            args.retain(|_, value| !value.is_null());
        }
        self.slice(track, "request", &format!("{api:?}"), timing.start()..timing.end(), args);
        let mut start = timing.start();
        for stage in Stage::ALL {
            let end = start + timing.spent(stage);
            if self.micros(end) > self.micros(start) {
                let (category, args) = match stage {
                    Stage::Wait => ("wait", json!({ "deliberate": true })),
                    _ => ("stage", Value::Null),
                };
                self.slice(track, category, stage.name(), start..end, args);
            }
            start = end;
        }
    }

    fn event(&mut self, track: usize, event: &Event) {
        self.slice(track, "event", event.kind.name(), event.during.clone(), json!({ "detail": event.detail }));
    }
}
