//! A test's controls over one machine.

use std::net::IpAddr;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::disk::{DiskCall, DiskCounts, Fault, Faults};
use super::process::Process;
use super::world::{Death, MachineState, ProcessId, Shared, World};
use crate::{BytePosition, Host, HostOptions, Lane};

/// What a machine's tasks have done, over all its boots.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct WorkCounts {
    /// Polls of tasks.
    pub polls: u64,
    /// Offers to yield, of which a long loop makes one on each turn.
    pub loop_turns: u64,
    /// Messages sent to mailboxes.
    pub messages: u64,
    /// Writes to sockets.
    pub sends: u64,
}

/// One simulated machine, across all its boots. Clones are the same machine, and tasks may use them too.
///
/// A *file operation* is one call that changes the disk's state: see [`DiskCall`]. A short write counts by itself.
#[derive(Clone)]
pub struct SimMachine {
    world: Shared<World>,
    index: usize,
    options: HostOptions,
}

impl SimMachine {
    pub(super) fn new(world: Shared<World>, index: usize, options: HostOptions) -> Self {
        Self { world, index, options }
    }

    pub(super) fn index(&self) -> usize {
        self.index
    }

    pub(super) fn options(&self) -> HostOptions {
        self.options
    }

    pub(super) fn process(&self) -> Process {
        Process { world: self.world.clone(), id: ProcessId { machine: self.index, boot: self.deaths() } }
    }

    fn with<T>(&self, access: impl FnOnce(&mut MachineState) -> T) -> T {
        access(&mut self.world.lock().machines[self.index])
    }

    /// The current process. When it dies, this host and all that came from it stop working; ask again for the next.
    pub fn host(&self) -> Host {
        Host::new(Arc::new(self.process()), self.options)
    }

    /// The machine's address.
    pub fn ip(&self) -> IpAddr {
        self.with(|machine| machine.ip)
    }

    /// Kills the process. Its sockets close and its locks go; the page cache stays. Its tasks are never polled again,
    /// and are dropped at the next step, with no effect on disk or network.
    pub fn crash(&self) {
        self.world.lock().kill(self.index, Death::Crash);
    }

    /// As [`SimMachine::crash`], but peers are told nothing, the cache is gone, and any part of what was not synced
    /// is lost or garbled.
    pub fn power_loss(&self) {
        self.world.lock().kill(self.index, Death::PowerLoss);
    }

    /// How many crashes and power losses there have been.
    pub fn deaths(&self) -> u64 {
        self.with(|machine| machine.boot)
    }

    /// What its tasks have done so far.
    pub fn work_counts(&self) -> WorkCounts {
        self.with(|machine| machine.work)
    }

    /// How many file operations there have been, over all boots.
    pub fn file_operations(&self) -> u64 {
        self.with(|machine| machine.disk.operations)
    }

    /// Cuts the power at the `n`-th file operation from now, the next being 1. That operation does not happen, except
    /// for any prefix of a write. The task or job that made it unwinds on the spot; a call by the test itself fails.
    pub fn cut_power_at_operation(&self, n: u64) {
        self.plan(n, Fault::Death(Death::PowerLoss));
    }

    /// As [`SimMachine::cut_power_at_operation`], with a crash.
    pub fn crash_at_operation(&self, n: u64) {
        self.plan(n, Fault::Death(Death::Crash));
    }

    /// Fails the `n`-th file operation from now with `EIO`. A write leaves any prefix. A file's sync loses the pages
    /// that it covered, though they read correctly until they leave the cache.
    pub fn fail_operation(&self, n: u64) {
        self.plan(n, Fault::Error);
    }

    fn plan(&self, n: u64, fault: Fault) {
        assert!(n > 0, "the next operation is number 1");
        self.with(|machine| machine.disk.faults.planned.insert(machine.disk.operations + n, fault));
    }

    /// Fails every such call on matching paths with `EIO`, until [`SimMachine::clear_faults`]. An open file goes by
    /// the path that opened it, and a rename by its target. `matches` must not use the simulation.
    pub fn fail_calls(&self, call: DiskCall, matches: impl Fn(&Path) -> bool + Send + 'static) {
        self.with(|machine| machine.disk.faults.lasting.push((call, Box::new(matches))));
    }

    /// Sends the next write to an earlier sector of its file. It reads correctly until it leaves the cache.
    pub fn misdirect_next_write(&self) {
        self.with(|machine| machine.disk.faults.misdirect_next_write = true);
    }

    /// Calls off the errors, cuts, crashes and misdirections that are planned. They otherwise outlast a death.
    pub fn clear_faults(&self) {
        let _dropped_unlocked: Faults = self.with(|machine| std::mem::take(&mut machine.disk.faults));
    }

    /// Flips bit 0 to 7 of one byte, on the disk and in the cache.
    ///
    /// # Panics
    /// If there is no such byte.
    pub fn flip_bit(&self, path: impl AsRef<Path>, position: BytePosition, bit: u8) {
        let file = self.with(|machine| machine.disk.names.file(path.as_ref())).expect("the file to damage exists");
        assert!(position.0 < file.lock().bytes().len() as u64, "the byte to damage exists");
        file.lock().flip_bit(position.0 as usize, bit);
    }

    /// Makes a file go missing for good.
    ///
    /// # Panics
    /// If there is no such file.
    pub fn lose_file(&self, path: impl AsRef<Path>) {
        self.with(|machine| machine.disk.names.lose_file(path.as_ref())).expect("the file to lose exists");
    }

    /// Makes every page cold, synced or not. Nothing becomes durable by it.
    pub fn evict_cache(&self) {
        self.with(|machine| machine.disk.files().for_each(|file| file.lock().evict(0)));
    }

    /// Limits the bytes in all files, past which calls fail with `ENOSPC`. An unlinked file counts while it is open.
    pub fn set_disk_capacity(&self, bytes: Option<u64>) {
        self.with(|machine| machine.disk.capacity_bytes = bytes);
    }

    /// The bytes that count against the capacity.
    pub fn disk_used_bytes(&self) -> u64 {
        self.with(|machine| machine.disk.used_bytes())
    }

    /// Holds up blocking jobs and the ring for `duration`. An inline write holds up its thread from the end of the poll.
    pub fn stall_disk(&self, duration: Duration) {
        let mut world = self.world.lock();
        world.machines[self.index].disk.stalled_until = world.timeline.now + duration;
    }

    /// Sets how long each later job of a lane takes. It starts at 5 µs to 1 ms. A job runs whole, at the end of that time.
    pub fn set_lane_latency(&self, lane: Lane, latency: RangeInclusive<Duration>) {
        self.with(|machine| machine.lane_latency[lane as usize] = latency);
    }

    /// Sets how long each later [`Rt::sync`](crate::Rt::sync) takes. It starts at 100 µs to 3 ms.
    pub fn set_sync_latency(&self, latency: RangeInclusive<Duration>) {
        self.with(|machine| machine.disk.sync_latency = latency);
    }

    /// The sum over matching paths since [`SimMachine::reset_counts`]. An open file goes by the path that opened it.
    pub fn disk_counts(&self, matches: impl Fn(&Path) -> bool) -> DiskCounts {
        let counts = self.with(|machine| machine.disk.counts.clone());
        let matching = counts.iter().filter(|(path, _)| matches(path.as_ref()));
        matching.fold(DiskCounts::default(), |sum, (_, counts)| DiskCounts {
            operations: sum.operations + counts.operations,
            syncs: sum.syncs + counts.syncs,
            opens: sum.opens + counts.opens,
            bytes_read: sum.bytes_read + counts.bytes_read,
            bytes_written: sum.bytes_written + counts.bytes_written,
        })
    }

    /// Starts [`SimMachine::disk_counts`] and [`SimMachine::peak_open_files`] afresh.
    pub fn reset_counts(&self) {
        self.with(|machine| {
            machine.disk.counts.clear();
            machine.descriptors.peak = machine.descriptors.open;
        });
    }

    /// How often a task, rather than a helper, has touched a cold page. A real thread would have waited for the disk.
    pub fn cold_reads_on_executors(&self) -> u64 {
        self.with(|machine| machine.disk.cold_reads_on_executors)
    }

    /// The first file that was cut or overwritten in a part that had been sent with no copy. A peer that had yet to
    /// read that part would have got other bytes.
    pub fn changed_after_sending(&self) -> Option<PathBuf> {
        self.with(|machine| machine.disk.changed_after_sending.clone())
    }

    /// Limits files, locks and sockets together, past which calls fail with `EMFILE`. It starts at 65,536.
    pub fn set_open_file_limit(&self, limit: usize) {
        self.with(|machine| machine.descriptors.limit = limit);
    }

    /// How many files, locks and sockets are open.
    pub fn open_files(&self) -> usize {
        self.with(|machine| machine.descriptors.open)
    }

    /// The most that were open at once since [`SimMachine::reset_counts`].
    pub fn peak_open_files(&self) -> usize {
        self.with(|machine| machine.descriptors.peak)
    }

    /// Makes the wall clock jump, forwards or backwards.
    pub fn shift_wall_clock(&self, ms: i64) {
        self.with(|machine| machine.wall_clock_shift_ms += ms);
    }

    /// Stops the process as `SIGSTOP` does, until it is resumed or dies. Its kernel still takes connections and bytes.
    pub fn pause(&self) {
        self.with(|machine| machine.paused = true);
    }

    /// Undoes [`SimMachine::pause`].
    pub fn resume(&self) {
        self.world.lock().resume(self.index);
    }

    /// Stops the threads of this name, such as `shard-1`, until they are resumed or the process dies.
    pub fn pause_thread(&self, name: &str) {
        self.with(|machine| machine.paused_threads.insert(name.into()));
    }

    /// Undoes [`SimMachine::pause_thread`].
    pub fn resume_thread(&self, name: &str) {
        self.with(|machine| machine.paused_threads.remove(name));
    }
}
