//! A broker, an indexer, and a reader of tables that shares no code with the indexer.

mod broker;
mod client;
pub mod events;
#[allow(dead_code, reason = "the broker's tests use the rest")]
#[path = "../../broker/harness/files.rs"]
pub mod files;
#[path = "../../broker/harness/fixtures.rs"]
pub mod fixtures;
mod http;
mod indexer;
mod scene;
mod table;
#[allow(dead_code, reason = "the broker's tests use the rest")]
#[path = "../../broker/harness/wait.rs"]
mod wait;

pub use broker::{Broker, free_address};
pub use client::{Client, fresh_name};
pub use http::SUPERVISORS;
pub use indexer::Indexer;
pub use scene::{Scene, list};
pub use table::contents;
pub use wait::{eventually, persist};
