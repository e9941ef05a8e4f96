//! `ringmill config get`.

use std::collections::BTreeMap;

use ringmill_config::ConfigSource;
use serde_json::{Value, json};

use super::Owner;
use super::edit::no_such_key;
use crate::cli::Failure;
use crate::cli::remote::{Output, Setting, Target, or_dash};
use crate::cli::terminal::Table;

#[derive(clap::Args)]
pub(in crate::cli) struct Arguments {
    #[command(flatten)]
    owner: Owner,
    /// The keys to show. Without any: those that are not left to their default.
    #[arg(value_name = "KEY")]
    keys: Vec<String>,
    /// Shows the defaults too.
    #[arg(long, conflicts_with = "keys")]
    all: bool,
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    output: Output,
}

pub(super) fn run(arguments: Arguments) -> Result<(), Failure> {
    let mut remote = arguments.target.connect()?;
    let resource = arguments.owner.find(&mut remote)?;
    let keys: Vec<_> = arguments.keys.iter().map(|key| key.trim()).collect();
    let read = remote.configs(&resource, &keys);
    let mut settings = read.map_err(|fault| fault.during(format_args!("read the configs of {resource}")))?;
    if let Some(key) = keys.iter().find(|key| !settings.contains_key(**key)) {
        return Err(no_such_key(&resource, key));
    }
    settings.retain(|_, setting| arguments.all || !keys.is_empty() || setting.source != ConfigSource::Default);
    arguments.output.show(&json!({ "configs": settings_json(&settings) }), settings_table(&settings))
}

pub(in crate::cli) fn settings_json(settings: &BTreeMap<String, Setting>) -> Value {
    let entry = |setting: &Setting| {
        json!({
            "value": setting.value, "source": source_name(setting.source),
            "read_only": setting.is_read_only, "sensitive": setting.is_sensitive,
        })
    };
    settings.iter().map(|(key, setting)| (key.clone(), entry(setting))).collect()
}

/// The value comes last, as one long value would push every other column off the screen.
pub(in crate::cli) fn settings_table(settings: &BTreeMap<String, Setting>) -> Table {
    let mut table = Table::new(&["KEY", "SOURCE", "VALUE"]);
    settings.iter().for_each(|(key, setting)| table.row(&[key, &source_name(setting.source), &shown(setting)]));
    table
}

pub(super) fn shown(setting: &Setting) -> String {
    if setting.is_sensitive { "(secret)".to_owned() } else { or_dash(setting.value.as_ref()) }
}

fn source_name(source: ConfigSource) -> &'static str {
    match source {
        ConfigSource::DynamicTopic => "topic",
        ConfigSource::DynamicGroup => "group",
        ConfigSource::DynamicBroker => "broker",
        ConfigSource::DynamicDefaultBroker => "all-brokers",
        ConfigSource::StaticBroker => "file",
        ConfigSource::Default => "default",
    }
}
