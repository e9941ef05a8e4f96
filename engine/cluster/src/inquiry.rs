//! What one broker asks another so as to show groups and their lag. An inquiry changes nothing.
//!
//! Each is a [call](crate::calls) to one shard, and both it and its answer are small, so that neither holds a shard up.

use ringmill_wire::{Offset, PartitionId};

use crate::encoding::{fields, variants};

/// The most partitions that one [`Inquiry::Ends`] is answered for.
pub const MAX_ENDS: usize = 1024;

/// A question about partitions that belong to one shard.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Inquiry {
    /// A [`GroupPage`] answers.
    Groups {
        /// Partitions of `__consumer_offsets`, in order.
        homes: Vec<PartitionId>,
        /// Where the page starts.
        from: Bookmark,
        /// The one group that is wanted, if not all are.
        only: Option<String>,
    },
    /// Their high watermarks answer, with none for a partition that the shard does not lead.
    Ends(Vec<PartitionId>),
}

/// A place among groups' offsets, which need not exist. The default precedes them all.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Bookmark {
    /// The number of a partition of `__consumer_offsets`.
    pub home: i32,
    /// A group there.
    pub group: String,
    /// A topic and a partition among its offsets, or none for its beginning.
    pub offset: Option<(String, i32)>,
}

/// A stretch of groups. The last may go on in the next page.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct GroupPage {
    /// In order of home and id.
    pub groups: Vec<GroupEntry>,
    /// Whether a home was passed over, as its coordinator is loading or is elsewhere.
    pub has_gap: bool,
    /// Where the next page starts, if there is one.
    pub next: Option<Bookmark>,
}

/// A group, with some or all of its offsets.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GroupEntry {
    /// Its id.
    pub id: String,
    /// Its type, as ListGroups gives it.
    pub protocol: String,
    /// Its state, likewise.
    pub state: String,
    /// How many members it has.
    pub members: u32,
    /// By topic and partition, in order.
    pub offsets: Vec<(String, Vec<(i32, Offset)>)>,
}

fields! {
    Bookmark { home, group, offset }
    GroupEntry { id, protocol, state, members, offsets }
    GroupPage { groups, has_gap, next }
}

variants! {
    Inquiry {
        0 => Groups { homes, from, only },
        1 => Ends(partitions),
    }
}
