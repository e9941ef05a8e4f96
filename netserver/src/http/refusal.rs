//! A request that is not served, and why.

use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use serde::Serialize;

use super::model::Failure;

#[derive(Debug)]
pub(super) struct Refusal {
    pub(super) status: StatusCode,
    pub(super) cause: String,
}

impl Refusal {
    pub(super) fn new(status: StatusCode, cause: impl Into<String>) -> Self {
        Self { status, cause: cause.into() }
    }

    pub(super) fn bad_parameter(cause: String) -> Self {
        Self::new(StatusCode::BAD_REQUEST, cause)
    }

    pub(super) fn no_such_topic(name: &str) -> Self {
        Self::new(StatusCode::NOT_FOUND, format!("there is no topic {name:?}"))
    }

    pub(super) fn no_answer() -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "the node is starting, stopping or stalled; try again")
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.status, Json(Failure { error: self.cause })).into_response()
    }
}

pub(super) struct Json<T>(pub(super) T);

impl<T: Serialize> IntoResponse for Json<T> {
    fn into_response(self) -> Response {
        let body = serde_json::to_vec(&self.0).expect("every key of an answer is a string");
        ([(CONTENT_TYPE, "application/json")], body).into_response()
    }
}
