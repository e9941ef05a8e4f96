//! `ringmill group delete`.

use std::collections::BTreeSet;

use ringmill_net::client::requests::text;
use ringmill_wire::ErrorCode;
use ringmill_wire::messages::{DeleteGroupsRequest, GroupId};
use serde_json::json;

use super::description::Group;
use crate::cli::Failure;
use crate::cli::remote::{Fault, Output, Remote, Target, To, check, counted, listed, only};
use crate::cli::terminal::{Consent, Table};

#[derive(clap::Args)]
pub(in crate::cli) struct Arguments {
    /// The groups' ids. They are not patterns.
    #[arg(value_name = "GROUP", required = true)]
    groups: Vec<String>,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    output: Output,
}

pub(super) fn run(arguments: Arguments) -> Result<(), Failure> {
    let mut remote = arguments.target.connect()?;
    let ids = BTreeSet::from_iter(&arguments.groups);
    let (mut table, mut entries) = (Table::new(&["GROUP", "OFFSETS", "TOPICS"]), Vec::new());
    // All are checked before any goes.
    for id in &ids {
        let group = Group::get(&mut remote, id)?;
        group.check_inactive()?;
        let topics: BTreeSet<_> = group.committed.keys().map(|(topic, _)| topic).collect();
        table.row(&[id, &group.committed.len(), &listed(&topics)]);
        entries.push(json!({ "id": id, "offset_count": group.committed.len(), "topics": topics }));
    }
    let count = counted(ids.len(), "group");
    let is_agreed = arguments.output.propose(table, &arguments.consent, &format!("Delete {count} for good?"))?;
    for (done, id) in ids.iter().enumerate().filter(|_| is_agreed) {
        let earlier = if done == 0 { "" } else { " (those listed before it are deleted)" };
        delete(&mut remote, id).map_err(|fault| fault.during(format_args!("delete group '{id}'{earlier}")))?;
    }
    let verb = if is_agreed { "deleted" } else { "would delete" };
    arguments.output.show(&json!({ "applied": is_agreed, "groups": entries }), format_args!("{verb} {count}"))
}

fn delete(remote: &mut Remote, id: &str) -> Result<(), Fault> {
    let request = DeleteGroupsRequest::default().with_groups_names(vec![GroupId(text(id))]);
    remote.ask(To::Coordinator(id), &request, |response| match only(response.results)?.error_code {
        // An attempt whose answer was lost may have deleted it.
        code if code == ErrorCode::GroupIdNotFound.code() => Ok(()),
        code => check(code, None),
    })
}
