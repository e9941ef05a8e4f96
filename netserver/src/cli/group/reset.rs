//! `ringmill group reset`.

use std::collections::{BTreeMap, BTreeSet};

use jiff::tz::TimeZone;
use jiff::{Timestamp, civil};
use ringmill_net::client::requests::{text, topic_name};
use ringmill_wire::messages::offset_commit_request::{OffsetCommitRequestPartition, OffsetCommitRequestTopic};
use ringmill_wire::messages::{GroupId, OffsetCommitRequest};
use ringmill_wire::{ApiError, ErrorCode, Offset};
use serde_json::json;

use super::description::Group;
use crate::cli::Failure;
use crate::cli::remote::{Fault, Isolation, Output, Place, Remote, Target, To, check, counted, or_dash};
use crate::cli::terminal::{Consent, Table, plain};

#[derive(clap::Args)]
pub(in crate::cli) struct Arguments {
    /// The group's id. With --topic, it need not exist yet.
    group: String,
    /// A topic, or some of its partitions, as in orders:0,2. May be repeated. Without it: all that are committed.
    #[arg(long = "topic", value_name = "TOPIC[:PARTITIONS]", value_parser = parse_selection)]
    selections: Vec<(String, Vec<i32>)>,
    #[command(flatten)]
    destination: Destination,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    output: Output,
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
struct Destination {
    /// To the first record that is still kept.
    #[arg(long)]
    to_earliest: bool,
    /// To the end, so that only new records are read.
    #[arg(long)]
    to_latest: bool,
    /// To this offset.
    #[arg(long, value_name = "OFFSET", value_parser = clap::value_parser!(i64).range(0..))]
    #[arg(allow_negative_numbers = true)]
    to_offset: Option<i64>,
    /// This many offsets on, or back if it is negative.
    #[arg(long, value_name = "COUNT", allow_negative_numbers = true)]
    shift_by: Option<i64>,
    /// To the first record of this time or later, such as 2026-03-01T12:00:00+01:00. With no offset it is UTC.
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    to_datetime: Option<Timestamp>,
}

/// What becomes of one partition's offset.
struct Step {
    place: Place,
    before: Option<Offset>,
    after: Offset,
    end: Offset,
    /// The offset that was asked for lies outside the log, so the nearest end of it stands in.
    is_clamped: bool,
}

pub(super) fn run(arguments: Arguments) -> Result<(), Failure> {
    let (mut remote, id) = (arguments.target.connect()?, &arguments.group);
    let group = match arguments.selections[..] {
        [] => Some(Group::get(&mut remote, id)?),
        _ => Group::find(&mut remote, id)?,
    };
    group.iter().try_for_each(Group::check_inactive)?;
    let (is_new, committed) = (group.is_none(), group.map(|group| group.committed).unwrap_or_default());
    let places = select(&mut remote, &arguments, &committed)?;
    let steps = arguments.destination.plan(&mut remote, &places, &committed)?;

    let (mut table, mut entries) = (Table::new(&["TOPIC", "PARTITION", "FROM", "TO", "NEW LAG"]), Vec::new());
    for Step { place: (topic, index), before, after, end, is_clamped } in &steps {
        let shown = format!("{after}{}", if *is_clamped { " (the nearest)" } else { "" });
        table.row(&[topic, index, &or_dash(*before), &shown, &(*end - *after)]);
        entries.push(json!({
            "topic": topic, "partition": index, "previous_offset": before.map(|offset| offset.0), "offset": after.0,
            "end_offset": end.0, "clamped": is_clamped,
        }));
    }
    let what =
        format!("{} of {}group '{}'", counted(steps.len(), "offset"), if is_new { "new " } else { "" }, plain(id));
    let is_agreed = arguments.output.propose(table, &arguments.consent, &format!("Reset {what}?"))?;
    if is_agreed {
        commit(&mut remote, id, &steps).map_err(|fault| fault.during(format_args!("reset group '{id}'")))?;
    }
    let json = json!({ "id": id, "applied": is_agreed, "offsets": entries });
    arguments.output.show(&json, format_args!("{} {what}", if is_agreed { "reset" } else { "would reset" }))
}

fn select(
    remote: &mut Remote,
    arguments: &Arguments,
    committed: &BTreeMap<Place, Offset>,
) -> Result<BTreeSet<Place>, Failure> {
    let mut places = BTreeSet::new();
    for (name, indexes) in &arguments.selections {
        places.extend(remote.topic(name)?.places(indexes)?);
    }
    if arguments.selections.is_empty() {
        places.extend(committed.keys().cloned());
    }
    if places.is_empty() {
        let message = format_args!("group '{}' has no committed offsets", plain(&arguments.group));
        return Err(Failure::new(message, "name what to reset with --topic"));
    }
    Ok(places)
}

impl Destination {
    fn plan(
        &self,
        remote: &mut Remote,
        places: &BTreeSet<Place>,
        committed: &BTreeMap<Place, Offset>,
    ) -> Result<Vec<Step>, Failure> {
        // The ends come first. Otherwise a record of the right time could arrive between the two, and be skipped.
        let bounds = remote.bounds(places, Isolation::Uncommitted)?;
        let dated = self.to_datetime.map(|time| remote.offsets(places, time.as_millisecond(), Isolation::Uncommitted));
        let dated = dated.transpose()?.unwrap_or_default();
        let step = |(place, (start, end)): (Place, (Offset, Offset))| {
            let before = committed.get(&place).copied();
            let wanted = match (self.to_offset, self.shift_by, before) {
                (Some(offset), _, _) => Offset(offset),
                (_, Some(shift), Some(before)) => Offset(before.0.saturating_add(shift)),
                (_, Some(_), None) => {
                    let message = format!("partition {} of {} has no committed offset to shift", place.1, place.0);
                    return Err(Failure::new(plain(&message), "leave it out, or use one of the --to-... flags"));
                }
                _ if self.to_earliest => start,
                _ => dated.get(&place).map_or(end, |offset| end.min(*offset)),
            };
            let after = wanted.clamp(start, end);
            Ok(Step { place, before, after, end, is_clamped: after != wanted })
        };
        bounds.into_iter().map(step).collect()
    }
}

/// As no member, which a coordinator accepts only while the group has none.
fn commit(remote: &mut Remote, id: &str, steps: &[Step]) -> Result<(), Fault> {
    let partition = |step: &Step| {
        OffsetCommitRequestPartition::default().with_partition_index(step.place.1).with_committed_offset(step.after.0)
    };
    let topics = steps.chunk_by(|a, b| a.place.0 == b.place.0).map(|steps| {
        let topic = OffsetCommitRequestTopic::default().with_name(topic_name(&steps[0].place.0));
        topic.with_partitions(steps.iter().map(partition).collect())
    });
    let request = OffsetCommitRequest::default().with_group_id(GroupId(text(id))).with_topics(topics.collect());
    remote.ask(To::Coordinator(id), &request, |response| {
        let answers = response.topics.iter().flat_map(|topic| &topic.partitions);
        let codes: BTreeSet<_> = answers.map(|answer| ErrorCode::from_code(answer.error_code)).collect();
        let refuse = |code, message: &str| Err(Fault::Refused(ApiError::new(code, message)));
        match codes.iter().copied().find(|code| code.is_error()) {
            Some(code @ ErrorCode::UnknownMemberId) => refuse(code, "a member has joined it since the preview"),
            Some(code) if codes.contains(&ErrorCode::None) => {
                refuse(code, &format!("only some of the offsets were moved. {}", code.message()))
            }
            code => check(code.map_or(0, ErrorCode::code), None),
        }
    })
}

fn parse_selection(text: &str) -> Result<(String, Vec<i32>), &'static str> {
    let Some((topic, indexes)) = text.split_once(':') else { return Ok((text.trim().to_owned(), Vec::new())) };
    let indexes = indexes.split(',').map(|index| index.trim().parse()).collect::<Result<_, _>>();
    Ok((topic.trim().to_owned(), indexes.map_err(|_| "expected partitions after the colon, as in orders:0,2")?))
}

fn parse_time(text: &str) -> Result<Timestamp, &'static str> {
    let text = text.trim();
    // Read as a civil time, one with a zone in brackets would lose the zone.
    let in_utc =
        || TimeZone::UTC.to_timestamp(text.parse::<civil::DateTime>().ok().filter(|_| !text.contains('['))?).ok();
    let time = text.parse().ok().or_else(in_utc).filter(|time| *time >= Timestamp::UNIX_EPOCH);
    time.ok_or("expected a time since 1970, such as 2026-03-01, 2026-03-01T12:00:00Z or 2026-03-01T12:00:00+01:00")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_is_in_utc_unless_it_says_otherwise() {
        for text in ["1970-01-02", "1970-01-02 00:00", "1970-01-02t00:00:00.000z", " 1970-01-02T01:30:00+01:30"] {
            assert_eq!(parse_time(text).map(Timestamp::as_second), Ok(86_400), "{text}");
        }
        for text in ["", "yesterday", "1969-12-31", "2026-02-30", "2026-03-01T12:00[Europe/Paris]", "1772366400000"] {
            assert!(parse_time(text).is_err(), "{text}");
        }
    }
}
