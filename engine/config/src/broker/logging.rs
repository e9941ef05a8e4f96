//! How the node writes its own messages.

use super::read;

/// `ringmill.log.format`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum LogFormat {
    /// A line for a person.
    #[default]
    Text,
    /// A JSON object on each line.
    Json,
}

/// `ringmill.log.level`: the least that is worth a line.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum LogLevel {
    /// Something is out of service.
    Error,
    /// Something is wrong, and the node goes on.
    Warn,
    /// Something has changed.
    #[default]
    Info,
    /// Routine work.
    Debug,
}

/// The keys about the messages on standard error.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Logging {
    /// `ringmill.log.format`.
    pub format: LogFormat,
    /// `ringmill.log.level`.
    pub level: LogLevel,
}

impl Logging {
    /// Takes what [`BrokerConfig::load`](super::BrokerConfig::load) takes. It never fails, so that a configuration's
    /// own refusal can be told in the format that it asks for.
    pub fn read(file: Option<&[u8]>, overrides: &[String]) -> Self {
        let settings_of = |file| read::read(file, overrides, &mut Vec::new()).ok();
        let Some((settings, _)) = settings_of(file).or_else(|| settings_of(None)) else { return Self::default() };
        let format = match settings.value("ringmill.log.format").text() {
            "json" => LogFormat::Json,
            _ => LogFormat::Text,
        };
        let level = match settings.value("ringmill.log.level").text() {
            "error" => LogLevel::Error,
            "warn" => LogLevel::Warn,
            "debug" => LogLevel::Debug,
            _ => LogLevel::Info,
        };
        Self { format, level }
    }
}
