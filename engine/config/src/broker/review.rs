//! A verdict on every setting of a file, for `ringmill config check`.

use super::BrokerConfig;
use super::settings::Settings;
use super::{
    AccessConfig, CleaningConfig, GroupConfig, consistency, limits, listeners, log_dirs, quorum, read, relevance,
    tuning,
};
use crate::message::{ConfigError, Notice, NoticeKind, Origin};

/// What becomes of one setting.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// It takes effect.
    Applied,
    /// It has no effect, for this reason.
    Ignored(String),
    /// It stops the start.
    Refused(ConfigError),
}

/// One setting of the file or the command line, and what becomes of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    /// Where it is.
    pub origin: Origin,
    /// Its key. `None` if the key is unknown, as its text may be part of a secret.
    pub key: Option<String>,
    /// Its value as it is read. `None` if that may be a secret, or is not read.
    pub value: Option<String>,
    /// What becomes of it.
    pub verdict: Verdict,
    /// Ways in which it may not do what its author expects.
    pub cautions: Vec<String>,
}

/// All that there is to say about a configuration.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Review {
    /// The settings, in the order written.
    pub findings: Vec<Finding>,
    /// What stops the start, and is the fault of no one setting.
    pub errors: Vec<ConfigError>,
    /// What is doubtful, and is about no one setting.
    pub cautions: Vec<String>,
}

impl Review {
    /// Reads what [`BrokerConfig::load`] reads, without stopping at the first fault.
    pub fn of(file: &[u8], overrides: &[String]) -> Self {
        let mut notices = Vec::new();
        let (settings, findings) = match read::read(Some(file), overrides, &mut notices) {
            Ok(reading) => reading,
            Err(error) => return Self { errors: vec![error], ..Self::default() },
        };
        let mut review = Self { findings, ..Self::default() };
        // With a refused key left out, the other listeners' keys would seem to contradict each other.
        let has_listeners = !review.refused().any(|finding| finding.key.as_ref().is_some_and(|key| is_listener(key)));
        for (setting, reason) in relevance::idle(&settings).into_iter().filter(|_| has_listeners) {
            if let Some(finding) = review.last(Some(&setting.name)) {
                finding.verdict = Verdict::Ignored(reason);
            }
        }
        let mut later = Vec::new();
        match BrokerConfig::from_settings(settings.clone(), &mut later) {
            Ok(config) => {
                notices.append(&mut later);
                review.cautions.extend(config.caution_about_defaults());
            }
            Err(first) => {
                let mut errors = conflicts(&settings, has_listeners, &mut notices);
                if has_listeners && !errors.contains(&first) {
                    errors.push(first);
                }
                errors.into_iter().for_each(|error| review.refuse(error));
            }
        }
        notices.into_iter().filter(|notice| notice.kind == NoticeKind::Caution).for_each(|notice| review.warn(notice));
        review
    }

    /// Whether a broker would start with this configuration, its ports and directories permitting.
    pub fn starts(&self) -> bool {
        self.errors.is_empty() && self.refused().next().is_none()
    }

    fn refused(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(|finding| matches!(finding.verdict, Verdict::Refused(_)))
    }

    /// The setting of `key` that counts.
    fn last(&mut self, key: Option<&str>) -> Option<&mut Finding> {
        self.findings.iter_mut().rfind(|finding| key.is_some() && finding.key.as_deref() == key)
    }

    /// Adds a fault, such as one in a file that a setting names.
    pub fn refuse(&mut self, error: ConfigError) {
        match self.last(error.key.as_deref()).filter(|finding| !matches!(finding.verdict, Verdict::Refused(_))) {
            Some(finding) => finding.verdict = Verdict::Refused(error),
            None => self.errors.push(error),
        }
    }

    fn warn(&mut self, notice: Notice) {
        // A line holds one setting. Overrides share their origin, and a caution about one names its key first.
        let is_about = |finding: &&mut Finding| {
            let is_named = finding.key.as_ref().is_some_and(|key| notice.message.starts_with(&format!("{key}=")));
            finding.origin == notice.origin && (is_named || notice.origin != Origin::Override)
        };
        match self.findings.iter_mut().rfind(is_about) {
            Some(finding) => finding.cautions.push(notice.message),
            None => self.cautions.push(notice.message),
        }
    }
}

fn is_listener(key: &str) -> bool {
    (key.contains("listener") && !key.starts_with("listener.name.")) || key == "security.inter.broker.protocol"
}

/// The first fault that each independent check finds.
fn conflicts(settings: &Settings, has_listeners: bool, notices: &mut Vec<Notice>) -> Vec<ConfigError> {
    let node_id = quorum::node_id(settings);
    let roles = quorum::roles(settings);
    let mut listeners =
        roles.as_ref().ok().filter(|_| has_listeners).map(|roles| listeners::resolve(settings, *roles, notices));
    let founders = node_id.as_ref().ok().zip(roles.as_ref().ok()).and_then(|(id, roles)| match &mut listeners {
        Some(Ok(listeners)) => quorum::founders(settings, *id, *roles, &mut listeners.controllers, notices).err(),
        _ => quorum::listed(settings, *id, *roles).err(),
    });
    let others = [
        node_id.err(),
        roles.err(),
        listeners.and_then(Result::err),
        founders,
        log_dirs(settings).err(),
        GroupConfig::from_settings(settings).err(),
        CleaningConfig::from_settings(settings).err(),
        AccessConfig::new(settings, notices).err(),
        limits::check(settings).err(),
        tuning::cpus(settings).err(),
        tuning::http_listener(settings).err(),
    ];
    others.into_iter().flatten().chain(consistency::conflicts(settings)).collect()
}
