//! What a quota limits, and to how much.

use std::collections::BTreeMap;
use std::fmt;

use ringmill_wire::{ApiError, ErrorCode};

use super::QuotaEntity;
use crate::encoding::{fields, variants};

/// What is set on one entity.
pub type Limits = BTreeMap<QuotaKey, Rate>;

/// What a quota limits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum QuotaKey {
    /// The bytes of Produce requests in a second.
    ProducerByteRate,
    /// The bytes of Fetch answers in a second.
    ConsumerByteRate,
    /// The share of one of Kafka's request threads.
    RequestPercentage,
    /// The partitions created or deleted in a second.
    ControllerMutationRate,
    /// The connections that an address opens in a second.
    ConnectionCreationRate,
}

/// A quota's value, which is compared by its bits.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Rate(u64);

variants! {
    QuotaKey {
        0 => ProducerByteRate,
        1 => ConsumerByteRate,
        2 => RequestPercentage,
        3 => ControllerMutationRate,
        4 => ConnectionCreationRate,
    }
}

fields! {
    Rate { 0 }
}

impl QuotaKey {
    /// Every one.
    pub const ALL: [Self; 5] = [
        Self::ProducerByteRate,
        Self::ConsumerByteRate,
        Self::RequestPercentage,
        Self::ControllerMutationRate,
        Self::ConnectionCreationRate,
    ];

    /// Its name on the wire.
    pub fn name(self) -> &'static str {
        match self {
            Self::ProducerByteRate => "producer_byte_rate",
            Self::ConsumerByteRate => "consumer_byte_rate",
            Self::RequestPercentage => "request_percentage",
            Self::ControllerMutationRate => "controller_mutation_rate",
            Self::ConnectionCreationRate => "connection_creation_rate",
        }
    }

    /// The one of this name.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|key| key.name() == name)
    }

    /// The one of this name, if it may be set to `rate` on `entity`.
    pub fn checked(name: &str, rate: Rate, entity: &QuotaEntity) -> Result<Self, ApiError> {
        let key = Self::from_name(name).filter(|key| key.applies_to(entity));
        let key = key.ok_or_else(|| invalid(format!("Invalid configuration key {name}")))?;
        key.check(rate).map(|()| key)
    }

    /// Whether brokers hold clients to it. The others are kept and described, so that tools which set them work.
    pub fn is_enforced(self) -> bool {
        !matches!(self, Self::RequestPercentage | Self::ControllerMutationRate)
    }

    pub(super) fn applies_to(self, entity: &QuotaEntity) -> bool {
        (self == Self::ConnectionCreationRate) == matches!(entity, QuotaEntity::Ip(_))
    }

    pub(super) fn check(self, rate: Rate) -> Result<(), ApiError> {
        /// What Kafka lets a whole number be off by.
        const TOLERANCE: f64 = 1e-6;
        let (name, value) = (self.name(), rate.get());
        let largest_whole = match self {
            Self::ProducerByteRate | Self::ConsumerByteRate => Some(i64::MAX as f64),
            Self::ConnectionCreationRate => Some(f64::from(i32::MAX)),
            Self::RequestPercentage | Self::ControllerMutationRate => None,
        };
        Err(invalid(match largest_whole {
            _ if value.is_nan() || value <= 0.0 => format!("Quota {name} must be greater than 0"),
            Some(largest) if value > largest => format!("Proposed value for {name} is too large: over {largest}."),
            Some(_) if value < 1.0 || value.fract() > TOLERANCE => format!("{name} cannot be a fractional value."),
            _ => return Ok(()),
        }))
    }
}

impl Rate {
    /// The rate of this value.
    pub fn new(value: f64) -> Self {
        Self(value.to_bits())
    }

    /// Its value.
    pub fn get(self) -> f64 {
        f64::from_bits(self.0)
    }
}

impl fmt::Debug for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.get().fmt(f)
    }
}

fn invalid(message: String) -> ApiError {
    ApiError::new(ErrorCode::InvalidRequest, message)
}
