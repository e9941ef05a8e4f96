//! AlterUserScramCredentials.

use ringmill_wire::{ApiError, ErrorCode, ScramCredential, ScramMechanism};

use super::{Controller, check_size, distinct};
use crate::Record;
use crate::encoding::MAX_TEXT_BYTES;

/// One user's SCRAM credential, to be set or deleted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CredentialChange {
    /// The user's name.
    pub user: String,
    /// The mechanism. One that is unknown is refused.
    pub mechanism: Option<ScramMechanism>,
    /// The new credential, or none to delete the one that there is.
    pub credential: Option<ScramCredential>,
}

impl Controller {
    pub(super) fn alter_credentials(&mut self, changes: &[CredentialChange]) -> Vec<(String, Result<(), ApiError>)> {
        let size = |it: &CredentialChange| it.user.len() + it.credential.as_ref().map_or(0, |it| it.salt.len());
        if let Err(error) = check_size(changes, size) {
            return refuse_users(changes, &error);
        }
        let mut alter = |change: &CredentialChange, is_repeated| {
            let mechanism = self.check_credential(change)?;
            if is_repeated {
                let message = "A user credential cannot be altered twice in the same request";
                return Err(ApiError::new(ErrorCode::DuplicateResource, message));
            }
            if self.image.scram_credential(&change.user, mechanism) != change.credential.as_ref() {
                self.emit(Record::Credential(change.user.clone(), mechanism, change.credential.clone()));
            }
            Ok(())
        };
        let firsts = distinct(changes, |change| &change.user).into_iter();
        firsts.map(|(change, is_repeated)| (change.user.clone(), alter(change, is_repeated))).collect()
    }

    fn check_credential(&self, change: &CredentialChange) -> Result<ScramMechanism, ApiError> {
        let unacceptable = |message: &str| Err(ApiError::new(ErrorCode::UnacceptableCredential, message));
        if change.user.is_empty() {
            return unacceptable("Username must not be empty");
        }
        let unknown = || ApiError::new(ErrorCode::UnsupportedSaslMechanism, "Unknown SCRAM mechanism");
        let mechanism = change.mechanism.ok_or_else(unknown)?;
        match &change.credential {
            None if self.image.scram_credential(&change.user, mechanism).is_none() => {
                let message = "Attempt to delete a user credential that does not exist";
                Err(ApiError::new(ErrorCode::ResourceNotFound, message))
            }
            Some(it) if it.iterations < *ScramMechanism::ITERATIONS.start() => unacceptable("Too few iterations"),
            Some(it) if it.iterations > *ScramMechanism::ITERATIONS.end() => unacceptable("Too many iterations"),
            Some(it) if it.stored_key.is_empty() => unacceptable("The salted password must not be empty"),
            Some(it) if it.salt.len().max(change.user.len()) > MAX_TEXT_BYTES => {
                unacceptable(&format!("A username or a salt has at most {MAX_TEXT_BYTES} bytes"))
            }
            _ => Ok(mechanism),
        }
    }
}

pub(super) fn refuse_users(changes: &[CredentialChange], error: &ApiError) -> Vec<(String, Result<(), ApiError>)> {
    distinct(changes, |change| &change.user).into_iter().map(|(it, _)| (it.user.clone(), Err(error.clone()))).collect()
}
