//! The words of an ACL, with Kafka's codes and names.

use std::fmt;

use crate::encoding::{DecodeError, Field};

/// In a filter on the wire, the code that stands for every value of any of these enums.
pub const ANY: i8 = 1;

macro_rules! codes {
    ($($(#[$doc:meta])* $enum:ident { $($variant:ident = $code:literal, $name:literal;)* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[repr(i8)]
        pub enum $enum {
            $(#[doc = concat!("`", $name, "`.")] $variant = $code,)*
        }

        impl $enum {
            /// Every one, in order of code.
            pub const ALL: [Self; [$($code),*].len()] = [$(Self::$variant),*];

            /// Its code on the wire.
            pub fn code(self) -> i8 {
                self as i8
            }

            /// The one with this code on the wire.
            pub fn from_code(code: i8) -> Option<Self> {
                Self::ALL.into_iter().find(|it| it.code() == code)
            }

            /// Its name, as Kafka's tools print it.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }

            /// The one of this name, in any letter case, with `_`, `-` or nothing between the words.
            pub fn from_name(name: &str) -> Option<Self> {
                Self::ALL.into_iter().find(|it| letters(it.name()).eq(letters(name)))
            }
        }

        impl fmt::Display for $enum {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(self.name())
            }
        }

        impl Field for $enum {
            fn put(&self, out: &mut Vec<u8>) {
                self.code().put(out);
            }

            fn get(input: &mut &[u8]) -> Result<Self, DecodeError> {
                let unknown = DecodeError::Malformed(concat!("an unknown kind of ", stringify!($enum)));
                Self::from_code(i8::get(input)?).ok_or(unknown)
            }
        }
    )*};
}

codes! {
    /// What an ACL protects.
    ResourceType {
        Topic = 2, "TOPIC";
        Group = 3, "GROUP";
        Cluster = 4, "CLUSTER";
        TransactionalId = 5, "TRANSACTIONAL_ID";
        DelegationToken = 6, "DELEGATION_TOKEN";
        User = 7, "USER";
    }
    /// Whether an ACL names a resource in full, or the start of the names of some.
    PatternType {
        Literal = 3, "LITERAL";
        Prefixed = 4, "PREFIXED";
    }
    /// What is done to a resource. In an ACL, `ALL` stands for every other.
    Operation {
        All = 2, "ALL";
        Read = 3, "READ";
        Write = 4, "WRITE";
        Create = 5, "CREATE";
        Delete = 6, "DELETE";
        Alter = 7, "ALTER";
        Describe = 8, "DESCRIBE";
        ClusterAction = 9, "CLUSTER_ACTION";
        DescribeConfigs = 10, "DESCRIBE_CONFIGS";
        AlterConfigs = 11, "ALTER_CONFIGS";
        IdempotentWrite = 12, "IDEMPOTENT_WRITE";
        CreateTokens = 13, "CREATE_TOKENS";
        DescribeTokens = 14, "DESCRIBE_TOKENS";
        TwoPhaseCommit = 15, "TWO_PHASE_COMMIT";
    }
    /// What an ACL says of the operation.
    Permission {
        Deny = 2, "DENY";
        Allow = 3, "ALLOW";
    }
}

impl Operation {
    /// Whether an ACL for this operation speaks of `asked`.
    pub(super) fn includes(self, asked: Self) -> bool {
        self == asked || self == Self::All
    }

    /// Whether being allowed this brings `asked` with it. A denial brings nothing.
    pub(super) fn implies(self, asked: Self) -> bool {
        use Operation::{Alter, AlterConfigs, Delete, Describe, DescribeConfigs, Read, Write};
        matches!((self, asked), (Read | Write | Delete | Alter, Describe) | (AlterConfigs, DescribeConfigs))
    }
}

fn letters(name: &str) -> impl Iterator<Item = u8> {
    name.trim().bytes().filter(|byte| !matches!(byte, b'_' | b'-')).map(|byte| byte.to_ascii_uppercase())
}
