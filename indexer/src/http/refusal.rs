//! Errors, as the client sees them.

use std::fmt::Display;

use axum::http::StatusCode;
use serde_json::{Value, json};

use crate::query::QueryError;
use crate::spec::SpecError;
use crate::supervisor::CommandError;

#[derive(Debug)]
pub(super) struct Refusal {
    pub(super) status: StatusCode,
    pub(super) body: Value,
}

impl Refusal {
    pub(super) fn new(status: StatusCode, cause: impl Display) -> Self {
        Self { status, body: json!({"error": cause.to_string()}) }
    }
}

impl From<SpecError> for Refusal {
    fn from(error: SpecError) -> Self {
        let mut refusal = Self::new(StatusCode::BAD_REQUEST, &error);
        if !error.field.is_empty() {
            refusal.body["field"] = json!(error.field);
        }
        refusal
    }
}

impl From<CommandError> for Refusal {
    fn from(error: CommandError) -> Self {
        let status = match error {
            CommandError::Wrong(error) => return error.into(),
            CommandError::Unknown(_) => StatusCode::NOT_FOUND,
            CommandError::Already { .. } => StatusCode::BAD_REQUEST,
            CommandError::Store(_) | CommandError::Table(_) => StatusCode::INTERNAL_SERVER_ERROR,
            CommandError::Stopping | CommandError::Stream(_) | CommandError::Slow(_) => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self::new(status, error)
    }
}

impl From<QueryError> for Refusal {
    fn from(error: QueryError) -> Self {
        match error {
            QueryError::Invalid { field, cause } => SpecError::new(field, cause).into(),
            QueryError::TooLarge(_) => Self::new(StatusCode::BAD_REQUEST, error),
            QueryError::Read(_) => Self::new(StatusCode::INTERNAL_SERVER_ERROR, error),
        }
    }
}
