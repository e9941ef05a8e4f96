//! Checks the overrides that a client sends for a topic.

use std::collections::BTreeMap;

use super::overridden;
use crate::keys::topic_key;
use crate::value::{MAX_VALUE_BYTES, Value};

/// Overrides that earn `INVALID_CONFIG`. It displays as the message that Kafka sends with that code.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct InvalidTopicConfig(String);

/// Checks all of a topic's overrides. Unlike the broker's file, they get no leniency on letter case, as in Kafka.
pub fn validate_topic_config(overrides: &BTreeMap<String, String>) -> Result<(), InvalidTopicConfig> {
    overrides.iter().try_for_each(|(name, text)| check(name, text)).map_err(InvalidTopicConfig)?;

    let lag = |name| Some(overridden(topic_key(name)?, overrides)?.1.number::<i64>());
    match (lag("min.compaction.lag.ms"), lag("max.compaction.lag.ms")) {
        (Some(min), Some(max)) if min > max => Err(InvalidTopicConfig(format!(
            "conflict topic config setting min.compaction.lag.ms ({min}) > max.compaction.lag.ms ({max})"
        ))),
        _ => Ok(()),
    }
}

fn check(name: &str, text: &str) -> Result<(), String> {
    // The precisions keep a message short enough for the protocol's strings, whatever the client sent.
    let key = topic_key(name).ok_or_else(|| format!("Unknown topic config name: {name:.1000}"))?;
    if text.len() > MAX_VALUE_BYTES {
        return Err(format!("The value of configuration {name} is longer than {MAX_VALUE_BYTES} bytes."));
    }
    let value = Value::parse(key, text).map_err(|invalid| invalid.message(key, text))?;
    value.refusal(key).map_or(Ok(()), |refusal| Err(refusal.reason.to_owned()))
}
