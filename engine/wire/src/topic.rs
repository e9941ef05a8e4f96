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
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidName {
    /// The name is empty.
    #[error("a topic name cannot be empty")]
    Empty,
    /// The name is `.` or `..`.
    #[error("a topic name cannot be '.' or '..'")]
    Dots,
    /// The name has this many characters, which is too many.
    #[error("a topic name has at most {MAX_NAME_LENGTH} characters, and this one has {0}")]
    TooLong(usize),
    /// The name has this character in it.
    #[error("a topic name has only ASCII letters, digits, '.', '_' and '-', and this one has {0:?}")]
    Character(char),
}

/// Checks a name by Kafka's rule.
pub fn validate_name(name: &str) -> Result<(), InvalidName> {
    let is_legal = |c: &char| c.is_ascii_alphanumeric() || matches!(c, '.' | '_' | '-');
    match name {
        "" => Err(InvalidName::Empty),
        "." | ".." => Err(InvalidName::Dots),
        _ => match name.chars().count() {
            length if length > MAX_NAME_LENGTH => Err(InvalidName::TooLong(length)),
            _ => name.chars().find(|c| !is_legal(c)).map_or(Ok(()), |c| Err(InvalidName::Character(c))),
        },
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
        assert_eq!(validate_name(&"a".repeat(250)), Err(InvalidName::TooLong(250)));
        assert_eq!(validate_name("a/b"), Err(InvalidName::Character('/')));
        assert_eq!(validate_name("café"), Err(InvalidName::Character('é')));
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
