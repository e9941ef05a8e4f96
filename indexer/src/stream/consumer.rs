//! Reading partitions from given offsets, for a thread that may block.

use std::convert::Infallible;
use std::io;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use tokio::sync::oneshot;

use super::fetcher::{self, Delivery, Outlet};
use super::{LeaderEpochs, Offsets, Polled, Settings, StreamError};

/// Reads a fixed set of partitions, and fetches ahead on a thread of its own, which ends when this is dropped.
pub struct Consumer {
    deliveries: mpsc::Receiver<Result<Delivery, StreamError>>,
    trouble: Arc<Mutex<Option<String>>>,
    failure: Option<StreamError>,
    _alive: oneshot::Sender<Infallible>,
}

impl Consumer {
    /// Starts to fetch from `positions`, unless a log has parted from `leader_epochs`.
    pub fn new(settings: Settings, positions: &Offsets, leader_epochs: LeaderEpochs) -> io::Result<Self> {
        let ((sender, deliveries), (alive, dropped)) = (mpsc::channel(), oneshot::channel());
        let (trouble, positions) = (Arc::<Mutex<_>>::default(), positions.clone());
        let outlet = Outlet { deliveries: sender, trouble: trouble.clone() };
        std::thread::Builder::new().name("fetcher".to_owned()).spawn(move || {
            match tokio::runtime::Builder::new_current_thread().enable_all().build() {
                Ok(runtime) => runtime.block_on(async {
                    tokio::select! {
                        _ = dropped => {}
                        () = fetcher::run(settings, positions, leader_epochs, outlet) => {}
                    }
                }),
                Err(error) => _ = outlet.deliveries.send(Err(StreamError::Unusable(format!("cannot fetch: {error}")))),
            }
        })?;
        Ok(Self { deliveries, trouble, failure: None, _alive: alive })
    }

    /// One broker's next response, or nothing after `max_wait`. An error is final, and comes after all that was
    /// read before it. Troubles that pass are not errors: see [`last_trouble`](Self::last_trouble).
    pub fn poll(&mut self, max_wait: Duration) -> Result<Polled, StreamError> {
        if let Some(failure) = &self.failure {
            return Err(failure.clone());
        }
        let failure = match self.deliveries.recv_timeout(max_wait) {
            Ok(Ok(Delivery { polled, taken })) => {
                // The next fetch runs while the caller works on this one.
                drop(taken);
                return Ok(polled);
            }
            Err(RecvTimeoutError::Timeout) => return Ok(Polled::default()),
            Ok(Err(failure)) => failure,
            Err(RecvTimeoutError::Disconnected) => StreamError::Unusable("the fetching thread has ended".to_owned()),
        };
        Err(self.failure.insert(failure).clone())
    }

    /// Why some partition cannot be read just now. It is being tried again.
    pub fn last_trouble(&self) -> Option<String> {
        self.trouble.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}
