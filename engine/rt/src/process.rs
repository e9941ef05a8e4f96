//! What belongs to the real process as a whole: signals and panics.

use std::io;

use nix::sys::signal::{SigSet, Signal};

/// Makes a panic on any thread abort the process, so that no node runs on with a dead shard.
pub fn abort_on_panic() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::abort();
    }));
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
