//! One value that is written and read, such as a committed offset. It must be linearizable.

use std::collections::BTreeMap;

use super::{Finding, NEVER, Tick, flag};

/// Each write has a value of its own. One with no acknowledgement may take effect at any later time, or never.
#[derive(Clone, Debug, Default)]
pub struct Register {
    /// When each value was sent, and when it was acknowledged.
    writes: BTreeMap<i64, (Tick, Tick)>,
    reads: Vec<(Option<i64>, Tick, Tick)>,
}

impl Register {
    pub fn send(&mut self, value: i64, at: Tick) {
        self.writes.insert(value, (at, NEVER));
    }

    pub fn acknowledge(&mut self, value: i64, at: Tick) {
        self.writes.get_mut(&value).expect("the value was sent").1 = at;
    }

    /// `None` is the value before any write.
    pub fn read(&mut self, value: Option<i64>, asked: Tick, answered: Tick) {
        self.reads.push((value, asked, answered));
    }

    /// A value is in place by the first end of any operation on it, and lasts until the last beginning of one. No two
    /// values can each be in place before the other has gone.
    pub fn check(&self) -> Finding {
        let written = self.writes.iter().map(|(value, (sent, acknowledged))| (Some(*value), (*acknowledged, *sent)));
        let mut spans: BTreeMap<_, _> = written.chain([(None, (0, 0))]).collect();
        for &(value, asked, answered) in &self.reads {
            let was_sent = value.is_none_or(|value| self.writes.get(&value).is_some_and(|(sent, _)| *sent < answered));
            flag!(Unsent if !was_sent, "{value:?} was read at {answered}");
            spans
                .entry(value)
                .and_modify(|(since, until)| (*since, *until) = (answered.min(*since), asked.max(*until)));
        }
        for (a, (a_since, a_until)) in &spans {
            for (b, (b_since, b_until)) in spans.range(..a) {
                let overlaps = a_since < b_until && b_since < a_until;
                flag!(StaleRead if overlaps, "{a:?} held from {a_since} to {a_until}, {b:?} from {b_since} to {b_until}");
            }
        }
        Ok(())
    }
}
