//! Requests to an indexer.

use serde_json::Value;
use ureq::http::Request;
use ureq::{Agent, Error};

use super::wait::DEADLINE;

pub const SUPERVISORS: &str = "/druid/indexer/v1/supervisor";

#[derive(Clone)]
pub struct Http {
    address: String,
    agent: Agent,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub body: Value,
}

impl Http {
    pub fn new(address: &str) -> Self {
        let config = Agent::config_builder().http_status_as_error(false).proxy(None).timeout_global(Some(DEADLINE));
        Self { address: address.to_owned(), agent: config.build().into() }
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Reply {
        self.send("GET", path, &[], b"").unwrap()
    }

    #[track_caller]
    pub fn post(&self, path: &str, body: &Value) -> Reply {
        let body = if body.is_null() { String::new() } else { body.to_string() };
        self.send("POST", path, &[("Content-Type", "application/json")], body.as_bytes()).unwrap()
    }

    #[track_caller]
    pub fn send(&self, method: &str, path: &str, headers: &[(&str, &str)], body: &[u8]) -> Result<Reply, Error> {
        let request = Request::builder().method(method).uri(format!("http://{}{path}", self.address));
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let mut response = match method {
            "GET" => self.agent.run(request.body(())?)?,
            _ => self.agent.run(request.body(body)?)?,
        };
        let (status, text) = (response.status().as_u16(), response.body_mut().read_to_string()?);
        let Ok(body) = serde_json::from_str(&text) else { panic!("{method} {path}: {status} with no JSON: {text}") };
        Ok(Reply { status, body })
    }
}

impl Reply {
    #[track_caller]
    pub fn ok(self) -> Value {
        assert!((200..300).contains(&self.status), "{self:?}");
        self.body
    }

    /// The message of an error that has this status.
    #[track_caller]
    pub fn error(&self, status: u16) -> &str {
        assert_eq!(self.status, status, "{self:?}");
        self.body["error"].as_str().unwrap()
    }
}
