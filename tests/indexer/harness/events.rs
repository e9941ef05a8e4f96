//! The events that tests write, and what a query of them must say.

use std::collections::BTreeMap;
use std::time::{SystemTime, UNIX_EPOCH};

use jiff::Timestamp;
use serde_json::{Value, json};

pub const HOUR: i64 = 3_600_000;
pub const DAY: i64 = 24 * HOUR;
/// 2024-05-06T00:00Z.
pub const MONDAY: i64 = 1_714_953_600_000;

/// No two of a test have the same id, so the table shows which are lost or doubled.
#[derive(Clone, Copy, Debug)]
pub struct Event {
    pub id: i64,
    pub time: i64,
}

/// The count of events and the sum of their `added`, by the start of their hour.
pub type Hours = BTreeMap<i64, (i64, i64)>;

impl Event {
    pub fn page(&self) -> String {
        format!("page {}", self.id % 5)
    }

    pub fn added(&self) -> i64 {
        self.id * self.id + 1
    }

    pub fn json(&self) -> String {
        json!({"time": iso(self.time), "id": self.id, "page": self.page(), "added": self.added(), "user": "ada"})
            .to_string()
    }
}

pub fn texts(events: &[Event]) -> Vec<String> {
    events.iter().map(Event::json).collect()
}

pub fn hours(events: &[Event]) -> Hours {
    let mut hours = Hours::new();
    for event in events {
        let (count, added) = hours.entry(event.time - event.time.rem_euclid(HOUR)).or_default();
        (*count, *added) = (*count + 1, *added + event.added());
    }
    hours
}

pub fn iso(time: i64) -> String {
    Timestamp::from_millisecond(time).unwrap().to_string()
}

pub fn millis(iso: &Value) -> i64 {
    iso.as_str().unwrap().parse::<Timestamp>().unwrap().as_millisecond()
}

pub fn now_ms() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_millis() as i64
}
