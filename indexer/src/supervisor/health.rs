//! Druid's supervisor states, and the errors that explain them.

use std::collections::VecDeque;

use serde_json::{Value, json};

use super::planner::UNHEALTHY_AFTER;
use crate::time;

const ERRORS_KEPT: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Phase {
    Pending,
    Connecting,
    Running,
    Stopping,
    Suspended,
    UnableToConnect,
    LostContact,
    UnhealthySupervisor,
    UnhealthyTasks,
}

impl Phase {
    /// `state` and `detailedState`.
    pub(super) fn names(self) -> (&'static str, &'static str) {
        let both = |name| (name, name);
        match self {
            Self::Pending => both("PENDING"),
            Self::Connecting => ("RUNNING", "CONNECTING_TO_STREAM"),
            Self::Running => both("RUNNING"),
            Self::Stopping => both("STOPPING"),
            Self::Suspended => both("SUSPENDED"),
            Self::UnableToConnect => ("UNHEALTHY_SUPERVISOR", "UNABLE_TO_CONNECT_TO_STREAM"),
            Self::LostContact => ("UNHEALTHY_SUPERVISOR", "LOST_CONTACT_WITH_STREAM"),
            Self::UnhealthySupervisor => both("UNHEALTHY_SUPERVISOR"),
            Self::UnhealthyTasks => both("UNHEALTHY_TASKS"),
        }
    }

    pub(super) fn is_healthy(self) -> bool {
        !matches!(self, Self::UnableToConnect | Self::LostContact | Self::UnhealthySupervisor | Self::UnhealthyTasks)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum ErrorClass {
    StreamError,
    TableError,
    OffsetsLost,
    TaskFailed,
}

/// How a supervisor's surveys have gone.
#[derive(Debug, Default)]
pub(super) struct Contact {
    pub(super) has_tried: bool,
    has_succeeded: bool,
    pub(super) failures: u32,
    last_failure: Option<ErrorClass>,
}

impl Contact {
    pub(super) fn handle_survey(&mut self, failure: Option<ErrorClass>) {
        self.has_succeeded |= failure.is_none();
        self.failures = if failure.is_some() { self.failures.saturating_add(1) } else { 0 };
        self.last_failure = failure;
    }

    pub(super) fn phase(&self) -> Phase {
        match self.last_failure.filter(|_| self.failures >= UNHEALTHY_AFTER) {
            Some(ErrorClass::StreamError) if self.has_succeeded => Phase::LostContact,
            Some(ErrorClass::StreamError) => Phase::UnableToConnect,
            Some(_) => Phase::UnhealthySupervisor,
            None if self.has_succeeded => Phase::Running,
            None if self.has_tried => Phase::Connecting,
            None => Phase::Pending,
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct RecentErrors(VecDeque<(i64, ErrorClass, String)>);

impl RecentErrors {
    /// An error that comes again moves to the end, so that it pushes out no other and is logged once.
    pub(super) fn push(&mut self, supervisor: &str, class: ErrorClass, message: String) {
        match self.0.iter().position(|(_, _, known)| *known == message) {
            Some(at) => drop(self.0.remove(at)),
            None => tracing::warn!(%supervisor, "{message}"),
        }
        self.0.push_back((time::now(), class, message));
        self.0.drain(..self.0.len().saturating_sub(ERRORS_KEPT));
    }

    pub(super) fn to_json(&self) -> Value {
        let shown = |(time, class, message): &(i64, ErrorClass, String)| {
            json!({
                "timestamp": time::iso(*time), "exceptionClass": format!("{class:?}"), "message": message,
                "streamException": matches!(class, ErrorClass::StreamError | ErrorClass::OffsetsLost),
            })
        };
        self.0.iter().map(shown).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn three_failed_surveys_are_unhealthy_and_tell_whether_the_stream_was_ever_reached() {
        let mut contact = Contact { has_tried: true, ..Contact::default() };
        let mut after = |failure| {
            contact.handle_survey(failure);
            contact.phase()
        };
        let down = [Some(ErrorClass::StreamError); 3];
        assert_eq!(down.map(&mut after), [Phase::Connecting, Phase::Connecting, Phase::UnableToConnect]);
        assert_eq!(after(None), Phase::Running);
        assert_eq!(down.map(&mut after), [Phase::Running, Phase::Running, Phase::LostContact]);
        assert_eq!(after(Some(ErrorClass::TableError)), Phase::UnhealthySupervisor);
    }

    #[test]
    fn a_repeated_error_does_not_push_out_the_others() {
        let mut errors = RecentErrors::default();
        errors.push("wiki", ErrorClass::OffsetsLost, "lost".into());
        (0..50).for_each(|_| errors.push("wiki", ErrorClass::StreamError, "down".into()));
        assert_eq!(errors.0.iter().map(|(_, _, message)| message).collect::<Vec<_>>(), ["lost", "down"]);
        (0..50).for_each(|number| errors.push("wiki", ErrorClass::TaskFailed, number.to_string()));
        assert_eq!(errors.0.len(), ERRORS_KEPT);
    }
}
