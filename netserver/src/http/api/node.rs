//! `/api/node`.

use std::sync::Arc;

use axum::extract::State;
use axum::http::Uri;
use futures_util::future::join;
use ringmill_observe::{ApiCounters, BOUNDS, EventKind};
use ringmill_shard::{DiskReport, ShardReport};

use crate::http::latest::Answer;
use crate::http::model::{ApiFigures, Disk, Node, Shard};
use crate::http::parameters::Parameters;
use crate::http::refusal::{Json, Refusal};
use crate::http::source::{Source, now_unix_ms};

pub(super) async fn node(State(source): State<Arc<Source>>, uri: Uri) -> Result<Json<Node>, Refusal> {
    Parameters::parse(&uri, &[])?;
    let (shards, cluster) = join(source.shards(), source.cluster()).await;
    Ok(Json(Node {
        node_id: source.node_id.0,
        version: env!("CARGO_PKG_VERSION").to_owned(),
        ready: source.readiness.is_ready(),
        now_unix_ms: now_unix_ms(),
        uptime_seconds: source.started.elapsed().as_secs_f64(),
        latency_bounds_seconds: BOUNDS.iter().map(|bound| bound.as_secs_f64()).collect(),
        shards: shards.0.iter().enumerate().map(|(id, answer)| shard(id, answer.as_ref())).collect(),
        apis: shards.counters().apis().map(api).collect(),
        disks: cluster.iter().flat_map(|cluster| &cluster.value.disks).map(disk).collect(),
    }))
}

fn shard(id: usize, answer: Option<&Answer<ShardReport>>) -> Shard {
    let Some(answer) = answer else { return Shard { id, stale: true, ..Shard::default() } };
    let ShardReport { cpu, counters, usage, traffic, replicas, leaders, .. } = &*answer.value;
    let stalls = counters.events(EventKind::Stall);
    Shard {
        id,
        cpu: *cpu,
        stale: answer.is_stale,
        elapsed_seconds: usage.elapsed.as_secs_f64(),
        busy_seconds: usage.busy.as_secs_f64(),
        stalls: stalls.count(),
        stall_seconds: stalls.sum_seconds(),
        connections: counters.connections,
        partitions: *replicas as u64,
        leaders: *leaders as u64,
        requests: counters.apis().map(|api| api.latency.count()).sum(),
        errors: counters.apis().map(errors).sum(),
        bytes_in: traffic.bytes_in,
        records_in: traffic.records_in,
        bytes_out: traffic.bytes_out,
        local_bytes: counters.local_bytes,
        crossing_bytes: counters.crossing_bytes,
        cold_reads: usage.cold_reads,
    }
}

fn errors(counters: &ApiCounters) -> u64 {
    counters.errors.iter().map(|(_, times)| times).sum()
}

fn api(counters: &ApiCounters) -> ApiFigures {
    ApiFigures {
        api: format!("{:?}", counters.api),
        requests: counters.latency.count(),
        errors: errors(counters),
        latency_buckets: counters.latency.buckets().to_vec(),
        latency_seconds: counters.latency.sum_seconds(),
    }
}

fn disk(disk: &DiskReport) -> Disk {
    Disk {
        path: disk.path.display().to_string(),
        online: disk.is_online,
        total_bytes: disk.space.as_ref().map(|space| space.total_bytes),
        free_bytes: disk.space.as_ref().map(|space| space.usable_bytes),
    }
}
