//! The load generator: `run` and `freeze-check`.
//!
//! One thread drives every connection, and a request costs little beyond its system calls.
//!
//! | Job | Modules |
//! |---|---|
//! | The course of a run | `run`, `phases`, `freeze`, `cluster`, `dialer`, `stage` |
//! | What to send, and when | `workload`, `pool`, `payload`, `schedule`, `clock` |
//! | Sending and receiving | `producer`, `produce_link`, `consumer`, `fetch_link`, `buffers`, `socket`, `fields` |
//! | Transactions | `transaction`, `coordinator`, `aborted` |
//! | Counting | `ledger`, `meter`, `window`, `usage` |
//! | Telling | `summary`, `output`, `table`, `hlog`, `progress` |

mod aborted;
mod buffers;
mod clock;
mod cluster;
mod consumer;
mod coordinator;
mod dialer;
mod error;
mod fetch_link;
mod fields;
mod freeze;
mod hlog;
mod ledger;
mod meter;
mod output;
mod payload;
mod phases;
mod pool;
mod produce_link;
mod producer;
mod progress;
pub mod quantity;
mod run;
mod schedule;
mod socket;
mod stage;
mod summary;
mod table;
mod transaction;
mod usage;
mod window;
mod workload;

pub use error::LoadError;
pub use freeze::FreezeArguments;
pub use run::RunArguments;
