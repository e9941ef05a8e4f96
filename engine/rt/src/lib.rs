//! Pinned executors, mailboxes, timers, files and sockets: a node's only way to the world.
//!
//! A [`Host`] is one machine. It starts threads, and each thread gets an [`Rt`], its handle on tasks, time and I/O.
//! There are two back ends behind the same types: [`Host::uring`] is the real machine, and the `sim` module
//! (feature `sim`) runs any number of hosts on one thread, under faults, from a seed.
//!
//! Nothing here blocks a thread that has an [`Rt`]. Calls that can wait for a disk belong to [`Disk`], which such
//! a thread only gets inside [`Rt::blocking`].
//!
//! This crate is the only importer of glommio and nix, and the only one with `unsafe`. It must never know Kafka.
//!
//! ```
//! use std::time::Duration;
//! use ringmill_rt::{Host, HostOptions, ThreadOptions, mailbox};
//!
//! let host = Host::uring(HostOptions::default())?;
//! let (outbox, mut inbox) = mailbox::channel(16);
//! host.spawn(ThreadOptions::named("ping"), |rt| async move {
//!     rt.sleep(Duration::from_millis(1)).await;
//!     outbox.open(&rt).send("hello");
//! })?;
//! let pong = host.spawn(ThreadOptions::named("pong"), |_| async move { inbox.recv().await })?;
//! assert_eq!(pong.join(), Some("hello"));
//! # Ok::<(), ringmill_rt::StartError>(())
//! ```

mod append;
mod backend;
mod disk;
mod host;
pub mod mailbox;
mod meter;
mod net;
pub mod process;
mod runtime;
mod signal;
#[cfg(feature = "sim")]
pub mod sim;
mod time;
mod uring;

pub use disk::{BytePosition, Disk, DiskLock, Entry, File, OpenMode, Space};
pub use host::{AppendPath, Host, HostOptions, SendPath, ShardId, StartError, Thread, ThreadOptions};
pub use meter::{STALL, Usage};
pub use net::{Acceptor, ListenOptions, Listener, SendError, Socket, Stream};
pub use runtime::{Lane, Queue, Rt, Spare};
pub use signal::{Signal, Signalled};
pub use time::{Instant, Sleep};
