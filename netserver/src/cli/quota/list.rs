//! `ringmill quota list`.

use serde_json::json;

use super::entity::Flags;
use super::{describe, table, to_json};
use crate::cli::Failure;
use crate::cli::remote::{Output, Target};

#[derive(clap::Args)]
pub(in crate::cli) struct Arguments {
    #[command(flatten)]
    entity: Flags,
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    output: Output,
}

pub(super) fn run(arguments: Arguments) -> Result<(), Failure> {
    let (wanted, mut remote) = (arguments.entity.entity(), arguments.target.connect()?);
    let mut quotas = remote.persist(describe).map_err(|fault| fault.during("list the quotas"))?;
    quotas.retain(|(entity, _), _| entity.includes(&wanted));
    arguments.output.show(&json!({ "quotas": to_json(&quotas) }), table(&quotas))
}
