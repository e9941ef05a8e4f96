//! What is kept of a slow request.

use std::net::SocketAddr;

use ringmill_wire::{ApiKey, ErrorCode};

use crate::Timing;

/// Of a text that a client chose, this much is kept.
pub const MAX_TEXT_BYTES: usize = 256;

/// Who asked for what. Its texts are the client's own, and may hold any character.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Particulars {
    /// The API's version.
    pub version: i16,
    /// The client id.
    pub client: String,
    /// Who it had logged in as.
    pub principal: String,
    /// Its address.
    pub peer: SocketAddr,
    /// Of several, the topic that the request waited for longest, or else the first.
    pub topic: Option<String>,
    /// That topic's partition.
    pub partition: Option<i32>,
    /// The group or the transactional id.
    pub group: Option<String>,
    /// The bytes of a Produce, or those of the records that a Fetch was given.
    pub bytes: usize,
    /// The first error in its response.
    pub error: Option<ErrorCode>,
}

/// One of the slowest.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SlowRequest {
    /// Its API.
    pub api: ApiKey,
    /// Where its time went.
    pub timing: Timing,
    /// The rest.
    pub particulars: Particulars,
}

impl SlowRequest {
    pub(crate) fn new(api: ApiKey, timing: Timing, mut particulars: Particulars) -> Self {
        let Particulars { client, principal, topic, group, .. } = &mut particulars;
        for text in [client, principal].into_iter().chain(topic).chain(group) {
            text.truncate(text.floor_char_boundary(MAX_TEXT_BYTES));
            text.shrink_to_fit();
        }
        Self { api, timing, particulars }
    }
}
