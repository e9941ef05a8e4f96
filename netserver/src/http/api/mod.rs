//! The routes under `/api/`.

mod cluster;
mod groups;
mod node;
mod recorder;
mod timeline;
mod topics;

use std::sync::Arc;

use axum::Router;
use axum::routing::get;

use super::source::Source;

pub(super) fn routes() -> Router<Arc<Source>> {
    Router::new()
        .route("/api/node", get(node::node))
        .route("/api/cluster", get(cluster::cluster))
        .route("/api/topics", get(topics::topics))
        .route("/api/partitions", get(topics::partitions))
        .route("/api/groups", get(groups::groups))
        .route("/api/group", get(groups::group))
        .route("/api/slow", get(recorder::slow))
        .route("/api/events", get(recorder::events))
        .route("/api/trace", get(timeline::trace))
}
