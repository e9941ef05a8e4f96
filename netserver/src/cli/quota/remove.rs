//! `ringmill quota remove`.

use std::collections::BTreeMap;

use serde_json::json;

use super::entity::Flags;
use super::{FETCH, PRODUCE, alter, describe, table, to_json};
use crate::cli::Failure;
use crate::cli::remote::{Output, Target, counted};
use crate::cli::terminal::Consent;

#[derive(clap::Args)]
#[command(mut_group("entity", |group| group.required(true)))]
pub(in crate::cli) struct Arguments {
    #[command(flatten)]
    entity: Flags,
    /// The quota on producing. [default: every quota]
    #[arg(long)]
    produce: bool,
    /// The quota on fetching.
    #[arg(long)]
    fetch: bool,
    /// Succeeds though there is no such quota.
    #[arg(long)]
    if_exists: bool,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    output: Output,
}

pub(super) fn run(arguments: Arguments) -> Result<(), Failure> {
    let (wanted, mut remote) = (arguments.entity.entity(), arguments.target.connect()?);
    let is_chosen = |key: &str| match (arguments.produce, arguments.fetch) {
        (false, false) => true,
        (produce, fetch) => (produce && key == PRODUCE) || (fetch && key == FETCH),
    };
    let mut quotas = remote.persist(describe).map_err(|fault| fault.during("list the quotas"))?;
    quotas.retain(|(entity, key), _| entity.includes(&wanted) && wanted.includes(entity) && is_chosen(key));
    if quotas.is_empty() && arguments.if_exists {
        return arguments.output.show(&json!({ "applied": false, "quotas": [] }), "there is nothing to remove");
    }
    if quotas.is_empty() {
        let message = format_args!("{wanted} has no such quota, so nothing was removed");
        return Err(Failure::new(message, "check `ringmill quota list`, or add --if-exists"));
    }

    let count = counted(quotas.len(), "quota");
    let is_agreed = arguments.output.propose(table(&quotas), &arguments.consent, &format!("Remove {count}?"))?;
    // The cluster may hold one address under several spellings.
    let mut removals = BTreeMap::<_, Vec<_>>::new();
    quotas.keys().for_each(|(entity, key)| removals.entry(entity).or_default().push((key.as_str(), None)));
    for (entity, changes) in removals.into_iter().filter(|_| is_agreed) {
        alter(&mut remote, entity, &changes, false)
            .map_err(|fault| fault.during(format_args!("remove the quotas of {entity}")))?;
    }
    let verb = if is_agreed { "removed" } else { "would remove" };
    arguments.output.show(&json!({ "applied": is_agreed, "quotas": to_json(&quotas) }), format_args!("{verb} {count}"))
}
