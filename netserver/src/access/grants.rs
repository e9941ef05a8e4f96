//! What a connection has been allowed under the present ACLs, so that Produce and Fetch seldom consult them.
//!
//! Only grants are kept, and of topics only by id. So a client cannot choose the keys, and every denial is logged.

use ringmill_cluster::acl::{Acls, Operation};
use ringmill_wire::{ErrorCode, TopicId};
use rustc_hash::FxHashSet;

/// About 35 KiB. The rest of a connection's topics are judged anew each time.
const MAX_TOPICS: usize = 1024;

#[derive(Default)]
pub(super) struct Grants {
    acls: Option<Acls>,
    topics: FxHashSet<(TopicId, i8)>,
    /// The last one that it was allowed to write under.
    transactional_id: Option<Box<str>>,
}

impl Grants {
    /// Forgets all that other ACLs than these granted.
    pub(super) fn under(&mut self, acls: &Acls) -> &mut Self {
        if !self.acls.as_ref().is_some_and(|known| known.is_same(acls)) {
            *self = Self { acls: Some(acls.clone()), ..Self::default() };
        }
        self
    }

    pub(super) fn topic(
        &mut self,
        operation: Operation,
        id: TopicId,
        check: impl FnOnce() -> Result<(), ErrorCode>,
    ) -> Result<(), ErrorCode> {
        let grant = (id, operation as i8);
        if !self.topics.contains(&grant) {
            check()?;
            self.topics.extend((self.topics.len() < MAX_TOPICS).then_some(grant));
        }
        Ok(())
    }

    pub(super) fn transactional_id(
        &mut self,
        id: &str,
        check: impl FnOnce() -> Result<(), ErrorCode>,
    ) -> Result<(), ErrorCode> {
        if self.transactional_id.as_deref() != Some(id) {
            check()?;
            self.transactional_id = Some(id.into());
        }
        Ok(())
    }
}
