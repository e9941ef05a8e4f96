//! Tells the shard's recorder what has become of each request.

use ringmill_observe::{Particulars, Stage, Timing};
use ringmill_rt::Instant;
use ringmill_wire::{ApiKey, ErrorCode, StrBytes, TopicRef};

use super::Client;

/// When a request's first and last bytes came, and when its turn did.
#[derive(Clone, Copy)]
pub(crate) struct Stamps {
    pub(crate) first_byte: Instant,
    pub(crate) last_byte: Instant,
    pub(crate) started: Instant,
}

impl Stamps {
    pub(crate) fn all_at(time: Instant) -> Self {
        Self { first_byte: time, last_byte: time, started: time }
    }

    /// The request's timing up to its start.
    #[inline]
    pub(super) fn timing(self) -> Timing {
        let mut timing = Timing::new(self.first_byte);
        timing.lap(Stage::Read, self.last_byte);
        timing.lap(Stage::Queue, self.started);
        timing
    }
}

/// What a request was about, and how it ended.
#[derive(Default)]
pub(super) struct Matter {
    pub(super) topic: Option<TopicRef>,
    pub(super) partition: Option<i32>,
    /// Or the transactional id.
    pub(super) group: Option<StrBytes>,
    pub(super) bytes: usize,
    pub(super) error: Option<ErrorCode>,
}

impl Client<'_> {
    /// Counts a code of a response if it is an error, and keeps the first that is.
    #[inline]
    pub(super) fn count_error(&self, api: ApiKey, code: ErrorCode, first: &mut Option<ErrorCode>) {
        if code.is_error() && self.server.shard.static_config().records_requests {
            self.server.shard.recorder().error(api, code);
            first.get_or_insert(code);
        }
    }

    /// Records a request that has been answered. `matter` is called only if it is one of the slowest.
    #[inline]
    pub(super) fn account(&self, api: ApiKey, version: i16, timing: &Timing, matter: impl FnOnce() -> Matter) {
        if self.server.shard.static_config().records_requests {
            self.server.shard.recorder().request(api, timing, || self.particulars(version, matter()));
        }
    }

    fn particulars(&self, version: i16, Matter { topic, partition, group, bytes, error }: Matter) -> Particulars {
        let name = |topic| self.server.shard.route(&topic).map_or_else(|_| topic.to_string(), |it| it.name.to_string());
        Particulars {
            version,
            client: self.id.clone(),
            principal: self.access.principal().to_string(),
            peer: self.stream.peer(),
            topic: topic.map(name),
            partition,
            group: group.map(|group| group.to_string()),
            bytes,
            error,
        }
    }
}
