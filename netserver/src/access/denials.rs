//! The log of denied requests. No client can fill it, and one that keeps retrying does not crowd out the others.

use std::cell::RefCell;
use std::fmt;
use std::hash::BuildHasher;
use std::net::IpAddr;
use std::rc::Rc;
use std::time::Duration;

use ringmill_cluster::acl::{Operation, ResourceType};
use ringmill_rt::{Queue, Rt};
use ringmill_wire::Principal;
use rustc_hash::FxBuildHasher;

/// A thread logs at most this many denials in a period, each of them once.
const LINES_PER_PERIOD: usize = 100;
const PERIOD: Duration = Duration::from_secs(10);
/// Longer than any topic's name. That of a group can have 32 KiB.
const MAX_NAME_BYTES: usize = 256;

pub(super) struct Denial<'a> {
    pub(super) principal: &'a Principal,
    pub(super) host: IpAddr,
    pub(super) operation: Operation,
    pub(super) kind: ResourceType,
    pub(super) name: &'a str,
}

impl fmt::Display for Denial<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { principal, host, operation, kind, name } = self;
        let shown = &name[..name.floor_char_boundary(MAX_NAME_BYTES)];
        let cut = if shown.len() < name.len() { "..." } else { "" };
        write!(f, "denied {operation:?} on {kind:?} {shown:?}{cut} to {principal} from {host}")
    }
}

/// What has been denied since a period's first denial.
#[derive(Default)]
struct Period {
    /// The hashes of those that were logged.
    logged: Vec<u64>,
    left_out: u64,
}

impl Period {
    fn admits(&mut self, Denial { principal, host, operation, kind, name }: &Denial) -> bool {
        let hash = FxBuildHasher.hash_one((principal, host, *operation as i8, *kind as i8, name));
        let is_admitted = self.logged.len() < LINES_PER_PERIOD && !self.logged.contains(&hash);
        if is_admitted {
            self.logged.push(hash);
        } else {
            self.left_out += 1;
        }
        is_admitted
    }
}

/// The count is told when the period is over, or when the node stops first.
impl Drop for Period {
    fn drop(&mut self) {
        if self.left_out > 0 {
            let (left_out, seconds) = (self.left_out, PERIOD.as_secs());
            tracing::warn!(
                "left {left_out} denials out of the log: repeats, or beyond {LINES_PER_PERIOD} in {seconds} s"
            );
        }
    }
}

pub(super) struct DenialLog {
    rt: Rt,
    period: Rc<RefCell<Option<Period>>>,
}

impl DenialLog {
    pub(super) fn new(rt: &Rt) -> Self {
        Self { rt: rt.clone(), period: Rc::default() }
    }

    pub(super) fn record(&self, denial: &Denial) {
        if self.period.borrow().is_none() {
            let (rt, period) = (self.rt.clone(), Rc::downgrade(&self.period));
            self.rt.spawn(Queue::Background, async move {
                rt.sleep(PERIOD).await;
                period.upgrade().inspect(|period| drop(period.take()));
            });
        }
        if self.period.borrow_mut().get_or_insert_default().admits(denial) {
            tracing::warn!("{denial}");
        }
    }
}
