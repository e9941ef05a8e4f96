//! Keeps a running node's certificates and key sets current. What cannot be loaded leaves what there was in use.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures_lite::future;
use ringmill_config::BrokerConfig;
use ringmill_rt::{Disk, Lane, Rt};

use super::{Keyring, Keys, read_keys};

/// How often a key set is asked whether it is due.
const KEY_SET_INTERVAL: Duration = Duration::from_secs(1);

/// By listener, why its stores could not be loaded.
type Faults = BTreeMap<String, String>;

impl Keyring {
    /// Why the stores that `proposed` names could not be taken in, if so.
    pub async fn check(self: &Arc<Self>, rt: &Rt, proposed: BrokerConfig) -> Option<String> {
        self.with_tls().next()?;
        let keyring = self.clone();
        let check = move |disk: &Disk| keyring.with_tls().find_map(|name| keyring.renewed(name, &proposed, disk).err());
        rt.blocking(Lane::Handshakes, check).await
    }

    /// Takes in the stores that `config` names, where they differ from those in use. Open connections keep theirs.
    pub async fn reload(self: &Arc<Self>, rt: &Rt, config: BrokerConfig) -> Faults {
        if self.with_tls().next().is_none() {
            return Faults::new();
        }
        let keyring = self.clone();
        let reload = move |disk: &Disk| {
            let fault = |name: &String| Some((name.clone(), keyring.reload_one(name, &config, disk).err()?));
            keyring.with_tls().filter_map(fault).collect()
        };
        rt.blocking(Lane::Handshakes, reload).await
    }

    /// Reloads whenever `change` ends and at the configured interval, and fetches key sets when they are due. With no
    /// TLS and no key set, it keeps no timer.
    pub(crate) async fn keep_current(
        self: &Arc<Self>,
        rt: &Rt,
        config: impl Fn() -> BrokerConfig,
        change: impl AsyncFn(),
    ) -> Infallible {
        let stores = async {
            if self.with_tls().next().is_none() {
                return future::pending().await;
            }
            let mut known = Faults::new();
            loop {
                match self.config.access.reload_interval {
                    Some(interval) => _ = rt.timeout(interval, change()).await,
                    None => change().await,
                }
                let faults = self.reload(rt, config()).await;
                for (listener, cause) in faults.iter().filter(|(listener, cause)| known.get(*listener) != Some(cause)) {
                    tracing::warn!(%listener, "listener {listener} keeps the certificates that it has: {cause}");
                }
                known = faults;
            }
        };
        future::or(stores, self.refresh_key_sets(rt)).await
    }

    async fn refresh_key_sets(&self, rt: &Rt) -> Infallible {
        let all = self.listeners.keys().filter_map(|name| Some((name, self.gate(name).mechanisms?)));
        let refreshed: Vec<_> = all.filter(|(_, mechanisms)| mechanisms.has_keys_to_refresh()).collect();
        if refreshed.is_empty() {
            return future::pending().await;
        }
        loop {
            rt.sleep(KEY_SET_INTERVAL).await;
            for (listener, mechanisms) in &refreshed {
                let (mechanisms, now) = (mechanisms.clone(), rt.unix_ms());
                let refresh = move |disk: &Disk| {
                    mechanisms.refresh_keys(now, &|path| read_keys(disk, path)).map_err(|cause| cause.to_string())
                };
                if let Err(cause) = rt.blocking(Lane::Background, refresh).await {
                    tracing::warn!(%listener, "listener {listener} has no fresh keys to check tokens by: {cause}");
                }
            }
        }
    }

    fn with_tls(&self) -> impl Iterator<Item = &String> {
        self.listeners.keys().filter(|name| self.config.protocol_of(name).has_tls())
    }

    fn reload_one(&self, listener: &str, config: &BrokerConfig, disk: &Disk) -> Result<(), String> {
        if let Some(keys) = self.renewed(listener, config, disk)? {
            *self.place(listener) = Arc::new(keys);
            tracing::info!("listener {listener} has reloaded its certificates");
        }
        Ok(())
    }

    fn renewed(&self, listener: &str, config: &BrokerConfig, disk: &Disk) -> Result<Option<Keys>, String> {
        let (keys, settings) = (self.keys(listener), config.security_of(listener));
        let fresh = self.with_fresh_tls(listener, &keys, &settings, &|path| read_keys(disk, path));
        let fresh = fresh.map_err(|error| format!("{error}; {}", error.help()))?;
        fresh.as_ref().map_or(Ok(()), |fresh| self.try_on_itself(listener, fresh)).map(|()| fresh)
    }
}
