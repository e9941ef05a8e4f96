//! How a run was made, folded away until it is asked for.

use std::fmt::{self, Formatter};

use serde_json::Value;

use super::legend::Entry;
use super::tables;
use super::text::{Escaped, utc};

pub(super) fn details(f: &mut Formatter<'_>, entry: &Entry<'_>, is_open: bool) -> fmt::Result {
    let manifest = &entry.run.manifest;
    write!(f, "<details{}><summary>", if is_open { " open" } else { "" })?;
    tables::name(f, entry)?;
    writeln!(f, "<small>{}, version {}</small></summary>", utc(manifest.started_unix_ms), Escaped(&manifest.version))?;
    let command: Vec<_> = manifest.arguments.iter().map(|argument| quoted(argument)).collect();
    writeln!(f, r#"<pre>{}</pre><div class="pair">"#, Escaped(&command.join(" ")))?;
    list(f, "Options", manifest.options.iter().map(|(name, value)| (name, setting(value))))?;
    list(f, "Environment", manifest.environment.iter().map(|(name, value)| (name, value.clone())))?;
    writeln!(f, "</div></details>")
}

fn list<'a>(f: &mut Formatter<'_>, title: &str, mut items: impl Iterator<Item = (&'a String, String)>) -> fmt::Result {
    writeln!(f, "<div><h3>{title}</h3><dl>")?;
    items.try_for_each(|(name, value)| writeln!(f, "<dt>{}</dt><dd>{}</dd>", Escaped(name), Escaped(&value)))?;
    writeln!(f, "</dl></div>")
}

fn setting(value: &Value) -> String {
    match value {
        Value::Null => "–".to_owned(),
        Value::Array(values) if values.is_empty() => "–".to_owned(),
        Value::Array(values) => values.iter().map(setting).collect::<Vec<_>>().join(", "),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// One word for a shell, so that the command can be pasted.
fn quoted(argument: &str) -> String {
    let is_plain = |character: char| character.is_ascii_alphanumeric() || "-_./:=,+@%".contains(character);
    if !argument.is_empty() && argument.chars().all(is_plain) {
        argument.to_owned()
    } else {
        format!("'{}'", argument.replace('\'', r"'\''"))
    }
}
