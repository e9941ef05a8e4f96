//! What belongs to the real process as a whole: its start, signals, panics and CPU time.

use std::io;
use std::time::Duration;

use nix::sys::signal::{SigSet, Signal};
use nix::time::clock_getcpuclockid;
use nix::unistd::Pid;

/// Does what is instant while the process has one thread, and afterwards makes the kernel wait some 10 ms each time:
/// registering for `membarrier`, and growing the table of descriptors, which would stall a shard as it accepts the
/// 64th, the 128th and so on. [`Host::uring`](crate::Host::uring) calls it, so it is needed only if a thread starts
/// before that. It raises the soft limit on open files to the hard one, and the table takes up to 2 MiB.
pub fn prepare_for_threads() {
    crate::uring::prepare_for_threads();
}

/// Makes a panic on any thread abort the process, so that no node runs on with a dead shard.
pub fn abort_on_panic() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::abort();
    }));
}

/// The user and system time of any process, with that of its threads that have ended. It is counted in nanoseconds,
/// where `/proc` gives ticks of 10 ms.
pub fn cpu_time(pid: i32) -> io::Result<Duration> {
    Ok(clock_getcpuclockid(Pid::from_raw(pid))?.now()?.into())
}

/// Keeps a terminal from suspending the process, as with Ctrl-Z. Call it before any other thread starts.
pub fn block_suspension() -> io::Result<()> {
    Ok(SigSet::from_iter([Signal::SIGTSTP, Signal::SIGTTIN, Signal::SIGTTOU]).thread_block()?)
}

/// Signals that ask the process to end, held back until someone asks for them.
pub struct StopSignals(SigSet);

impl StopSignals {
    /// Blocks SIGTERM and SIGINT. Call it before any other thread starts, so that all inherit the mask.
    pub fn block() -> io::Result<Self> {
        let signals = SigSet::from_iter([Signal::SIGTERM, Signal::SIGINT]);
        signals.thread_block()?;
        Ok(Self(signals))
    }

    /// Blocks SIGHUP and SIGQUIT too, for a command that must tidy up however its terminal ends it.
    pub fn block_with_terminal() -> io::Result<Self> {
        let Self(mut signals) = Self::block()?;
        // A blocked signal comes even if it is ignored, which would defeat `nohup`.
        signals.extend([Signal::SIGHUP, Signal::SIGQUIT].into_iter().filter(|signal| !is_ignored(*signal)));
        signals.thread_block()?;
        Ok(Self(signals))
    }

    /// Waits for one of them, and returns its name.
    pub fn wait(&self) -> io::Result<&'static str> {
        Ok(self.0.wait()?.as_str())
    }
}

#[allow(clippy::disallowed_methods, reason = "this is about the real process, and no disk is involved")]
fn is_ignored(signal: Signal) -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    mask.is_some_and(|mask| mask & (1 << (signal as i32 - 1)) != 0)
}
