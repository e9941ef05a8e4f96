//! What belongs to the real process as a whole: signals, panics and CPU time.

use std::io;
use std::time::Duration;

use nix::sys::signal::{SigSet, Signal};
use nix::time::clock_getcpuclockid;
use nix::unistd::Pid;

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

/// SIGTERM and SIGINT, held back until someone asks for them.
pub struct StopSignals(SigSet);

impl StopSignals {
    /// Blocks both signals. Call it before any other thread starts, so that all inherit the mask.
    pub fn block() -> io::Result<Self> {
        let signals = SigSet::from_iter([Signal::SIGTERM, Signal::SIGINT]);
        signals.thread_block()?;
        Ok(Self(signals))
    }

    /// Waits for one of them, and returns its name.
    pub fn wait(&self) -> io::Result<&'static str> {
        Ok(self.0.wait()?.as_str())
    }
}
