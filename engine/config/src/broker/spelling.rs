//! What to say about a key that we do not know.

use super::typing::swallowed_key;
use crate::key::Key;
use crate::keys::{broker_key, broker_keys, declared, topic_key};
use crate::message::{ConfigError, excerpt};
use crate::properties::Property;

/// No declared name is near this long, and comparing costs the product of two lengths.
const MAX_NAME_BYTES: usize = 128;

/// The notice for an unknown key, or an error if going on without the key that was meant would be unsafe.
/// Neither shows the value. With `after_secret`, a name that resembles no key is not shown either.
pub(super) fn explain(property: &Property, after_secret: bool) -> Result<String, ConfigError> {
    if property.key.starts_with(';') || property.key.starts_with("//") {
        return Ok("this line is skipped, but only `#` and `!` start a comment".to_owned());
    }
    if !property.key.contains('.')
        && !after_secret
        && let Some(key) = swallowed_key(&property.value).filter(|key| key.critical)
    {
        return Err(ConfigError::at(
            property.origin,
            format_args!("other text stands before {}, which would go unread", key.name),
            "start the line with the key, or with `#` to make it a comment",
        ));
    }

    // With the `=` left out, a secret becomes the end of its key.
    let written = property.key.to_lowercase();
    let runs_on = |key: &&Key| written.split_once(key.name).is_some_and(|(_, rest)| !rest.is_empty());
    if let Some(key) = broker_keys().filter(|key| key.is_sensitive()).find(runs_on) {
        return Ok(format!("this is not a broker key, and is ignored; did you mean {}?", key.name));
    }

    let name = excerpt(&property.key);
    match suggest(&property.key).or_else(|| suggest_per_listener(&written)) {
        Some((key, true)) if key.critical => Err(ConfigError::at(
            property.origin,
            format_args!("{name} is not a broker key, but looks like {}, which guards access or data", key.name),
            format!("write {}, or remove the setting", key.name),
        )),
        Some((key, _)) => Ok(format!("{name} is not a broker key, and is ignored; did you mean {}?", key.name)),
        None if after_secret || (property.value.is_empty() && !name.contains('.')) => {
            Ok("this sets no known key, and is ignored; does the line before it lack a final `\\`?".to_owned())
        }
        None => Ok(format!("{name} is not a broker key, and is ignored")),
    }
}

/// The same for what follows the name of a listener, or of a listener and a mechanism.
fn suggest_per_listener(name: &str) -> Option<(&'static Key, bool)> {
    let rest = name.strip_prefix("listener.name.")?;
    let keys = rest.match_indices('.').take(2).filter_map(|(dot, _)| suggest(&rest[dot + 1..]));
    keys.into_iter().find(|(key, _)| key.is_per_listener())
}

/// The key that was probably meant, and whether there is little doubt of it.
fn suggest(name: &str) -> Option<(&'static Key, bool)> {
    if name.len() > MAX_NAME_BYTES {
        return None;
    }
    let name = name.trim_matches(|c: char| !c.is_alphanumeric()).to_lowercase();
    // `KAFKA_LOG_DIRS` is how a container's environment spells `log.dirs`.
    let name =
        name.strip_prefix("kafka_cfg_").or(name.strip_prefix("kafka_")).unwrap_or(&name).replace(['_', '-'], ".");
    if let Some(key) = broker_key(&name) {
        return Some((key, true));
    }
    if let Some(synonym) = topic_key(&name).and_then(|key| key.synonyms.first()) {
        return Some((declared(synonym.name), true));
    }
    let (sure, plausible) = if name.len() < 12 { (1, 2) } else { (2, 3) };
    let (distance, key) = broker_keys()
        .filter(|key| key.name.len().abs_diff(name.len()) <= plausible)
        .map(|key| (strsim::osa_distance(&name, key.name), key))
        .min_by_key(|(distance, _)| *distance)?;
    (distance <= plausible && distance * 3 < name.len()).then_some((key, distance <= sure))
}
