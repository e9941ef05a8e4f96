//! Taking a mutex.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// A panic ends the process, so nobody meets a poisoned one.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
