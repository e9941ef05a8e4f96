//! The contract of the runtime. A case in `files`, `mailboxes`, `sockets` or `tasks` runs on io_uring and on several
//! seeds of the simulation; the other modules hold what only one back end can show.
#![allow(clippy::unwrap_used, reason = "in a test, a failed call is a failed test")]

mod both;
mod files;
mod mailboxes;
mod sim_disk;
mod sim_network;
mod sim_runs;
mod sockets;
mod tasks;
mod uring_threads;
