//! The sweep that deletes offsets past their retention, and then the empty groups that have none left.

use std::ops::Bound;

use super::CommittedOffset;
use crate::groups::group::RetentionStart;
use crate::groups::record::GroupRecord;
use crate::groups::timers::Timer;
use crate::groups::{Context, Groups, Name};

/// After visiting this many groups and offsets, the sweep lets requests have a turn.
const VISITS_PER_STRETCH: usize = 4096;

impl Groups {
    /// Tidies the offsets that were loaded, and starts the sweep.
    pub(in crate::groups) fn resume_offsets(&mut self, context: &mut Context<'_>) {
        self.forget_topics_deleted_meanwhile(context);
        // A crash in the middle of a change of type leaves offsets with no group, and only a group's offsets expire.
        let ids = self.offsets.by_group.keys().chain(self.offsets.pending.iter().map(|(key, _)| &key.group));
        let orphans: Vec<_> = ids.filter(|id| !self.groups.contains_key(*id)).cloned().collect();
        orphans.iter().for_each(|id| self.ensure_group(id));
        self.schedule_sweep(context);
    }

    /// Sweeps the next stretch of groups, which starts after the one named.
    pub(in crate::groups) fn expire(&mut self, context: &mut Context<'_>, mut after: Option<Name>) {
        let mut visits = 0;
        while visits < VISITS_PER_STRETCH {
            let start = after.as_deref().map_or(Bound::Unbounded, Bound::Excluded);
            let Some((id, _)) = self.groups.range::<str, _>((start, Bound::Unbounded)).next() else {
                return self.schedule_sweep(context);
            };
            let id = id.clone();
            visits += 1 + self.expire_group(context, &id);
            after = Some(id);
        }
        self.timers.set(Timer::Expiry(after), context.now.monotonic);
    }

    fn schedule_sweep(&mut self, context: &Context<'_>) {
        let deadline = context.now.monotonic.saturating_add(self.config.offsets_retention_check_interval);
        self.timers.set(Timer::Expiry(None), deadline);
    }

    /// Returns how many offsets it visited.
    fn expire_group(&mut self, context: &mut Context<'_>, id: &Name) -> usize {
        let group = &self.groups[id];
        let (start, is_empty) = (group.retention_start(), group.is_empty());
        let retention_ms = i64::try_from(self.config.offsets_retention.as_millis()).unwrap_or(i64::MAX);
        let mut visits = 0;
        let mut expired = self.offsets.keys_in_group(id, |topic, offset| {
            visits += 1;
            expiry_unix_ms(offset, start, retention_ms).is_some_and(|expiry| expiry <= context.now.unix_ms)
                && !group.is_subscribed_to(topic)
        });
        // A tombstone would take the pending offset with it.
        expired.retain(|key| !self.offsets.pending.contains(key));
        for key in expired {
            self.write(context, GroupRecord::Offset(key, None));
        }
        if is_empty && !self.offsets.has_any_in_group(id) {
            self.remove_group(context, id);
        }
        visits
    }
}

fn expiry_unix_ms(offset: &CommittedOffset, start: RetentionStart, retention_ms: i64) -> Option<i64> {
    let start_unix_ms = match start {
        RetentionStart::NotYet => return None,
        RetentionStart::Commit => offset.commit_unix_ms,
        RetentionStart::Emptied(unix_ms) => unix_ms,
    };
    Some(offset.expiry_unix_ms.unwrap_or(start_unix_ms.saturating_add(retention_ms)))
}
