//! `/api/slow` and `/api/events`.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::http::Uri;
use ringmill_observe::{Event, EventKind, HORIZON, SlowRequest, Stage};
use ringmill_wire::ApiKey;

use crate::http::model::{self, Events, Slow, StageTime};
use crate::http::parameters::Parameters;
use crate::http::refusal::{Json, Refusal};
use crate::http::source::{Source, Traces};

const EVENTS_PER_REQUEST: usize = 5;

/// How far back to look.
pub(super) fn span(parameters: &Parameters) -> Result<Duration, Refusal> {
    let seconds = parameters.number("seconds", 1..=HORIZON.as_secs() as usize)?;
    Ok(seconds.map_or(HORIZON, |seconds| Duration::from_secs(seconds as u64)))
}

/// Those that a request's latency is made of.
fn stages() -> impl Iterator<Item = Stage> {
    Stage::ALL.into_iter().filter(|stage| *stage != Stage::Wait)
}

pub(super) async fn slow(State(source): State<Arc<Source>>, uri: Uri) -> Result<Json<Slow>, Refusal> {
    let parameters = Parameters::parse(&uri, &["limit", "seconds", "api", "topic", "client", "stage"])?;
    let (limit, span) = (parameters.limit(20)?, span(&parameters)?);
    let api = parameters.choice("api", ApiKey::iter().map(|api| (format!("{api:?}"), api)))?;
    let stage = parameters.choice("stage", stages().map(|stage| (stage.name(), stage)))?;
    let (topic, client) = (parameters.text("topic"), parameters.text("client"));

    let traces = source.traces().await.ok_or_else(Refusal::no_answer)?;
    let is_wanted = |request: &SlowRequest| {
        traces.now - request.timing.end() <= span
            && api.is_none_or(|api| api == request.api)
            && stage.is_none_or(|stage| stage == request.timing.dominant())
            && topic.is_none_or(|topic| request.particulars.topic.as_deref() == Some(topic))
            && client.is_none_or(|client| client == request.particulars.client)
    };
    let mut found = Vec::new();
    for (shard, report) in &traces.threads {
        let wanted = report.requests.iter().filter(|request| is_wanted(request));
        found.extend(wanted.filter_map(|request| Some(((*shard)?, &**request))));
    }
    let total = found.len();
    keep_first(&mut found, limit, |(_, request)| Reverse((request.timing.latency(), request.timing.start())));
    let requests = found.into_iter().map(|(shard, it)| request(&traces, shard, it)).collect();
    Ok(Json(Slow {
        now_unix_ms: traces.clock.unix_ms_at(traces.now),
        total,
        stale_shards: traces.stale_shards,
        requests,
    }))
}

pub(super) async fn events(State(source): State<Arc<Source>>, uri: Uri) -> Result<Json<Events>, Refusal> {
    let parameters = Parameters::parse(&uri, &["limit", "seconds", "kind"])?;
    let (limit, span) = (parameters.limit(100)?, span(&parameters)?);
    let kind = parameters.choice("kind", EventKind::ALL.map(|kind| (kind.name(), kind)))?;

    let traces = source.traces().await.ok_or_else(Refusal::no_answer)?;
    let is_wanted = |event: &Event| traces.now - event.during.end <= span && kind.is_none_or(|kind| kind == event.kind);
    let mut found = Vec::new();
    for (shard, report) in &traces.threads {
        found.extend(report.events.iter().filter(|event| is_wanted(event)).map(|event| (*shard, &**event)));
    }
    let total = found.len();
    keep_first(&mut found, limit, |(_, event)| Reverse(event.during.start));
    let events = found.into_iter().map(|(shard, it)| event(&traces, shard, it)).collect();
    Ok(Json(Events { now_unix_ms: traces.clock.unix_ms_at(traces.now), total, events }))
}

/// Sorts only what is kept.
fn keep_first<T, K: Ord>(items: &mut Vec<T>, count: usize, key: impl Fn(&T) -> K) {
    if count < items.len() {
        items.select_nth_unstable_by_key(count, &key);
        items.truncate(count);
    }
    items.sort_by_key(key);
}

fn request(traces: &Traces, shard: usize, request: &SlowRequest) -> model::SlowRequest {
    let SlowRequest { api, timing, particulars } = request;
    let stage = |stage: Stage| StageTime { stage: stage.name().to_owned(), seconds: timing.spent(stage).as_secs_f64() };
    model::SlowRequest {
        shard,
        api: format!("{api:?}"),
        version: particulars.version,
        start_unix_ms: traces.clock.unix_ms_at(timing.start()),
        latency_seconds: timing.latency().as_secs_f64(),
        wait_seconds: timing.spent(Stage::Wait).as_secs_f64(),
        dominant: timing.dominant().name().to_owned(),
        stages: stages().filter(|stage| !timing.spent(*stage).is_zero()).map(stage).collect(),
        client: particulars.client.clone(),
        principal: particulars.principal.clone(),
        peer: particulars.peer.to_string(),
        topic: particulars.topic.clone(),
        partition: particulars.partition,
        group: particulars.group.clone(),
        bytes: particulars.bytes as u64,
        error: particulars.error.map(|error| error.name().to_owned()),
        follower: timing.follower.map(|id| id.0),
        owner_shard: timing.owner.map(|id| id.0),
        during: during(traces, shard, request),
    }
}

/// The longest events that may have held a request up.
fn during(traces: &Traces, shard: usize, SlowRequest { timing, .. }: &SlowRequest) -> Vec<model::Event> {
    let mut found = Vec::new();
    for (thread, report) in &traces.threads {
        if thread.is_some_and(|id| id != shard && Some(id) != timing.owner.map(|owner| owner.0)) {
            continue;
        }
        let is_near = |event: &Event| {
            (thread.is_some() || matches!(event.kind, EventKind::Election | EventKind::IsrChange))
                && event.during.start <= timing.end()
                && timing.start() <= event.during.end
        };
        found.extend(report.events.iter().filter(|event| is_near(event)).map(|event| (*thread, &**event)));
    }
    keep_first(&mut found, EVENTS_PER_REQUEST, |(_, event)| Reverse(event.during.end - event.during.start));
    found.into_iter().map(|(thread, it)| event(traces, thread, it)).collect()
}

fn event(traces: &Traces, shard: Option<usize>, event: &Event) -> model::Event {
    model::Event {
        kind: event.kind.name().to_owned(),
        shard,
        start_unix_ms: traces.clock.unix_ms_at(event.during.start),
        seconds: (event.during.end - event.during.start).as_secs_f64(),
        detail: event.detail.clone(),
    }
}
