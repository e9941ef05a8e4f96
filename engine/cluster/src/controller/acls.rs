//! CreateAcls and DeleteAcls.

use std::collections::BTreeSet;

use ringmill_wire::{ApiError, ErrorCode};

use super::{Controller, MAX_CONFIG_BYTES, MAX_PARTITIONS_PER_OPERATION, check_size};
use crate::Record;
use crate::acl::{Acl, AclFilter};

/// The most that the answer to a deletion may list. Several filters can each list the same ACL.
const MAX_LISTED_BYTES: usize = 2 * MAX_CONFIG_BYTES;
/// The most ACLs that the filters after the first may be held against, so that heartbeats are not kept waiting.
const MAX_COMPARISONS: usize = 2_000_000;

impl Controller {
    pub(super) fn create_acls(&mut self, acls: Vec<Acl>) -> Vec<Result<(), ApiError>> {
        if let Err(error) = check_size(&acls, Acl::size) {
            return vec![Err(error); acls.len()];
        }
        let create = |acl: Acl| {
            acl.check()?;
            if !self.image.acls().contains(&acl) {
                if !acl.has_usable_host() {
                    self.notices
                        .add_idle_setting(|| format!("an ACL applies to nobody, as its host is not an address: {acl}"));
                }
                self.emit(Record::Acl(acl));
            }
            Ok(())
        };
        acls.into_iter().map(create).collect()
    }

    /// Past a limit nothing is deleted: in a long answer, it is easily missed that only some were.
    pub(super) fn delete_acls(&mut self, filters: &[AclFilter]) -> Result<Vec<Vec<Acl>>, ApiError> {
        let too_much = |what: &str| {
            let message = format!("Cannot {what} in a single delete operation. Send fewer filters, or narrower ones.");
            Err(ApiError::new(ErrorCode::InvalidRequest, message))
        };
        if filters.len() > MAX_PARTITIONS_PER_OPERATION {
            return too_much(&format!("take more than {MAX_PARTITIONS_PER_OPERATION} filters"));
        }
        let acls = self.image.acls().clone();
        let (mut doomed, mut listed_bytes, mut comparisons) = (BTreeSet::new(), 0, 0);
        let mut lists = Vec::with_capacity(filters.len());
        for filter in filters {
            let mut list = Vec::new();
            for acl in acls.candidates(filter) {
                comparisons += usize::from(!lists.is_empty());
                if filter.matches(acl) {
                    doomed.insert(acl);
                    listed_bytes += acl.size();
                    list.push(acl.clone());
                }
                if doomed.len() > MAX_PARTITIONS_PER_OPERATION {
                    return too_much(&format!("remove more than {MAX_PARTITIONS_PER_OPERATION} acls"));
                } else if listed_bytes > MAX_LISTED_BYTES || comparisons > MAX_COMPARISONS {
                    return too_much("go through so many acls");
                }
            }
            lists.push(list);
        }
        doomed.into_iter().rev().for_each(|acl| self.emit(Record::AclRemoval(acl.clone())));
        Ok(lists)
    }
}
