//! Listeners, logins, authorization, quotas and limits.

mod administration;
mod authorization;
mod limits;
mod links;
mod logins;
mod stores;
mod tls;
