//! Kafka's words for who a client is, and how it shows that.

use std::fmt;
use std::sync::Arc;

/// Who a connection acts as, in the form that ACLs name it: `User:alice`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Principal(Arc<str>);

impl Principal {
    const PREFIX: &str = "User:";
    const ANONYMOUS: &str = "ANONYMOUS";

    /// The user of this name.
    pub fn user(name: &str) -> Self {
        Self([Self::PREFIX, name].concat().into())
    }

    /// A client that has not said who it is.
    pub fn anonymous() -> Self {
        Self::user(Self::ANONYMOUS)
    }

    /// Whether it is [`Principal::anonymous`].
    pub fn is_anonymous(&self) -> bool {
        self.name() == Self::ANONYMOUS
    }

    /// The whole of it, with its type.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The name alone, which quotas go by.
    pub fn name(&self) -> &str {
        &self.0[Self::PREFIX.len()..]
    }
}

/// A name is the client's text, so it is escaped.
impl fmt::Display for Principal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.escape_debug().fmt(f)
    }
}

/// How a listener's connections are protected.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SecurityProtocol {
    /// Not at all.
    #[default]
    Plaintext,
    /// By TLS.
    Ssl,
    /// By a login.
    SaslPlaintext,
    /// By both.
    SaslSsl,
}

impl SecurityProtocol {
    /// Every one.
    pub const ALL: [Self; 4] = [Self::Plaintext, Self::Ssl, Self::SaslPlaintext, Self::SaslSsl];

    /// The one of this name, in any letter case.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|protocol| protocol.name().eq_ignore_ascii_case(name))
    }

    /// Its name in configuration files.
    pub fn name(self) -> &'static str {
        match self {
            Self::Plaintext => "PLAINTEXT",
            Self::Ssl => "SSL",
            Self::SaslPlaintext => "SASL_PLAINTEXT",
            Self::SaslSsl => "SASL_SSL",
        }
    }

    /// Whether it begins with a TLS handshake.
    pub fn has_tls(self) -> bool {
        matches!(self, Self::Ssl | Self::SaslSsl)
    }

    /// Whether clients log in.
    pub fn has_sasl(self) -> bool {
        matches!(self, Self::SaslPlaintext | Self::SaslSsl)
    }
}

/// The hash of a SCRAM credential. The discriminant is its code on the wire.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum ScramMechanism {
    /// SCRAM-SHA-256.
    Sha256 = 1,
    /// SCRAM-SHA-512.
    Sha512 = 2,
}

impl ScramMechanism {
    /// Every one.
    pub const ALL: [Self; 2] = [Self::Sha256, Self::Sha512];
    /// The iteration counts that a credential may have.
    pub const ITERATIONS: std::ops::RangeInclusive<u32> = 4096..=16384;

    /// The one with this code on the wire.
    pub fn from_code(code: i8) -> Option<Self> {
        Self::ALL.into_iter().find(|mechanism| *mechanism as i8 == code)
    }

    /// The one of this name, in any letter case.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|mechanism| mechanism.name().eq_ignore_ascii_case(name))
    }

    /// Its SASL name.
    pub fn name(self) -> &'static str {
        match self {
            Self::Sha256 => "SCRAM-SHA-256",
            Self::Sha512 => "SCRAM-SHA-512",
        }
    }
}

/// What a server keeps to check a password by SCRAM (RFC 5802).
#[derive(Clone, PartialEq, Eq)]
pub struct ScramCredential {
    /// What the password is salted with.
    pub salt: Vec<u8>,
    /// The hash of the client's key.
    pub stored_key: Vec<u8>,
    /// The key with which the server proves itself.
    pub server_key: Vec<u8>,
    /// How many rounds the salting takes.
    pub iterations: u32,
}

/// The keys allow guesses at the password, so they are left out.
impl fmt::Debug for ScramCredential {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ScramCredential").field("iterations", &self.iterations).finish_non_exhaustive()
    }
}
