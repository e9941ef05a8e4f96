//! One partition's replication: what its leader and its followers decide, and what they say to each other.
//!
//! A follower tells the leader its [`Position`]. A position that *fetches* is owed one [`Answer`]: records, or how to
//! mend a log that has diverged. Any other only reports progress. Both sides ignore what belongs to another leader
//! epoch, since the metadata that ends the disagreement is on its way.

mod follower;
mod leader;
mod message;
mod progress;

#[cfg(test)]
mod tests;

use ringmill_wire::{LeaderEpoch, Offset};

pub use self::follower::{Follower, Step};
pub use self::leader::{Leader, LeaderStart, Succession};
pub use self::message::{Answer, Greeting, Position, Reply, Report, Watermarks, decode_frame, encode_frame};
pub use self::progress::Owed;

/// What a replica's log says of itself.
pub trait History {
    /// The log start offset.
    fn start(&self) -> Offset;
    /// The end of what is written.
    fn end(&self) -> Offset;
    /// The log's largest epoch that is not above `epoch`, and where that one ends. `None` if all are below it.
    fn end_of_epoch(&self, epoch: LeaderEpoch) -> Option<(LeaderEpoch, Offset)>;
}
