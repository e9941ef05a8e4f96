//! `ringmill quota`.

mod entity;
mod list;
mod remove;
mod set;

use std::collections::BTreeMap;

use ringmill_net::client::requests::text;
use ringmill_wire::messages::alter_client_quotas_request::{EntityData, EntryData, OpData};
use ringmill_wire::messages::{AlterClientQuotasRequest, DescribeClientQuotasRequest};
use serde_json::{Value, json};

use self::entity::{CLIENT_ID, Entity, IP, USER};
use super::Failure;
use super::remote::{Fault, Remote, To, check, only};
use super::terminal::Table;

const PRODUCE: &str = "producer_byte_rate";
const FETCH: &str = "consumer_byte_rate";
const CONNECTIONS: &str = "connection_creation_rate";

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// List the quotas.
    List(list::Arguments),
    /// Limit the bytes of a user or a client id, or the new connections of an address, on each broker.
    Set(set::Arguments),
    /// Remove quotas, so that the next in precedence hold.
    Remove(remove::Arguments),
}

pub(super) fn run(command: Command) -> Result<(), Failure> {
    match command {
        Command::List(arguments) => list::run(arguments),
        Command::Set(arguments) => set::run(arguments),
        Command::Remove(arguments) => remove::run(arguments),
    }
}

/// Each limit, by whose it is and by Kafka's key for it.
type Quotas = BTreeMap<(Entity, String), f64>;

/// One attempt to list them all.
fn describe(remote: &mut Remote) -> Result<Quotas, Fault> {
    let response = remote.call(To::Any, &DescribeClientQuotasRequest::default())?;
    check(response.error_code, response.error_message.as_deref())?;
    let mut quotas = Quotas::new();
    for entry in response.entries.into_iter().flatten() {
        let parts = entry.entity.iter();
        let parts = parts.map(|part| (part.entity_type.to_string(), part.entity_name.as_deref().map(str::to_owned)));
        let entity = Entity(parts.collect());
        quotas.extend(entry.values.iter().map(|one| ((entity.clone(), one.key.to_string()), one.value)));
    }
    Ok(quotas)
}

/// Sets each key that has a value and removes the others, all or none.
fn alter(remote: &mut Remote, entity: &Entity, changes: &[(&str, Option<f64>)], dry_run: bool) -> Result<(), Fault> {
    let parts = entity.0.iter().map(|(kind, name)| {
        EntityData::default().with_entity_type(text(kind)).with_entity_name(name.as_deref().map(text))
    });
    let operations = changes.iter().map(|(key, value)| {
        OpData::default().with_key(text(key)).with_value(value.unwrap_or(0.0)).with_remove(value.is_none())
    });
    let entry = EntryData::default().with_entity(parts.collect()).with_ops(operations.collect());
    let request = AlterClientQuotasRequest::default().with_entries(vec![entry]).with_validate_only(dry_run);
    remote.ask(To::Any, &request, |response| {
        let answer = only(response.entries)?;
        check(answer.error_code, answer.error_message.as_deref())
    })?;
    if !dry_run {
        remote.await_effect(|remote| {
            let quotas = describe(remote)?;
            Ok(changes.iter().all(|(key, value)| quotas.get(&(entity.clone(), (*key).to_owned())) == value.as_ref()))
        });
    }
    Ok(())
}

fn table(quotas: &Quotas) -> Table {
    let mut table = Table::new(&["USER", "CLIENT ID", "IP", "QUOTA", "LIMIT"]);
    for ((entity, key), value) in quotas {
        let (quota, limit) = match key.as_str() {
            PRODUCE => ("produce", byte_rate(*value)),
            FETCH => ("fetch", byte_rate(*value)),
            CONNECTIONS => ("connections", format!("{value}/s")),
            other => (other, value.to_string()),
        };
        table.row(&[&entity.cell(USER), &entity.cell(CLIENT_ID), &entity.cell(IP), &quota, &limit]);
    }
    table
}

fn to_json(quotas: &Quotas) -> Value {
    let number = |value: f64| if value as i64 as f64 == value { json!(value as i64) } else { json!(value) };
    let entries = quotas.iter();
    entries
        .map(|((entity, key), value)| json!({ "entity": entity.json(), "key": key, "value": number(*value) }))
        .collect()
}

/// In the unit that says it shortest, and never rounded.
fn byte_rate(bytes: f64) -> String {
    let decimal = [("GB", 1e9), ("MB", 1e6), ("kB", 1e3)];
    let binary = [("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10)].map(|(unit, size)| (unit, f64::from(size)));
    let fitting = decimal.into_iter().chain(binary).filter(|(_, size)| bytes >= *size);
    let forms = fitting.chain([("B", 1.0)]).map(|(unit, size)| ((bytes / size).to_string(), unit));
    forms.min_by_key(|(number, _)| number.len()).map(|(number, unit)| format!("{number} {unit}/s")).unwrap_or_default()
}
