//! The limits on connections, and the windows of quotas.

use std::time::Duration;

use super::listeners::split_host;
use super::settings::Settings;
use crate::keys::listener_prefix;
use crate::message::ConfigError;
use crate::properties::trim;
use crate::value::Value;

pub(super) const PER_ADDRESS: &str = "max.connections.per.ip";
pub(super) const OVERRIDES: &str = "max.connections.per.ip.overrides";
pub(super) const CREATION_RATE: &str = "max.connection.creation.rate";
pub(super) const MAX_CONNECTIONS: &str = "max.connections";

/// The limits of the whole broker, beside `max.connections`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConnectionLimits {
    /// `max.connections.per.ip`.
    pub per_address: usize,
    /// `max.connections.per.ip.overrides`: a host name or an IP address without brackets, and its limit.
    pub per_address_overrides: Vec<(String, usize)>,
    /// `max.connection.creation.rate`. `None` means no limit.
    pub creation_rate: Option<u32>,
    /// `ringmill.handshake.timeout.ms`.
    pub handshake_timeout: Duration,
    /// `connection.failed.authentication.delay.ms`.
    pub failed_authentication_delay: Duration,
    /// `quota.window.size.seconds`.
    pub quota_window: Duration,
    /// `quota.window.num`.
    pub quota_windows: u32,
}

/// The limits that one listener has on top of the broker's. `None` means that it has none of its own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ListenerLimits {
    /// `listener.name.NAME.max.connections`.
    pub max_connections: Option<usize>,
    /// `listener.name.NAME.max.connection.creation.rate`.
    pub creation_rate: Option<u32>,
}

impl ConnectionLimits {
    /// The settings have passed [`check`], or the check of dynamic configs.
    pub(super) fn new(settings: &Settings) -> Self {
        let value = |name| settings.value(name);
        Self {
            per_address: value(PER_ADDRESS).number(),
            per_address_overrides: parse_overrides(value(OVERRIDES).text()).unwrap_or_default(),
            creation_rate: rate(&value(CREATION_RATE)),
            handshake_timeout: Duration::from_millis(value("ringmill.handshake.timeout.ms").number()),
            failed_authentication_delay: Duration::from_millis(
                value("connection.failed.authentication.delay.ms").number(),
            ),
            quota_window: Duration::from_secs(value("quota.window.size.seconds").number()),
            quota_windows: value("quota.window.num").number(),
        }
    }
}

impl ListenerLimits {
    pub(super) fn new(settings: &Settings, listener: &str) -> Self {
        let own = |name| settings.get(&(listener_prefix(listener) + name))?.value.as_ref();
        Self {
            max_connections: own(MAX_CONNECTIONS).map(Value::number),
            creation_rate: own(CREATION_RATE).and_then(rate),
        }
    }
}

fn rate(value: &Value) -> Option<u32> {
    (value.number::<i32>() < i32::MAX).then(|| value.number())
}

pub(super) fn check(settings: &Settings) -> Result<(), ConfigError> {
    let overrides = parse_overrides(settings.value(OVERRIDES).text()).ok_or_else(|| {
        settings.error(OVERRIDES, "this is not a list of host:count", "write it like gateway:500,10.0.0.9:0,[::1]:20")
    })?;
    if overrides.is_empty() && settings.value(PER_ADDRESS).number::<i64>() == 0 {
        let help = format!("raise it, or name those who may in {OVERRIDES}");
        return Err(settings.error(PER_ADDRESS, "nobody could connect", help));
    }
    Ok(())
}

pub(super) fn parse_overrides(text: &str) -> Option<Vec<(String, usize)>> {
    let parse = |item: &str| {
        let (host, count) = item.rsplit_once(':')?;
        let host = split_host(trim(host)).filter(|host| !host.is_empty())?;
        Some((host.to_owned(), usize::try_from(trim(count).parse::<i32>().ok()?).ok()?))
    };
    text.split(',').map(trim).filter(|item| !item.is_empty()).map(parse).collect()
}
