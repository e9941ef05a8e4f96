//! `consumerProperties`: their shape, and their secrets. No error here quotes a value.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{
    ConsumerProperties,
    json::{Field, SpecError, trim},
};

/// What the API shows in place of a secret.
const HIDDEN: &str = "[hidden]";

const BOOTSTRAP_SERVERS: &str = "bootstrap.servers";
const CONFIG_PROVIDER: &str = "druid.dynamic.config.provider";
const NO_ENVIRONMENT: &str =
    "only a provider that holds its values is supported, not one that reads the environment; give the value itself";

/// Parts of the names of settings that are secret.
const SECRET_NAMES: [&str; 10] =
    ["pass", "pwd", "secret", "jaas", "token", "credential", "private", "user.info", "userinfo", "authorization"];

/// Parts of values that give a secret away, whatever the setting is called.
const SECRET_VALUES: [&str; 5] = ["password", "secret=", "token=", "private key", "loginmodule"];

pub(super) fn read(field: &Field<'_>) -> Result<ConsumerProperties, SpecError> {
    let mut properties = BTreeMap::new();
    let mut provided = Vec::new();
    for (name, field) in field.object()?.entries() {
        if name == CONFIG_PROVIDER {
            provided.extend(provider_field(&field, "mapString", "config")?.object()?.entries());
        } else {
            properties.insert(name.to_owned(), read_value(&field)?);
        }
    }
    // As in Druid, a provider's value wins.
    for (name, field) in provided {
        properties.insert(name.to_owned(), read_value(&field)?);
    }
    if properties.get(BOOTSTRAP_SERVERS).is_none_or(String::is_empty) {
        let mut object = field.object()?;
        object.optional(BOOTSTRAP_SERVERS);
        return Err(object.missing(BOOTSTRAP_SERVERS));
    }
    Ok(ConsumerProperties(properties))
}

fn read_value(field: &Field<'_>) -> Result<String, SpecError> {
    match field.value {
        Value::Array(_) => Ok(field.list()?.iter().map(read_scalar).collect::<Result<Vec<_>, _>>()?.join(",")),
        Value::Object(_) => read_scalar(&provider_field(field, "default", "password")?),
        _ => read_scalar(field),
    }
}

fn read_scalar(field: &Field<'_>) -> Result<String, SpecError> {
    refuse_hidden(field)?;
    match field.value {
        Value::String(text) => Ok(trim(text).to_owned()),
        Value::Bool(_) | Value::Number(_) => Ok(field.value.to_string()),
        _ => Err(field.expected("a string")),
    }
}

fn refuse_hidden(field: &Field<'_>) -> Result<(), SpecError> {
    match field.value.as_str().map(trim) {
        Some(HIDDEN) => Err(field.error(format!("is {HIDDEN}, as the API shows a secret; put the real value back"))),
        _ => Ok(()),
    }
}

/// The one field of a password provider or a config provider, which must be of this `kind`.
fn provider_field<'a>(field: &Field<'a>, kind: &str, name: &'static str) -> Result<Field<'a>, SpecError> {
    refuse_hidden(field)?;
    let mut provider = field.object()?;
    provider.read("type", |field| field.choice(&[(kind, ())]).map_err(|_| field.error(NO_ENVIRONMENT)))?;
    let value = provider.optional(name).ok_or_else(|| field.expected("a string"))?;
    provider.finish()?;
    Ok(value)
}

/// Replaces each secret in an object of settings, whole.
pub(super) fn hide_secrets(settings: &mut Value) {
    for (name, value) in settings.as_object_mut().into_iter().flatten() {
        if !value.is_null() && (is_secret_name(name) || holds_secret(value)) {
            *value = HIDDEN.into();
        }
    }
}

fn is_secret_name(name: &str) -> bool {
    let name = name.to_ascii_lowercase().replace(['_', '-'], ".");
    // An address is judged by its value, though it be that of a token endpoint.
    !name.ends_with(".url") && (name.ends_with("key") || SECRET_NAMES.iter().any(|part| name.contains(part)))
}

fn holds_secret(value: &Value) -> bool {
    match value {
        Value::Object(_) => true,
        Value::Array(items) => items.iter().any(holds_secret),
        Value::String(text) => {
            let text = text.to_ascii_lowercase();
            let has_user = text.rsplit_once('@').is_some_and(|(before, _)| before.contains(':'));
            let has_query = text.contains("://") && text.contains('?');
            has_user || has_query || SECRET_VALUES.iter().any(|part| text.contains(part))
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => false,
    }
}
