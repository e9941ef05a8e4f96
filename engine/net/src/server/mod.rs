//! The broker's end of a connection.
//!
//! Only reads wait for room. Each shard has a [`Budget`], which a request draws on as its bytes arrive and repays once
//! they are appended or answered. A connection that holds memory and stalls is left alone until others go short.

mod admission;
mod blocks;
mod budget;
mod inbound;
mod lobby;
mod login;
mod outbound;

use std::io;
use std::time::Duration;

pub use self::admission::{Accounts, AdmissionError, Admitted, AnswerVersions, Doorkeeper, Gate, Identity, Proof};
pub use self::budget::{Budget, Credit};
pub use self::inbound::{Frame, Inbound};
pub use self::lobby::Lobby;
pub use self::outbound::{FileRange, Outbound};

/// How long a connection may hold memory or files, and move less than 64 KiB, before others' need comes first.
pub const STALL: Duration = Duration::from_secs(3);
const PROGRESS_BYTES: usize = 64 * 1024;

/// Why a connection cannot go on.
#[derive(Debug, thiserror::Error)]
pub enum ConnectionError {
    /// The peer closed its side.
    #[error("the client closed the connection")]
    Closed,
    /// The socket failed.
    #[error("{0}")]
    Socket(#[from] io::Error),
    /// A frame's length is negative or over the limit.
    #[error("a request claims {claimed} bytes, and socket.request.max.bytes is {limit}")]
    FrameLength {
        /// The length on the wire.
        claimed: i32,
        /// The largest allowed.
        limit: usize,
    },
    /// The peer stopped in the middle of a request while others waited for memory.
    #[error("the client stalled in the middle of a request, while others waited for memory")]
    StalledSending,
    /// The peer stopped reading a response while others waited for the memory or the files that it holds.
    #[error("the client stopped reading a response, while others waited for the memory or files that it holds")]
    StalledReading,
    /// A file could not be read once its bytes had been promised. This is a fault of the disk.
    #[error("cannot read a segment: {0}")]
    File(io::Error),
}
