//! Decides what of a log is to be compacted, and leads a helper through it.
//!
//! A pass maps the keys of the dirty offsets, as many as fit. It then rewrites the segments up to there, oldest first,
//! so wherever it is cut short, no tombstone has gone before the values that it deletes.

use ringmill_rt::{Disk, Lane};
use ringmill_wire::Offset;

use super::find::Miss;
use super::{Log, State};
use crate::compaction::{Aborts, Pass, Progress, Rewrite, Source, Tombstones};
use crate::segment::Summary;
use crate::{CompactionLimits, CompactionPolicy, LogError};

/// A step ends early once it has met this many aborted transactions, which it holds in memory.
const ABORTS_PER_STEP: usize = 8192;
/// An active segment is rolled for its records' age only once it has been open for this long, or for the maximum lag.
const MIN_OPEN_MS: i64 = 300_000;

impl State {
    fn first_dirty(&self) -> Offset {
        self.compacted.first_dirty.max(self.start)
    }

    /// The segments that may be compacted now.
    fn cleanable(
        &self,
        policy: &CompactionPolicy,
        stable_offset: Offset,
        now_ms: i64,
    ) -> impl Iterator<Item = &Summary> + Clone {
        let (first_dirty, min_lag_ms) = (self.first_dirty(), policy.min_lag_ms);
        let is_old =
            move |summary: &Summary| min_lag_ms <= 0 || summary.newest_ms() <= now_ms.saturating_sub(min_lag_ms);
        let closed = self.summaries().take(self.segments.len() - 1).skip(self.place_of(self.start));
        closed
            .take_while(move |summary| summary.end <= stable_offset && (summary.end <= first_dirty || is_old(summary)))
    }

    fn is_overdue(&self, summary: &Summary, policy: &CompactionPolicy, now_ms: i64) -> bool {
        summary.end > summary.base.max(self.first_dirty())
            && summary.first_ms() < now_ms.saturating_sub(policy.max_lag_ms)
    }

    /// Records that arrive with old timestamps are overdue at once, and each must not cost a roll and a rewrite.
    fn is_active_overdue(&self, policy: &CompactionPolicy, now_ms: i64) -> bool {
        now_ms - self.head.opened_ms >= policy.max_lag_ms.min(MIN_OPEN_MS)
            && self.is_overdue(&self.active().stored.summary, policy, now_ms)
    }

    /// The segments from the one that holds `from` on that make up one new segment, and start below `below`.
    fn next_run(&self, from: Offset, below: Offset) -> Vec<Source> {
        let (mut run, mut bytes, mut index_bytes) = (Vec::<Source>::new(), 0, [0; 2]);
        for segment in &self.segments[self.place_of(from)..] {
            let summary = segment.stored.summary;
            bytes += summary.size.0;
            index_bytes.iter_mut().zip(segment.stored.index_file_lengths()).for_each(|(sum, (_, more))| *sum += more);
            let is_too_much = run.first().is_some_and(|first| {
                bytes > self.config.max_segment_bytes()
                    || index_bytes.iter().any(|sum| *sum > self.config.segment_index_bytes.into())
                    || summary.end - first.summary.base > i32::MAX.into()
            });
            if summary.base >= below || is_too_much {
                break;
            }
            run.push(Source::new(segment.id, summary));
        }
        run
    }

    fn last_batches_of_producers(&self, offsets: std::ops::Range<Offset>) -> Vec<Offset> {
        let last = self.producers.iter().filter_map(|(_, producer)| producer.witness());
        let mut within: Vec<_> = last.filter(|offset| offsets.contains(offset)).collect();
        within.sort_unstable();
        within
    }
}

impl Log {
    /// `None` unless compaction is due: by the dirty ratio, by the maximum lag, or because tombstones have expired.
    /// Otherwise the share of the cleanable bytes that is dirty. It reads no file.
    pub fn compaction_due(&self, policy: &CompactionPolicy, high_watermark: Offset) -> Option<f64> {
        let stable_offset = self.stable_offset(high_watermark);
        let (state, now_ms) = (self.0.state.borrow(), self.rt().unix_ms());
        let (mut all_bytes, mut dirty_bytes) = (0, 0);
        let mut is_due = state.is_active_overdue(policy, now_ms);
        for summary in state.cleanable(policy, stable_offset, now_ms) {
            all_bytes += summary.size.0;
            if summary.end > state.first_dirty() {
                dirty_bytes += summary.size.0;
                is_due |= state.is_overdue(summary, policy, now_ms);
            } else {
                // Or it would be due again and again, for as long as the limit keeps one of its tombstones.
                is_due |= summary.delete_horizon_ms <= now_ms && summary.end <= policy.clean_limit;
            }
        }
        let ratio = dirty_bytes as f64 / all_bytes.max(1) as f64;
        (is_due || ratio > policy.min_dirty_ratio).then_some(ratio)
    }

    /// The next Unix time, from `since_ms` on, at which age alone may change what [`Log::compaction_due`] says.
    pub fn next_compaction_ms(&self, policy: &CompactionPolicy, since_ms: i64) -> Option<i64> {
        let state = self.0.state.borrow();
        let of_segment = |summary: &Summary| {
            let (is_old, is_overdue) =
                (summary.newest_ms().checked_add(policy.min_lag_ms), summary.first_ms().checked_add(policy.max_lag_ms));
            [is_old, is_overdue, Some(summary.delete_horizon_ms)]
        };
        let may_roll = state.head.opened_ms.checked_add(policy.max_lag_ms.min(MIN_OPEN_MS));
        let overdue = state.active().stored.summary.first_ms().checked_add(policy.max_lag_ms);
        let of_active = may_roll.zip(overdue).map(|(may_roll, overdue)| may_roll.max(overdue));
        let of_closed = state.summaries().take(state.segments.len() - 1).flat_map(of_segment);
        of_closed.chain([of_active]).flatten().filter(|at_ms| (since_ms..i64::MAX).contains(at_ms)).min()
    }

    /// A compaction of the closed segments below the [`Log::stable_offset`], due or not. Nothing happens until its first
    /// step.
    pub fn compaction(&self, policy: CompactionPolicy, limits: CompactionLimits, high_watermark: Offset) -> Compaction {
        let (log, cuts, end) = (self.clone(), self.cuts(), self.stable_offset(high_watermark));
        Compaction { log, policy, limits, end, cuts, passes: 0, pass: None, phase: Phase::New }
    }

    /// The offset below which the log holds no record that a later one below it supersedes, even after a power loss.
    /// It falls only when the log is cut.
    pub fn cleaned_offset(&self) -> Offset {
        let state = self.0.state.borrow();
        state.cleaned.max(state.start)
    }
}

enum Phase {
    New,
    /// The segment that is being read, once there is one.
    Mapping(Option<Box<Source>>),
    /// The segments below this offset have had their turn in this pass.
    Rewriting(Offset, Option<Box<Rewrite>>),
    Done,
}

/// Leaves only the newest record of each key that was not aborted, at its offset.
/// The log serves appends and reads all the while.
///
/// It holds nothing of the log between steps, so the caller may rest there for as long as it likes, or give up.
pub struct Compaction {
    log: Log,
    policy: CompactionPolicy,
    limits: CompactionLimits,
    /// The stable offset at first, and then the end of the last segment to compact.
    end: Offset,
    /// How often the log had been cut. After another cut, the keys that were mapped may be gone.
    cuts: u64,
    passes: usize,
    pass: Option<Box<Pass>>,
    phase: Phase,
}

impl Compaction {
    /// Does a bounded piece of the work, and returns how many bytes it read and wrote. `None` once all is done.
    /// An error ends the compaction, and so does a truncation. The log keeps what was done.
    pub async fn step(&mut self) -> Result<Option<u64>, LogError> {
        let log = self.log.clone();
        let _turn = log.0.cleaning.acquire().await;
        log.health()?;
        match std::mem::replace(&mut self.phase, Phase::Done) {
            Phase::Rewriting(_, Some(rewrite)) if log.cuts() != self.cuts => {
                self.discard(rewrite).await;
                Ok(None)
            }
            _ if log.cuts() != self.cuts => Ok(None),
            Phase::New => self.begin().await.map(|()| Some(0)),
            Phase::Mapping(source) => self.map(source).await.map(Some),
            Phase::Rewriting(from, rewrite) => self.rewrite(from, rewrite).await.map(Some),
            Phase::Done => Ok(None),
        }
    }

    /// How many passes it has begun. Each maps as many keys as [`CompactionLimits::key_map_bytes`] holds.
    pub fn passes(&self) -> usize {
        self.passes
    }

    /// Gives up, and removes what was half written. If it is only dropped, that waits until the log is next opened.
    pub async fn cancel(mut self) {
        if let Phase::Rewriting(_, Some(rewrite)) = std::mem::replace(&mut self.phase, Phase::Done) {
            let _turn = self.log.0.cleaning.acquire().await;
            self.discard(rewrite).await;
        }
    }

    async fn discard(&self, rewrite: Box<Rewrite>) {
        self.log.discard_staged(rewrite.swap).await;
        // This closes its file, which frees the blocks.
        drop(self.log.rt().blocking(Lane::Background, move |_| drop(rewrite)));
    }

    async fn begin(&mut self) -> Result<(), LogError> {
        let (log, now_ms) = (&self.log, self.log.rt().unix_ms());
        log.roll_if(|state| state.is_active_overdue(&self.policy, now_ms)).await?;
        let end = log.0.state.borrow().cleanable(&self.policy, self.end, now_ms).last().map(|summary| summary.end);
        if let Some(end) = end {
            log.seal_below(end).await?;
            self.end = end;
            self.begin_pass().await;
        }
        Ok(())
    }

    async fn begin_pass(&mut self) {
        let (first, end) = (self.log.0.state.borrow().first_dirty().min(self.end), self.end);
        let (earlier, max_bytes) = (self.pass.take(), self.limits.key_map_bytes);
        let replace = move |_: &Disk| {
            drop(earlier);
            Box::new(Pass::new(first, end, max_bytes))
        };
        self.pass = Some(self.log.rt().blocking(Lane::Cleaner, replace).await);
        self.passes += 1;
        self.phase = Phase::Mapping(None);
    }

    /// What the next step through `source` must know. The caller holds `cleaning`, so no segment comes or goes.
    async fn aborts_in(&self, source: &Source) -> Result<Aborts, LogError> {
        if !source.summary.has_transactions {
            return Ok(Aborts::new(&[], source.summary.end));
        }
        match self.log.aborted_within(source.unread(), ABORTS_PER_STEP).await {
            Ok(aborted) => Ok(Aborts::new(&aborted.entries, aborted.below)),
            Err(Miss::Failed(fault)) => Err(fault),
            Err(Miss::Moved) => Err(self.log.health().err().unwrap_or(LogError::Cancelled)),
        }
    }

    async fn map(&mut self, source: Option<Box<Source>>) -> Result<u64, LogError> {
        let mut pass = self.pass.take().expect("mapping has a pass");
        let source = {
            let state = self.log.0.state.borrow();
            // Retention may have overtaken it.
            pass.mapped_below = pass.mapped_below.max(state.start.min(self.end));
            let segment = &state.segments[state.place_of(pass.mapped_below)];
            let fresh = || Box::new(Source::new(segment.id, segment.stored.summary));
            (!pass.is_full && pass.mapped_below < self.end)
                .then(|| source.filter(|source| source.id == segment.id).unwrap_or_else(fresh))
        };
        let Some(mut source) = source else {
            (self.pass, self.phase) = (Some(pass), Phase::Rewriting(Offset(0), None));
            return Ok(0);
        };
        let (dir, step_bytes, aborts) = (self.log.dir(), self.limits.step_bytes, self.aborts_in(&source).await?);
        let job =
            move |disk: &Disk| pass.map(disk, &dir, &mut source, &aborts, step_bytes).map(|read| (pass, source, read));
        let (pass, source, read) = self.log.rt().blocking(Lane::Cleaner, job).await?;
        (self.pass, self.phase) = (Some(pass), Phase::Mapping(Some(source)));
        Ok(read)
    }

    async fn rewrite(&mut self, from: Offset, rewrite: Option<Box<Rewrite>>) -> Result<u64, LogError> {
        let Some(rewrite) = rewrite else {
            return self.choose_run(from).await.map(|()| 0);
        };
        let log = self.log.clone();
        if !rewrite.sources.iter().all(|source| log.0.state.borrow().is_current(source.id, source.summary.base)) {
            self.discard(rewrite).await;
            self.phase = Phase::Rewriting(from, None);
            return Ok(0);
        }

        let aborts = match self.aborts_in(rewrite.source()).await {
            Ok(aborts) => aborts,
            Err(fault) => {
                self.discard(rewrite).await;
                return Err(fault);
            }
        };
        let mut pass = self.pass.take().expect("rewriting has a pass");
        let (swap, dir, step_bytes, now_ms) = (rewrite.swap, log.dir(), self.limits.step_bytes, log.rt().unix_ms());
        let delete_horizon_ms = now_ms.saturating_add(self.policy.delete_retention_ms);
        let tombstones = Tombstones { now_ms, delete_horizon_ms, clean_limit: self.policy.clean_limit };
        let job = move |disk: &Disk| {
            rewrite.step(disk, &dir, &mut pass, &aborts, tombstones, step_bytes).map(|done| (pass, done))
        };
        let (pass, (progress, moved)) = match log.change_files(log.rt().blocking(Lane::Cleaner, job)).await {
            Ok(stepped) => stepped,
            Err(fault) => {
                log.discard_staged(swap).await;
                return Err(fault);
            }
        };
        self.pass = Some(pass);
        self.phase = match progress {
            Progress::Unfinished(rewrite) => Phase::Rewriting(from, Some(rewrite)),
            Progress::Needless => Phase::Rewriting(swap.end, None),
            Progress::Staged(segment) => log.swap_in(swap, segment).await.map(|()| Phase::Rewriting(swap.end, None))?,
        };
        Ok(moved)
    }

    /// Starts on the next run of segments, or ends the pass.
    async fn choose_run(&mut self, from: Offset) -> Result<(), LogError> {
        let pass = self.pass.as_ref().expect("rewriting has a pass");
        let mapped_below = pass.mapped_below;
        {
            let state = &mut *self.log.0.state.borrow_mut();
            let from = from.max(state.start);
            if from < mapped_below {
                let run = state.next_run(from, mapped_below);
                let last = state.last_batches_of_producers(run[0].summary.base..run[run.len() - 1].summary.end);
                let rewrite =
                    Rewrite::new(self.log.rt().random_u64(), pass, run, last, state.config.index_interval_bytes);
                self.phase = Phase::Rewriting(from, Some(Box::new(rewrite)));
                return Ok(());
            }
            state.compacted.first_dirty = state.compacted.first_dirty.max(mapped_below);
            state.upkeep.note_change();
        }
        if mapped_below < self.end {
            self.begin_pass().await;
            return Ok(());
        }
        // The cleaned offset counts only once it is on the disk.
        self.log.checkpoint().await
    }
}

impl Drop for Compaction {
    /// Giving the map's pages back would hold a shard for milliseconds, and so would closing a deleted file.
    fn drop(&mut self) {
        if let Some(pass) = self.pass.take() {
            let phase = std::mem::replace(&mut self.phase, Phase::Done);
            drop(self.log.rt().blocking(Lane::Cleaner, move |_| drop((pass, phase))));
        }
    }
}
