//! What Kafka's records of ACLs, SCRAM credentials, quotas and delegation tokens add up to.

use std::collections::{BTreeMap, BTreeSet};

use ringmill_cluster::acl::{Acl, Operation, PatternType, Permission, ResourceType};
use ringmill_cluster::quota::{EntityParts, Rate};
use ringmill_coordinator::{FieldReader, RecordError};
use ringmill_wire::{ScramCredential, ScramMechanism, Uuid};

use super::state::Outcome;

#[derive(Default)]
pub(crate) struct KafkaAccess {
    pub(crate) acls: BTreeMap<Uuid, Acl>,
    /// By user and mechanism.
    pub(crate) credentials: BTreeMap<(String, ScramMechanism), ScramCredential>,
    /// By entity and key.
    pub(crate) quotas: BTreeMap<(EntityParts, String), Rate>,
    pub(crate) delegation_tokens: BTreeSet<String>,
}

impl KafkaAccess {
    pub(super) fn add_acl(&mut self, fields: &mut FieldReader<'_>) -> Outcome {
        let (id, resource_type) = (fields.uuid()?, code(fields, "resource type", ResourceType::from_code)?);
        let acl = Acl {
            resource_type,
            name: fields.string()?.to_owned(),
            pattern_type: code(fields, "pattern type", PatternType::from_code)?,
            principal: fields.string()?.to_owned(),
            host: fields.string()?.to_owned(),
            operation: code(fields, "operation", Operation::from_code)?,
            permission: code(fields, "permission", Permission::from_code)?,
        };
        self.acls.insert(id, acl);
        Ok(())
    }

    pub(super) fn set_credential(&mut self, fields: &mut FieldReader<'_>) -> Outcome {
        let owner = credential_owner(fields)?;
        let credential = ScramCredential {
            salt: fields.bytes()?.to_vec(),
            stored_key: fields.bytes()?.to_vec(),
            server_key: fields.bytes()?.to_vec(),
            iterations: fields.i32()?.try_into().map_err(|_| RecordError("its iterations are negative".to_owned()))?,
        };
        self.credentials.insert(owner, credential);
        Ok(())
    }

    pub(super) fn remove_credential(&mut self, fields: &mut FieldReader<'_>) -> Outcome {
        self.credentials.remove(&credential_owner(fields)?);
        Ok(())
    }

    pub(super) fn set_quota(&mut self, fields: &mut FieldReader<'_>) -> Outcome {
        let entity = fields.array(|part| {
            let named = (part.string()?.to_owned(), part.nullable_string()?.map(str::to_owned));
            part.skip_tags().map(|()| named)
        })?;
        let (quota, bits, is_removal) = ((entity, fields.string()?.to_owned()), fields.i64()?, fields.i8()? != 0);
        let rate = Rate::new(f64::from_bits(bits.cast_unsigned()));
        _ = if is_removal { self.quotas.remove(&quota) } else { self.quotas.insert(quota, rate) };
        Ok(())
    }

    pub(super) fn add_token(&mut self, fields: &mut FieldReader<'_>) -> Outcome {
        let (_owner, _requester) = (fields.string()?, fields.string()?);
        fields.array::<_, ()>(|renewer| renewer.string().map(drop))?;
        let _times = [fields.i64()?, fields.i64()?, fields.i64()?];
        self.delegation_tokens.insert(fields.string()?.to_owned());
        Ok(())
    }
}

fn credential_owner(fields: &mut FieldReader<'_>) -> Outcome<(String, ScramMechanism)> {
    Ok((fields.string()?.to_owned(), code(fields, "SCRAM mechanism", ScramMechanism::from_code)?))
}

fn code<T>(fields: &mut FieldReader<'_>, what: &str, from_code: fn(i8) -> Option<T>) -> Outcome<T> {
    let code = fields.i8()?;
    from_code(code).ok_or_else(|| RecordError(format!("it has the {what} {code}, which is not known")))
}
