//! Security keys guard nothing until a listener uses them, in Kafka too. This finds those that none does.

use ringmill_wire::SecurityProtocol;

use super::access::{AUTHORIZER, OPEN_WITHOUT_ACL, SUPER_USERS};
use super::settings::{Setting, Settings};
use super::{listeners, typing};
use crate::key::Status;
use crate::keys::listener_prefix;
use crate::message::{ConfigError, Notice, excerpt};

const CLIENT_AUTH: &str = "ssl.client.auth";

/// The settings that would take effect with other listeners or with an authorizer, each with the reason.
pub(super) fn idle(settings: &Settings) -> Vec<(&Setting, String)> {
    let Ok(listeners) = listeners::in_use(settings) else { return Vec::new() };
    let applied = settings.in_force().into_values().filter(|setting| setting.key.status == Status::Applied);
    applied.filter_map(|setting| Some((setting, why_idle(setting, settings, &listeners)?))).collect()
}

/// Checks the security keys that are in use.
pub(super) fn check(settings: &Settings, notices: &mut Vec<Notice>) -> Result<(), ConfigError> {
    let listeners = listeners::in_use(settings)?;
    let mut unexpanded = settings.in_force().into_values().filter(|setting| setting.is_unexpanded());
    if let Some(setting) = unexpanded.find(|setting| why_idle(setting, settings, &listeners).is_none()) {
        return Err(typing::unexpanded(setting));
    }
    for setting in settings.in_force().into_values().filter(|setting| setting.key.is_about_security()) {
        check_mechanism_prefix(setting, &listeners)?;
    }
    let asks_for_certificates = settings.explicit(CLIENT_AUTH).is_some_and(|value| value.text() != "none");
    for (name, protocol) in listeners {
        let own = listener_prefix(&name) + CLIENT_AUTH;
        if asks_for_certificates && protocol == SecurityProtocol::SaslSsl && settings.get(&own).is_none() {
            notices.extend(
                settings.caution(CLIENT_AUTH, format_args!("{name} uses SASL_SSL, so only {own} applies to it")),
            );
        }
    }
    Ok(())
}

/// What stands between a listener's name and the key must be a mechanism, or the setting would be lost without a word.
fn check_mechanism_prefix(setting: &Setting, listeners: &[(String, SecurityProtocol)]) -> Result<(), ConfigError> {
    const MECHANISMS: [&str; 5] = ["plain.", "scram-sha-256.", "scram-sha-512.", "oauthbearer.", "gssapi."];
    let key = setting.key.name;
    let middles = listeners.iter().filter_map(|(name, _)| setting.name.strip_prefix(&listener_prefix(name)));
    // One listener's name may begin with another's.
    let Some(middle) = middles.filter_map(|rest| rest.strip_suffix(key)).min_by_key(|middle| middle.len()) else {
        return Ok(());
    };
    if middle.is_empty() || setting.key.status != Status::Applied {
        Ok(())
    } else if key.starts_with("ssl.") {
        Err(setting
            .error("TLS is set for a listener, and not for a mechanism", format!("remove `{}`", excerpt(middle))))
    } else if !MECHANISMS.contains(&middle) {
        let cause = format_args!("`{}` is not a mechanism's prefix", excerpt(middle));
        Err(setting.error(cause, "write plain, scram-sha-256, scram-sha-512 or oauthbearer there"))
    } else {
        Ok(())
    }
}

fn why_idle(setting: &Setting, settings: &Settings, listeners: &[(String, SecurityProtocol)]) -> Option<String> {
    let is_meant = |name: &str| !setting.has_prefix() || setting.name.starts_with(&listener_prefix(name));
    let mut protocols = listeners.iter().filter(|(name, _)| is_meant(name)).map(|&(_, protocol)| protocol).peekable();
    if protocols.peek().is_none() {
        let name = setting.name.split('.').nth(2).unwrap_or_default().to_ascii_uppercase();
        return Some(format!("no listener is named {}", excerpt(&name)));
    }
    let mut lacks = |layer: &str, has: fn(SecurityProtocol) -> bool| {
        let subject = if setting.has_prefix() { "that listener does not use" } else { "no listener uses" };
        (!protocols.any(has)).then(|| format!("{subject} {layer}"))
    };
    match setting.key.name {
        OPEN_WITHOUT_ACL | SUPER_USERS if !settings.value(AUTHORIZER).text().is_empty() => None,
        OPEN_WITHOUT_ACL => Some(format!("{AUTHORIZER} is not set")),
        // Without ACLs, it still says whose links are taken.
        SUPER_USERS => {
            lacks(&format!("TLS or SASL, and {AUTHORIZER} is not set"), |one| one.has_tls() || one.has_sasl())
        }
        name if name.starts_with("ssl.") => lacks("TLS", SecurityProtocol::has_tls),
        _ if setting.key.is_about_security() => lacks("SASL", SecurityProtocol::has_sasl),
        _ => None,
    }
}
