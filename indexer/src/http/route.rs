//! Which method and path ask for what.

use axum::http::{Method, StatusCode};
use percent_encoding::percent_decode_str;

use super::refusal::Refusal;

#[derive(Debug, PartialEq)]
pub(super) enum Route {
    Health,
    Query,
    List,
    Submit,
    Histories,
    SuspendAll(bool),
    TerminateAll,
    One(String, Verb),
}

/// What is asked of one supervisor.
#[derive(Debug, PartialEq)]
pub(super) enum Verb {
    Spec,
    Status,
    Health,
    Stats,
    History,
    Files,
    Suspend(bool),
    Terminate,
    Handoff,
    Reset,
    ResetOffsets,
    Compact,
}

impl Route {
    pub(super) fn find(method: &Method, path: &str) -> Result<Self, Refusal> {
        let steps: Vec<&str> = path.split('/').filter(|step| !step.is_empty()).collect();
        let (got, posted) = (Self::got(&steps), Self::posted(&steps));
        let allowed = match (&got, &posted) {
            (Some(_), Some(_)) => "GET or POST",
            (Some(_), None) => "GET",
            (None, Some(_)) => "POST",
            (None, None) => {
                let cause = format!("there is no route {path}; try /druid/indexer/v1/supervisor or /druid/v2");
                return Err(Refusal::new(StatusCode::NOT_FOUND, cause));
            }
        };
        let found = match *method {
            Method::GET | Method::HEAD => got,
            Method::POST => posted,
            _ => None,
        };
        found.ok_or_else(|| {
            Refusal::new(StatusCode::METHOD_NOT_ALLOWED, format!("{path} takes {allowed}, not {method}"))
        })
    }

    fn got(steps: &[&str]) -> Option<Self> {
        let (id, verb) = match steps {
            ["status", "health"] => return Some(Self::Health),
            ["druid", "indexer", "v1", "supervisor", rest @ ..] => match rest {
                [] => return Some(Self::List),
                ["history"] => return Some(Self::Histories),
                ["suspendAll" | "resumeAll" | "terminateAll"] => return None,
                [id] => (id, Verb::Spec),
                [id, "status"] => (id, Verb::Status),
                [id, "health"] => (id, Verb::Health),
                [id, "stats"] => (id, Verb::Stats),
                [id, "history"] => (id, Verb::History),
                [id, "files"] => (id, Verb::Files),
                _ => return None,
            },
            _ => return None,
        };
        Some(Self::one(id, verb))
    }

    fn posted(steps: &[&str]) -> Option<Self> {
        let (id, verb) = match steps {
            ["druid", "v2"] => return Some(Self::Query),
            ["druid", "indexer", "v1", "supervisor", rest @ ..] => match rest {
                [] => return Some(Self::Submit),
                ["suspendAll"] => return Some(Self::SuspendAll(true)),
                ["resumeAll"] => return Some(Self::SuspendAll(false)),
                ["terminateAll"] => return Some(Self::TerminateAll),
                [id, "suspend"] => (id, Verb::Suspend(true)),
                [id, "resume"] => (id, Verb::Suspend(false)),
                [id, "terminate" | "shutdown"] => (id, Verb::Terminate),
                [id, "taskGroups", "handoff"] => (id, Verb::Handoff),
                [id, "reset"] => (id, Verb::Reset),
                [id, "resetOffsets"] => (id, Verb::ResetOffsets),
                [id, "compact"] => (id, Verb::Compact),
                _ => return None,
            },
            _ => return None,
        };
        Some(Self::one(id, verb))
    }

    fn one(id: &str, verb: Verb) -> Self {
        Self::One(percent_decode_str(id).decode_utf8_lossy().into_owned(), verb)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_are_decoded_and_a_trailing_slash_is_ignored() {
        let found = Route::find(&Method::POST, "/druid/indexer/v1/supervisor/web%20logs/shutdown/").unwrap();
        assert_eq!(found, Route::One("web logs".into(), Verb::Terminate));
        assert_eq!(Route::find(&Method::POST, "/druid/v2/").unwrap(), Route::Query);
    }

    #[test]
    fn a_wrong_method_is_told_from_a_wrong_path() {
        let refusal = Route::find(&Method::GET, "/druid/indexer/v1/supervisor/wiki/reset").unwrap_err();
        assert_eq!(refusal.status, StatusCode::METHOD_NOT_ALLOWED);
        assert!(refusal.body["error"].as_str().unwrap().ends_with("takes POST, not GET"));
        assert_eq!(Route::find(&Method::POST, "/druid/v2/sql").unwrap_err().status, StatusCode::NOT_FOUND);
    }
}
