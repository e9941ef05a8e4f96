//! The crate as its users see it.

mod clusters;
mod documentation;
mod dynamic;
mod files;
mod limits;
mod listeners;
mod refusals;
mod reviews;
mod security;
mod topics;
mod values;

use std::collections::BTreeMap;

use ringmill_config::{BrokerConfig, ConfigEntry, Loaded};

const SAMPLE: &str = include_str!("../../../../netserver/dist/server.properties");

#[track_caller]
fn load(file: &str) -> Loaded {
    BrokerConfig::load(Some(file.as_bytes()), &[]).expect("the file loads")
}

/// `key=value` pairs, separated by semicolons.
fn overrides(text: &str) -> BTreeMap<String, String> {
    text.split(';').filter_map(|pair| pair.split_once('=')).map(|(k, v)| (k.to_owned(), v.to_owned())).collect()
}

/// `value/source`, then each synonym as `name=value/source`.
fn show(entries: &[ConfigEntry], name: &str) -> String {
    let text = |value: &Option<String>| value.clone().unwrap_or("null".into());
    let entry = entries.iter().find(|entry| entry.name == name).expect("the key is listed");
    let synonyms = entry.synonyms.iter().map(|s| format!(" {}={}/{}", s.name, text(&s.value), s.source.code()));
    format!("{}/{}{}", text(&entry.value), entry.source.code(), synonyms.collect::<String>())
}

fn notices(file: &str) -> Vec<String> {
    load(file).notices.iter().map(ToString::to_string).collect()
}

/// The error and its cure, as one text.
#[track_caller]
fn refusal(file: &str) -> String {
    let Err(error) = BrokerConfig::load(Some(file.as_bytes()), &[]) else { panic!("{file:?} was accepted") };
    format!("{error}; {}", error.help())
}

#[track_caller]
fn assert_refused(cases: &[(&str, &str)]) {
    for (file, expected) in cases {
        let message = refusal(file);
        assert!(message.contains(expected), "{file:?} gave {message:?}, which lacks {expected:?}");
    }
}
