//! Group commit.

use ringmill_rt::Lane;
use ringmill_wire::Offset;

use super::Log;
use crate::error::{IoContext, SYNC};
use crate::{Chore, LogError};

impl Log {
    /// Makes every append that has returned durable, and gives the new [`Log::durable_offset`].
    /// One sync is in flight at a time, and the callers that arrive meanwhile share the next.
    pub async fn sync(&self) -> Result<Offset, LogError> {
        let wanted = self.end_offset();
        let _turn = self.0.syncing.acquire().await;
        self.health()?;
        let durable = self.durable_offset();
        // A truncation may have come first.
        if durable >= wanted.min(self.end_offset()) {
            return Ok(durable);
        }

        let began = self.rt().now();
        // A sync covers only what was written before it was issued.
        let (end, segments, names_unsynced) = {
            let state = self.0.state.borrow();
            let unsynced = state.segments[state.place_of(durable)..].iter();
            let segments: Vec<_> = unsynced.map(|segment| (segment.id, segment.stored.summary.base)).collect();
            (state.end(), segments, state.names_unsynced)
        };
        for &(id, base) in &segments {
            let file = self.segment_file(id, base, Lane::Files).await?;
            let synced = self.change_files(self.rt().sync(&file)).await;
            synced.map_err(|source| self.fail(LogError::io(SYNC, self.segment_path(base), source)))?;
        }
        if names_unsynced {
            let dir = self.dir();
            let job = self.rt().blocking(Lane::Files, move |disk| disk.sync_dir(&dir).during(SYNC, &dir));
            self.change_files(job).await.map_err(|fault| self.fail(fault))?;
        }
        self.0.store.chore_ended(Chore::Sync, &self.0.dir.borrow(), began);

        let mut state = self.0.state.borrow_mut();
        let rolled_since = segments.last().is_none_or(|(id, _)| *id != state.active().id);
        state.names_unsynced = rolled_since;
        state.durable = end;
        Ok(end)
    }
}
