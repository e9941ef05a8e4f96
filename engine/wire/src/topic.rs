//! Topics as requests name them, and Kafka's rules for those names.

use std::fmt;

use crate::{StrBytes, TopicId};

/// The longest name: with a partition number after it, it still fits a file name.
pub const MAX_NAME_LENGTH: usize = 249;
/// Holds groups and their committed offsets.
pub const CONSUMER_OFFSETS: &str = "__consumer_offsets";
/// Holds the state of transactions.
pub const TRANSACTION_STATE: &str = "__transaction_state";
/// Holds the state of share groups.
pub const SHARE_GROUP_STATE: &str = "__share_group_state";
/// Kafka's name for its metadata log. It is not an internal topic, and no topic may take it.
pub const CLUSTER_METADATA: &str = "__cluster_metadata";

/// How a Produce or a Fetch names a topic: by name up to v12, and by id from v13.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum TopicRef {
    /// A name. One that came from a request keeps the whole frame alive, so copy it to keep it.
    Name(StrBytes),
    /// An id.
    Id(TopicId),
}

impl fmt::Display for TopicRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => name.fmt(f),
            Self::Id(id) => id.fmt(f),
        }
    }
}

/// Why a name cannot be a topic's. Kafka answers each with `INVALID_TOPIC_EXCEPTION`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InvalidName {
    /// The name is empty.
    Empty,
    /// The name is `.` or `..`.
    Dots,
    /// The name is too long.
    TooLong,
    /// The name has a character that is not allowed.
    Character,
}

impl InvalidName {
    /// The refusal of `name` in Kafka's words, which its tools print.
    pub fn message(self, name: &str) -> String {
        // Cut short, so that the message fits a string of the protocol whatever the name.
        let name = format!("'{name:.1000}'");
        let reason = match self {
            Self::Empty => "the empty string is not allowed".to_owned(),
            Self::Dots => format!("{name} is not allowed"),
            Self::TooLong => format!("the length of {name} is longer than the max allowed length {MAX_NAME_LENGTH}"),
            Self::Character => {
                format!("{name} contains one or more characters other than ASCII alphanumerics, '.', '_' and '-'")
            }
        };
        format!("Topic name is invalid: {reason}")
    }
}

/// Checks a name by Kafka's rule.
pub fn validate_name(name: &str) -> Result<(), InvalidName> {
    let is_legal = |c: char| c.is_ascii_alphanumeric() || matches!(c, '.' | '_' | '-');
    match name {
        "" => Err(InvalidName::Empty),
        "." | ".." => Err(InvalidName::Dots),
        _ if name.chars().count() > MAX_NAME_LENGTH => Err(InvalidName::TooLong),
        _ if !name.chars().all(is_legal) => Err(InvalidName::Character),
        _ => Ok(()),
    }
}

/// Two names with the same key cannot both exist, since metric names do not tell `.` from `_`.
pub fn collision_key(name: &str) -> String {
    name.replace('.', "_")
}

/// Whether the topic is one that only coordinators write to.
pub fn is_internal(name: &str) -> bool {
    matches!(name, CONSUMER_OFFSETS | TRANSACTION_STATE | SHARE_GROUP_STATE)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bad_name_is_refused_with_its_reason() {
        assert_eq!(validate_name(""), Err(InvalidName::Empty));
        assert_eq!(validate_name("."), Err(InvalidName::Dots));
        assert_eq!(validate_name(".."), Err(InvalidName::Dots));
        assert_eq!(validate_name(&"a".repeat(250)), Err(InvalidName::TooLong));
        assert_eq!(validate_name("a/b"), Err(InvalidName::Character));
        assert_eq!(validate_name("café"), Err(InvalidName::Character));
    }

    #[test]
    fn the_refusal_of_the_longest_name_fits_a_string_of_the_protocol() {
        let name = "a".repeat(i16::MAX as usize);
        assert!(validate_name(&name).unwrap_err().message(&name).len() < name.len());
    }

    #[test]
    fn names_at_the_edge_of_the_rule_are_accepted() {
        for name in ["...", "-", "A.z_0-9", &"a".repeat(249)] {
            assert_eq!(validate_name(name), Ok(()));
        }
    }

    #[test]
    fn only_dots_and_underscores_collide() {
        assert_eq!(collision_key("a.b_c"), collision_key("a_b.c"));
        assert_ne!(collision_key("a.b"), collision_key("a-b"));
    }

    #[test]
    fn leading_underscores_do_not_make_a_topic_internal() {
        assert!([CONSUMER_OFFSETS, TRANSACTION_STATE, SHARE_GROUP_STATE].into_iter().all(is_internal));
        assert!(!is_internal(CLUSTER_METADATA) && !is_internal("__mine"));
    }
}
