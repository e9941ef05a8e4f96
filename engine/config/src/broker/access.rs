//! Who is bound by ACLs, and who may act as a node.

use std::time::Duration;

use super::settings::Settings;
use crate::message::{ConfigError, Notice, excerpt};
use crate::properties::trim;

pub(super) const AUTHORIZER: &str = "authorizer.class.name";
pub(super) const OPEN_WITHOUT_ACL: &str = "allow.everyone.if.no.acl.found";
pub(super) const SUPER_USERS: &str = "super.users";
pub(super) const NODE_PRINCIPALS: &str = "ringmill.node.principals";

/// The authorizer's settings, and those of the links between nodes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AccessConfig {
    /// Whether `authorizer.class.name` is set.
    pub has_authorizer: bool,
    /// `super.users`, each like `User:alice`.
    pub super_users: Vec<String>,
    /// `allow.everyone.if.no.acl.found`.
    pub allows_everyone_without_acl: bool,
    /// `ringmill.node.principals`, each like `User:alice`.
    pub node_principals: Vec<String>,
    /// `sasl.mechanism.inter.broker.protocol`, in upper case.
    pub inter_broker_mechanism: String,
    /// `sasl.mechanism.controller.protocol`, in upper case.
    pub controller_mechanism: String,
    /// `ringmill.ssl.reload.interval.ms`, or `None` if the files of the stores are not watched.
    pub reload_interval: Option<Duration>,
}

impl AccessConfig {
    pub(super) fn new(settings: &Settings, notices: &mut Vec<Notice>) -> Result<Self, ConfigError> {
        let value = |name| settings.value(name);
        let reload_ms = u64::try_from(value("ringmill.ssl.reload.interval.ms").number::<i64>());
        Ok(Self {
            has_authorizer: !value(AUTHORIZER).text().is_empty(),
            super_users: principals(settings, SUPER_USERS, notices)?,
            allows_everyone_without_acl: value(OPEN_WITHOUT_ACL).boolean(),
            node_principals: principals(settings, NODE_PRINCIPALS, notices)?,
            inter_broker_mechanism: value("sasl.mechanism.inter.broker.protocol").text().to_ascii_uppercase(),
            controller_mechanism: value("sasl.mechanism.controller.protocol").text().to_ascii_uppercase(),
            reload_interval: reload_ms.ok().map(Duration::from_millis),
        })
    }
}

fn principals(settings: &Settings, key: &str, notices: &mut Vec<Notice>) -> Result<Vec<String>, ConfigError> {
    let text = settings.explicit(key).map_or("", |value| value.text());
    let mut principals = Vec::new();
    for item in text.split(';').map(trim).filter(|item| !item.is_empty()) {
        let shown = excerpt(item);
        let Some((kind, name)) = item.split_once(':') else {
            let help = "write each like User:alice, with semicolons between them";
            return Err(settings.error(key, format_args!("`{shown}` is not a principal"), help));
        };
        // Reading these as they were meant would give rights that the same file does not give in Kafka.
        if kind != "User" || name != trim(name) {
            let message = format_args!("`{shown}` matches nobody; write `User:` and then the name, with no space");
            notices.extend(settings.caution(key, message));
        } else if name.contains("User:") {
            let message = format_args!("`{shown}` is read as one name; put semicolons between principals");
            notices.extend(settings.caution(key, message));
        }
        principals.push(item.to_owned());
    }
    Ok(principals)
}
