//! A provider's keys as last fetched, and when to fetch them again.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use ringmill_config::{ConfigError, SecuritySettings};

use super::endpoint::Endpoint;
use super::{FetchError, KeySet, KeySetError, TokenError};
use crate::ReadFile;
use crate::sasl::{Jaas, given};

const URL: &str = "sasl.oauthbearer.jwks.endpoint.url";
/// Anyone can show a token with an unknown key, and must not be able to flood the provider by that.
const EARLY_REFRESH_GAP_MS: i64 = 10_000;

/// Why the keys of OAUTHBEARER could not be renewed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RefreshError {
    /// The JWKS could not be had, and the old keys stay.
    #[error("cannot get the JWKS: {0}")]
    Fetch(#[from] FetchError),
    /// Something else came in its place, and the old keys stay.
    #[error("cannot use the JWKS: {0}")]
    Content(#[from] KeySetError),
    /// The provider has withdrawn every key, so no token is accepted.
    #[error("the JWKS has no signing key of RSA (2048 to 8192 bits), P-256, P-384 or Ed25519")]
    NoKeys,
}

pub(super) struct KeyCache {
    endpoint: Endpoint,
    keys: Mutex<Arc<KeySet>>,
    /// Whether a token has come that the keys may be too old for.
    is_suspect: AtomicBool,
    schedule: Mutex<Schedule>,
}

impl KeyCache {
    pub(super) fn new(settings: &SecuritySettings, read: ReadFile) -> Result<Self, ConfigError> {
        let help = "set it to the URL of the provider's JWKS, or to file:/PATH of a copy";
        if given(settings, URL).is_none() {
            let cause = "it is not set, and OAUTHBEARER would take unsigned tokens, which anyone can make";
            return Err(settings.error(URL, cause, help));
        }
        let endpoint = Endpoint::new(settings, URL, Jaas::of(settings)?.as_ref(), read)?;
        let keys =
            fetch(&endpoint, read).and_then(|keys| if keys.is_empty() { Err(RefreshError::NoKeys) } else { Ok(keys) });
        let keys = keys.map_err(|error| match &error {
            RefreshError::Fetch(cause) => settings.error(URL, &error, cause.help()),
            RefreshError::Content(_) | RefreshError::NoKeys => settings.error(URL, &error, help),
        })?;
        let number = |suffix| settings.number(&format!("sasl.oauthbearer.jwks.endpoint.{suffix}")).unwrap_or(0);
        let schedule = Schedule {
            // A file costs nothing to read, and whoever edits it expects that to count at once.
            period_ms: if endpoint.is_file() { 0 } else { number("refresh.ms") },
            first_backoff_ms: number("retry.backoff.ms"),
            max_backoff_ms: number("retry.backoff.max.ms"),
            backoff_ms: None,
            last_unix_ms: None,
            last_early_unix_ms: None,
        };
        let keys = Mutex::new(Arc::new(keys));
        Ok(Self { endpoint, keys, is_suspect: AtomicBool::new(false), schedule: Mutex::new(schedule) })
    }

    pub(super) fn verify(&self, token: &str) -> Result<Vec<u8>, TokenError> {
        let keys = Arc::clone(&self.keys.lock().unwrap_or_else(PoisonError::into_inner));
        keys.verify(token).inspect_err(|error| {
            // A provider may also change a key and keep its id, or give its keys none.
            if matches!(error, TokenError::UnknownKey(_) | TokenError::Signature) {
                self.is_suspect.store(true, Ordering::Relaxed);
            }
        })
    }

    pub(super) fn refresh(&self, now_unix_ms: i64, read: ReadFile) -> Result<(), RefreshError> {
        let Ok(mut schedule) = self.schedule.try_lock() else { return Ok(()) };
        if !schedule.take_turn(now_unix_ms, self.is_suspect.load(Ordering::Relaxed)) {
            return Ok(());
        }
        self.is_suspect.store(false, Ordering::Relaxed);
        let outcome = fetch(&self.endpoint, read).and_then(|keys| {
            let is_empty = keys.is_empty();
            *self.keys.lock().unwrap_or_else(PoisonError::into_inner) = Arc::new(keys);
            if is_empty { Err(RefreshError::NoKeys) } else { Ok(()) }
        });
        schedule.record(outcome.is_ok());
        outcome
    }
}

fn fetch(endpoint: &Endpoint, read: ReadFile) -> Result<KeySet, RefreshError> {
    Ok(KeySet::parse(&endpoint.get(read)?)?)
}

struct Schedule {
    period_ms: i64,
    first_backoff_ms: i64,
    max_backoff_ms: i64,
    /// The wait after the last fetch, if that failed.
    backoff_ms: Option<i64>,
    /// The fetch at the start counts as made when the time is first told.
    last_unix_ms: Option<i64>,
    last_early_unix_ms: Option<i64>,
}

impl Schedule {
    /// Whether to fetch now.
    fn take_turn(&mut self, now_unix_ms: i64, is_suspect: bool) -> bool {
        // A clock that was set back must not put the next fetch off.
        let has_passed = |wait_ms, since: i64| !(0..wait_ms).contains(&now_unix_ms.saturating_sub(since));
        let last = *self.last_unix_ms.get_or_insert(now_unix_ms);
        if !has_passed(self.backoff_ms.unwrap_or(self.period_ms), last) {
            let is_allowed = self.last_early_unix_ms.is_none_or(|early| has_passed(EARLY_REFRESH_GAP_MS, early));
            if !(is_suspect && is_allowed) {
                return false;
            }
            self.last_early_unix_ms = Some(now_unix_ms);
        }
        self.last_unix_ms = Some(now_unix_ms);
        true
    }

    fn record(&mut self, has_succeeded: bool) {
        let next = self.backoff_ms.map_or(self.first_backoff_ms, |backoff| backoff.saturating_mul(2));
        self.backoff_ms = (!has_succeeded).then_some(next.min(self.max_backoff_ms));
    }
}
