//! `ringmill user list`.

use serde_json::json;

use super::{describe, table, to_json};
use crate::cli::Failure;
use crate::cli::remote::{Output, Target};

#[derive(clap::Args)]
pub(in crate::cli) struct Arguments {
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    output: Output,
}

pub(super) fn run(arguments: Arguments) -> Result<(), Failure> {
    let mut remote = arguments.target.connect()?;
    let users = remote.persist(|remote| describe(remote, &[])).map_err(|fault| fault.during("list the users"))?;
    arguments.output.show(&json!({ "users": to_json(&users) }), table(&users))
}
