//! Sums up what one decision has to warn of: elections that may have lost records, and settings that do nothing.

use std::collections::BTreeMap;

use ringmill_wire::BrokerId;

use super::revision::Risk;

/// The rest are only counted.
const MOST_NAMED: usize = 100;

#[derive(Debug, Default)]
pub(super) struct Notices {
    /// How many elections there were, and the first of them.
    elections: BTreeMap<Risk, (usize, Vec<String>)>,
    /// How many settings do nothing, and what to say of the first.
    idle_settings: Option<(usize, String)>,
}

impl Notices {
    pub(super) fn add(&mut self, risk: Risk, topic: &str, index: i32, leader: BrokerId) {
        let (count, named) = self.elections.entry(risk).or_default();
        *count += 1;
        if named.len() < MOST_NAMED {
            named.push(format!("{topic}-{index} (broker {leader})"));
        }
    }

    pub(super) fn add_idle_setting(&mut self, describe: impl FnOnce() -> String) {
        self.idle_settings.get_or_insert_with(|| (0, describe())).0 += 1;
    }

    /// One line for each kind of notice since the last call.
    pub(super) fn take(&mut self) -> Vec<String> {
        let describe = |(risk, (count, named)): (Risk, (usize, Vec<String>))| {
            let what = match risk {
                Risk::LastKnown => {
                    "every replica that was in sync had stopped uncleanly, so the longest of the last known logs now \
                     leads; records are lost if none of those logs kept them"
                }
                Risk::Unclean => {
                    "by unclean.leader.election.enable or on request, a replica that was not in sync now leads; \
                     committed records may be lost"
                }
            };
            let more = if count > named.len() { format!(" and {} more", count - named.len()) } else { String::new() };
            format!("{what}: {}{more}", named.join(", "))
        };
        let idle_settings = self.idle_settings.take().map(|(count, first)| match count {
            1 => first,
            _ => format!("{first} (and {} more of the kind)", count - 1),
        });
        std::mem::take(&mut self.elections).into_iter().map(describe).chain(idle_settings).collect()
    }
}
