//! Which of a topic's replicas on one broker are throttled.

use std::collections::BTreeSet;

use ringmill_wire::BrokerId;

/// One broker's share of a list of throttled replicas.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ThrottledReplicas {
    /// Every one.
    All,
    /// Those of these partitions.
    Of(BTreeSet<i32>),
}

impl ThrottledReplicas {
    /// A number that is too large names no partition and no broker.
    pub(super) fn new(list: &[String], broker: BrokerId) -> Self {
        if list == ["*"] {
            return Self::All;
        }
        let own = list.iter().filter_map(|item| item.split_once(':')).filter(|(_, id)| id.parse() == Ok(broker.0));
        Self::Of(own.filter_map(|(partition, _)| partition.parse().ok()).collect())
    }

    /// Whether the broker's replica of this partition is among them.
    pub fn contains(&self, partition: i32) -> bool {
        match self {
            Self::All => true,
            Self::Of(partitions) => partitions.contains(&partition),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_broker_takes_only_the_pairs_that_name_it() {
        let list = ["0:1", "1:2", "", "02:01", "99999999999:1"].map(str::to_owned);
        assert_eq!(ThrottledReplicas::new(&list, BrokerId(1)), ThrottledReplicas::Of([0, 2].into()));
        assert!(ThrottledReplicas::new(&["*".to_owned()], BrokerId(1)).contains(7));
    }
}
