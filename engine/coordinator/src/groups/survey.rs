//! Copies groups and their offsets out, a page at a time, for those who watch the cluster.

use std::ops::Bound;

use ringmill_cluster::inquiry::{Bookmark, GroupEntry, GroupPage};
use ringmill_wire::Offset;

use super::Groups;

/// A page ends once it weighs this much. A weight is an upper bound on encoded bytes, and stands for work too.
const PAGE_WEIGHT: usize = 64 * 1024;
const GROUP_WEIGHT: usize = 256;
const TOPIC_WEIGHT: usize = 64;
const OFFSET_WEIGHT: usize = 16;

/// A page that is being filled, from one home after another.
pub struct Survey {
    from: Bookmark,
    only: Option<String>,
    page: GroupPage,
    weight: usize,
}

impl Survey {
    /// For the groups from a bookmark on, or for only one of them.
    pub fn new(from: Bookmark, only: Option<String>) -> Self {
        Self { from, only, page: GroupPage::default(), weight: 0 }
    }

    /// Takes what it has room for from the next home, which has no `groups` if its coordinator does not serve.
    pub fn visit(&mut self, home: i32, groups: Option<&Groups>) {
        match groups {
            _ if home < self.from.home || self.page.next.is_some() => {}
            Some(groups) => self.page.next = self.copy(home, groups),
            None => self.page.has_gap = true,
        }
    }

    /// The page.
    pub fn finish(self) -> GroupPage {
        self.page
    }

    /// Gives the place where it ran out of room. That is never where the page began.
    fn copy(&mut self, home: i32, groups: &Groups) -> Option<Bookmark> {
        let from = Some(&self.from).filter(|from| from.home == home);
        let range = match self.only.as_deref() {
            Some(id) => (Bound::Included(id), Bound::Included(id)),
            None => (Bound::Included(from.map_or("", |from| &from.group)), Bound::Unbounded),
        };
        for (id, group) in groups.groups.range::<str, _>(range) {
            let bookmark = |offset| Some(Bookmark { home, group: id.to_string(), offset });
            if self.weight >= PAGE_WEIGHT {
                return bookmark(None);
            }
            self.weight += GROUP_WEIGHT + id.len();
            self.page.groups.push(GroupEntry {
                id: id.to_string(),
                protocol: group.type_name().to_owned(),
                state: group.state_name().to_owned(),
                members: group.member_count() as u32,
                offsets: Vec::new(),
            });
            let entry = self.page.groups.last_mut().expect("one was just added");
            let resumed = from.filter(|from| *from.group == **id).and_then(|from| from.offset.as_ref());
            let first = resumed.map_or(("", i32::MIN), |(topic, partition)| (topic, *partition));
            for (topic, partition, offset) in groups.offsets.committed_from(id, first) {
                if self.weight >= PAGE_WEIGHT && !entry.offsets.is_empty() {
                    return bookmark(Some((topic.to_owned(), partition)));
                }
                self.weight += OFFSET_WEIGHT;
                match entry.offsets.last_mut().filter(|(last, _)| last == topic) {
                    Some((_, partitions)) => partitions.push((partition, Offset(offset))),
                    None => {
                        self.weight += TOPIC_WEIGHT + topic.len();
                        entry.offsets.push((topic.to_owned(), vec![(partition, Offset(offset))]));
                    }
                }
            }
        }
        None
    }
}
