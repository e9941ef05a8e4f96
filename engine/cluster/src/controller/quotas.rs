//! AlterClientQuotas.

use std::collections::BTreeSet;

use ringmill_wire::{ApiError, ErrorCode};

use super::{Controller, check_size, distinct};
use crate::Record;
use crate::quota::{EntityParts, Limits, QuotaEntity, QuotaKey, Rate};

/// A change to one entity's quotas, as the client described it. It happens whole or not at all.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct QuotaChange {
    /// The entity.
    pub entity: EntityParts,
    /// Each key, with its new value, or with none to take it away.
    pub values: Vec<(String, Option<Rate>)>,
}

impl QuotaChange {
    fn size(&self) -> usize {
        let names = self.entity.iter().map(|(kind, name)| kind.len() + name.as_ref().map_or(0, String::len));
        names.chain(self.values.iter().map(|(key, _)| key.len())).sum()
    }
}

impl Controller {
    pub(super) fn alter_quotas(
        &mut self,
        changes: &[QuotaChange],
        validate_only: bool,
    ) -> Vec<(EntityParts, Result<(), ApiError>)> {
        if let Err(error) = check_size(changes, QuotaChange::size) {
            return refuse_entities(changes, &error);
        }
        let mut alter = |change: &QuotaChange, is_repeated| {
            let entity = QuotaEntity::from_parts(&change.entity)?;
            if is_repeated {
                return Err(ApiError::new(ErrorCode::InvalidRequest, format!("Ignoring duplicate entity {entity}")));
            }
            let limits = self.altered_limits(&entity, change)?;
            if !validate_only {
                self.emit_limits(entity, limits);
            }
            Ok(())
        };
        let firsts = distinct(changes, |change| &change.entity).into_iter();
        firsts.map(|(change, is_repeated)| (change.entity.clone(), alter(change, is_repeated))).collect()
    }

    fn altered_limits(&self, entity: &QuotaEntity, change: &QuotaChange) -> Result<Limits, ApiError> {
        let (mut limits, mut seen) = (self.image.quotas().limits_of(entity).clone(), BTreeSet::new());
        for (name, value) in &change.values {
            if !seen.insert(name) {
                return Err(ApiError::new(ErrorCode::InvalidRequest, format!("Duplicate quota key {name}")));
            }
            match value {
                Some(rate) => _ = limits.insert(QuotaKey::checked(name, *rate, entity)?, *rate),
                None => limits.retain(|key, _| key.name() != name),
            }
        }
        Ok(limits)
    }

    fn emit_limits(&mut self, entity: QuotaEntity, limits: Limits) {
        let before = self.image.quotas().limits_of(&entity);
        if limits == *before {
            return;
        }
        for (key, _) in limits.iter().filter(|(key, rate)| !key.is_enforced() && before.get(key) != Some(rate)) {
            self.notices
                .add_idle_setting(|| format!("{} of {entity} is stored, but Ringmill does not enforce it", key.name()));
        }
        self.emit(Record::Quotas(entity, limits));
    }
}

pub(super) fn refuse_entities(changes: &[QuotaChange], error: &ApiError) -> Vec<(EntityParts, Result<(), ApiError>)> {
    distinct(changes, |it| &it.entity).into_iter().map(|(it, _)| (it.entity.clone(), Err(error.clone()))).collect()
}
