//! Tells a service manager how the node stands, if `NOTIFY_SOCKET` names one.

use std::io;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use sd_notify::NotifyState;

use crate::Readiness;

const LOOK_INTERVAL: Duration = Duration::from_millis(10);
/// Neither a recovery nor a wait for the quorum has a limit, so the start's timeout is put off again and again. A
/// process that is frozen still runs into it.
const EXTENSION_INTERVAL: Duration = Duration::from_secs(1);
const EXTENSION_MICROSECONDS: u32 = 60_000_000;

/// It holds whether nothing more is to be said. The lock keeps READY from overtaking STOPPING.
#[derive(Clone)]
pub(super) struct Notifier(Arc<Mutex<bool>>);

impl Notifier {
    /// Keeps the start from timing out, on a thread that ends when the node is ready.
    pub(super) fn start(readiness: Readiness) -> io::Result<Self> {
        let is_wanted = std::env::var_os("NOTIFY_SOCKET").is_some();
        let notifier = Self(Arc::new(Mutex::new(!is_wanted)));
        if is_wanted {
            let notifier = notifier.clone();
            std::thread::Builder::new().name("notify".into()).spawn(move || notifier.follow_start(&readiness))?;
        }
        Ok(notifier)
    }

    fn follow_start(&self, readiness: &Readiness) {
        let starting = NotifyState::Status("Waiting for the quorum, or recovering the logs");
        let mut extension_due = Instant::now();
        while !readiness.is_ready() {
            if Instant::now() >= extension_due {
                if !self.tell(&[starting.clone(), NotifyState::ExtendTimeoutUsec(EXTENSION_MICROSECONDS)], false) {
                    return;
                }
                extension_due = Instant::now() + EXTENSION_INTERVAL;
            }
            std::thread::sleep(LOOK_INTERVAL);
        }
        self.tell(&[NotifyState::Ready, NotifyState::Status("Serving")], false);
    }

    /// The stop's timeout is not put off, as a node that is killed loses nothing.
    pub(super) fn stopping(&self) {
        self.tell(&[NotifyState::Stopping, NotifyState::Status("Handing over, and syncing the logs")], true);
    }

    /// Whether more may be said.
    fn tell(&self, states: &[NotifyState<'_>], is_last: bool) -> bool {
        let mut is_over = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if !*is_over {
            let told =
                sd_notify::notify(states).inspect_err(|error| tracing::warn!("cannot use NOTIFY_SOCKET: {error}"));
            *is_over = is_last || told.is_err();
        }
        !*is_over
    }
}
