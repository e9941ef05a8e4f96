//! `ioConfig`.

use std::time::Duration;

use regex::RegexBuilder;

use super::{
    InputFormat, IoConfig, TextFormat, Topics, input_format,
    json::{Field, Object, SpecError, quote},
    properties,
};
use crate::time::parse_iso;

/// Each task is a thread with connections and rows of its own.
const MAX_TASKS: i64 = 256;
const MAX_REPLICAS: i64 = 16;

const LONGEST_TOPIC: usize = 249;
const LONGEST_PATTERN: usize = 10_000;
const TIMER: [&str; 2] = ["PT0.01S", "P365D"];
const WINDOW: [&str; 2] = ["PT0S", "P3650000D"];

const IGNORED: [&str; 7] = [
    "pollTimeout",
    "autoScalerConfig",
    "idleConfig",
    "stopTaskCount",
    "lagAggregator",
    "emitTimeLagMetrics",
    "serverPriorityToReplicas",
];

pub(super) fn read(
    field: &Field<'_>,
    parser_format: Option<TextFormat>,
    warnings: &mut Vec<String>,
) -> Result<IoConfig, SpecError> {
    let mut object = field.object()?;
    object.read("type", |field| field.choice(&[("kafka", ())]))?;
    let seconds = Duration::from_secs;
    let io = IoConfig {
        topics: read_topics(&mut object)?,
        input_format: read_format(&mut object, parser_format)?,
        consumer_properties: properties::read(&object.required("consumerProperties")?)?,
        use_earliest_offset: read_use_earliest(&mut object)?,
        task_count: object.integer("taskCount", 1..=MAX_TASKS, 1)? as usize,
        replicas: object.integer("replicas", 1..=MAX_REPLICAS, 1)? as usize,
        task_duration: object.duration("taskDuration", TIMER)?.unwrap_or(seconds(3600)),
        completion_timeout: object.duration("completionTimeout", TIMER)?.unwrap_or(seconds(1800)),
        period: object.duration("period", TIMER)?.unwrap_or(seconds(30)),
        start_delay: object.duration("startDelay", ["PT0S", TIMER[1]])?.unwrap_or(seconds(5)),
        late_message_rejection_period: object.duration("lateMessageRejectionPeriod", WINDOW)?,
        late_message_rejection_start: object.read("lateMessageRejectionStartDateTime", |at| at.parsed(parse_iso))?,
        early_message_rejection_period: object.duration("earlyMessageRejectionPeriod", WINDOW)?,
    };
    if io.task_count * io.replicas > MAX_TASKS as usize {
        return Err(object.error("replicas", format!("taskCount times replicas must be at most {MAX_TASKS}")));
    }
    if io.late_message_rejection_period.is_some() && io.late_message_rejection_start.is_some() {
        let cause = "cannot be set together with lateMessageRejectionPeriod";
        return Err(object.error("lateMessageRejectionStartDateTime", cause));
    }
    object.refuse("configOverrides", "is not supported; put the settings in consumerProperties")?;
    object.ignore(&IGNORED, warnings);
    object.finish()?;
    Ok(io)
}

fn read_topics(object: &mut Object<'_>) -> Result<Topics, SpecError> {
    let mut given = |name| object.optional(name).filter(|field| !field.is_empty());
    let (topic, pattern, copy) = (given("topic"), given("topicPattern"), given("stream"));
    let topics = match (topic, pattern) {
        (Some(topic), None) => topic.parsed(topic_name)?,
        (None, Some(pattern)) => pattern.parsed(topic_pattern)?,
        (Some(_), Some(pattern)) => return Err(pattern.error("cannot be set together with topic")),
        (None, None) => return Err(object.missing("topic")),
    };
    match copy {
        Some(copy) if copy.text()? != topics.as_str() => {
            Err(copy.error("is Druid's copy of the topic, and differs from it; remove it"))
        }
        _ => Ok(topics),
    }
}

fn topic_name(name: &str) -> Result<Topics, String> {
    match name.chars().find(|letter| !letter.is_ascii_alphanumeric() && !"._-".contains(*letter)) {
        Some(letter) => {
            Err(format!("a topic's name cannot hold {letter:?}; for several topics, set topicPattern to \"a|b\""))
        }
        None if name.len() > LONGEST_TOPIC => Err(format!("a topic's name has at most {LONGEST_TOPIC} characters")),
        None if matches!(name, "." | "..") => Err(format!("{} cannot be a topic's name", quote(name))),
        None => Ok(Topics::Name(name.to_owned())),
    }
}

fn topic_pattern(text: &str) -> Result<Topics, String> {
    if text.len() > LONGEST_PATTERN {
        return Err(format!("is longer than {LONGEST_PATTERN} bytes"));
    }
    let compile = |pattern: &str| {
        RegexBuilder::new(pattern).size_limit(4 << 20).build().map_err(|error| {
            let message = error.to_string();
            let cause = message.lines().last().unwrap_or_default().trim_start_matches("error: ");
            format!("{} is not a regular expression that can be used: {cause}", quote(text))
        })
    };
    // Alone first, or `a)|(b` would pass and escape the anchors.
    compile(text)?;
    Ok(Topics::Pattern { text: text.to_owned(), regex: compile(&format!("^(?:{text})$"))? })
}

fn read_format(object: &mut Object<'_>, parser_format: Option<TextFormat>) -> Result<InputFormat, SpecError> {
    match (object.optional("inputFormat"), parser_format) {
        (Some(field), None) => input_format::read(&field),
        (None, Some(value)) => Ok(InputFormat { value, kafka: None }),
        (Some(field), Some(_)) => Err(field.error("cannot be set together with dataSchema.parser")),
        (None, None) => Err(object.missing("inputFormat")),
    }
}

fn read_use_earliest(object: &mut Object<'_>) -> Result<bool, SpecError> {
    let use_earliest = object.boolean("useEarliestOffset", false)?;
    if object.boolean("useEarliestSequenceNumber", use_earliest)? != use_earliest {
        let cause = "is Druid's copy of useEarliestOffset, and differs from it; remove it";
        return Err(object.error("useEarliestSequenceNumber", cause));
    }
    Ok(use_earliest)
}
