//! `/api/groups` and `/api/group`.

use std::cmp::Reverse;
use std::sync::Arc;

use axum::extract::State;
use axum::http::{StatusCode, Uri};
use ringmill_shard::{GroupReport, OffsetReport};

use crate::http::model::{Group, GroupDetail, GroupOffset, Groups};
use crate::http::parameters::Parameters;
use crate::http::refusal::{Json, Refusal};
use crate::http::source::Source;

pub(super) async fn groups(State(source): State<Arc<Source>>, uri: Uri) -> Result<Json<Groups>, Refusal> {
    let parameters = Parameters::parse(&uri, &["search", "offset", "limit", "sort"])?;
    let (search, page) = (parameters.search(), parameters.page()?);
    let is_by_lag = parameters.choice("sort", [("name", false), ("lag", true)])?.unwrap_or(false);

    check_is_broker(&source)?;
    let report = source.all_groups().await.ok_or_else(Refusal::no_answer)?;
    let mut found: Vec<_> = report.groups.iter().filter(|group| search.matches(&group.id)).collect();
    if is_by_lag {
        found.sort_by_cached_key(|group| Reverse(group.lag()));
    }
    let (total, found) = page.of(found);
    let unreachable = report.unreachable.iter().map(|id| id.0).collect();
    Ok(Json(Groups { total, unreachable, groups: found.into_iter().map(summary).collect() }))
}

pub(super) async fn group(State(source): State<Arc<Source>>, uri: Uri) -> Result<Json<GroupDetail>, Refusal> {
    let parameters = Parameters::parse(&uri, &["id", "offset", "limit"])?;
    let page = parameters.page()?;
    let id = parameters.text("id").ok_or_else(|| Refusal::bad_parameter("id must name a group".to_owned()))?;

    check_is_broker(&source)?;
    let report = source.group(id).await.ok_or_else(Refusal::no_answer)?;
    let Some(group) = report.groups.iter().find(|group| group.id == id) else {
        return Err(match report.unreachable.first() {
            None => Refusal::new(StatusCode::NOT_FOUND, format!("there is no group {id:?}")),
            Some(broker) => Refusal::new(
                StatusCode::SERVICE_UNAVAILABLE,
                format!("group {id:?} was not found, but broker {broker} did not answer"),
            ),
        });
    };
    let mut offsets: Vec<_> = group.offsets.iter().collect();
    offsets.sort_by_key(|offset| Reverse(offset.lag()));
    let (total, offsets) = page.of(offsets);
    Ok(Json(GroupDetail { group: summary(group), total, offsets: offsets.into_iter().map(offset).collect() }))
}

fn check_is_broker(source: &Source) -> Result<(), Refusal> {
    if source.shard_count() == 0 {
        let cause = "a dedicated controller knows no groups; ask a broker";
        return Err(Refusal::new(StatusCode::NOT_FOUND, cause.to_owned()));
    }
    Ok(())
}

fn summary(group: &GroupReport) -> Group {
    Group {
        id: group.id.clone(),
        protocol: group.protocol.clone(),
        state: group.state.clone(),
        members: group.members as u64,
        coordinator: group.coordinator.0,
        partitions: group.offsets.len() as u64,
        lag: group.lag().map(signed),
    }
}

fn offset(offset: &OffsetReport) -> GroupOffset {
    GroupOffset {
        topic: offset.topic.to_string(),
        partition: offset.partition,
        committed: offset.committed.0,
        end: offset.end.map(|end| end.0),
        lag: offset.lag().map(signed),
    }
}

fn signed(lag: u64) -> i64 {
    lag.try_into().unwrap_or(i64::MAX)
}
