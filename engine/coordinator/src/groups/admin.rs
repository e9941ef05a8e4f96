//! ListGroups, DescribeGroups and DeleteGroups.

use std::collections::BTreeSet;

use ringmill_wire::messages::ListGroupsRequest;
use ringmill_wire::messages::describe_groups_response::DescribedGroup;
use ringmill_wire::messages::list_groups_response::ListedGroup;
use ringmill_wire::{ErrorCode, StrBytes};

use super::group::Group;
use super::record::GroupRecord;
use super::{Context, GroupResponse, Groups, text};

impl Groups {
    pub(super) fn list_groups(&self, request: &ListGroupsRequest) -> GroupResponse {
        let states: BTreeSet<_> = request.states_filter.iter().map(|state| state.trim().to_lowercase()).collect();
        let types: BTreeSet<_> = request.types_filter.iter().map(|name| name.to_lowercase()).collect();
        let admits = |filter: &BTreeSet<String>, name: &str| filter.is_empty() || filter.contains(&name.to_lowercase());
        let listed = self
            .groups
            .iter()
            .filter(|(_, group)| admits(&states, group.state_name()) && admits(&types, group.type_name()))
            .map(|(id, group)| {
                ListedGroup::default()
                    .with_group_id(text(id).into())
                    .with_protocol_type(text(group.protocol_type()))
                    .with_group_state(StrBytes::from_static_str(group.state_name()))
                    .with_group_type(StrBytes::from_static_str(group.type_name()))
            });
        GroupResponse::ListGroups(listed.collect())
    }

    /// Describes a classic group. Any other is `Dead` to this API.
    pub(super) fn describe_group(&self, version: i16, id: &str) -> GroupResponse {
        let group = self.groups.get(id);
        if let Some(group) = group.and_then(Group::as_classic) {
            return GroupResponse::DescribeGroup(group.describe());
        }
        let mut dead = DescribedGroup::default()
            .with_group_id(text(id).into())
            .with_group_state(StrBytes::from_static_str("Dead"));
        if version >= 6 {
            // The whole of the longest id would make the message too long for a client to read.
            let id = &id[..id.floor_char_boundary(1024)];
            let cause = if group.is_some() { "is not a classic group" } else { "not found" };
            dead.error_code = ErrorCode::GroupIdNotFound.code();
            dead.error_message = Some(StrBytes::from_string(format!("Group {id} {cause}.")));
        }
        GroupResponse::DescribeGroup(dead)
    }

    pub(super) fn delete_group(&mut self, context: &mut Context<'_>, id: &str) -> Result<GroupResponse, ErrorCode> {
        if !self.groups.get(id).ok_or(ErrorCode::GroupIdNotFound)?.is_empty() {
            return Err(ErrorCode::NonEmptyGroup);
        }
        // Offsets go first, so that a crash part of the way leaves a group that can be deleted again.
        for key in self.offsets.every_key_in_group(&id.into()) {
            self.write(context, GroupRecord::Offset(key, None));
        }
        self.remove_group(context, id);
        Ok(GroupResponse::DeleteGroup(ErrorCode::None))
    }

    /// Deletes an empty group's own records. Its offsets stay, for a group of another type to take over.
    pub(super) fn remove_group(&mut self, context: &mut Context<'_>, id: &str) {
        for tombstone in self.groups.get(id).map(Group::tombstones).unwrap_or_default() {
            self.write(context, tombstone);
        }
    }
}
