//! The kinds of resource that have configs, as the config APIs number them.

use ringmill_cluster::acl::{self, Operation};
use ringmill_wire::{ApiError, ErrorCode};

use crate::access::Access;

/// The only logger.
pub(super) const ROOT_LOGGER: &str = "root";
/// Its level, which cannot be changed.
pub(super) const LOG_LEVEL: &str = "INFO";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ResourceType {
    Topic = 2,
    Broker = 4,
    BrokerLogger = 8,
    ClientMetrics = 16,
    Group = 32,
}

impl ResourceType {
    pub(super) fn from_code(code: i8) -> Result<Self, ApiError> {
        let all = [Self::Topic, Self::Broker, Self::BrokerLogger, Self::ClientMetrics, Self::Group];
        all.into_iter().find(|kind| *kind as i8 == code).ok_or_else(|| unknown_type(code))
    }

    /// Topics and groups have ACLs of their own. All else goes by the cluster's.
    pub(super) fn check_right(self, access: &Access, operation: Operation, name: &str) -> Result<(), ApiError> {
        let allowed = match self {
            Self::Topic => access.check(operation, acl::ResourceType::Topic, name),
            Self::Group => access.check(operation, acl::ResourceType::Group, name),
            Self::Broker | Self::BrokerLogger | Self::ClientMetrics => access.check_cluster(operation),
        };
        allowed.map_err(|denial| ApiError::new(denial, denial.message()))
    }
}

pub(super) fn unknown_type(code: i8) -> ApiError {
    invalid_request(format!("Unknown resource type {code}"))
}

pub(super) fn invalid_request(message: impl Into<String>) -> ApiError {
    ApiError::new(ErrorCode::InvalidRequest, message)
}
