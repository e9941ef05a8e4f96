//! What a connection goes through before its first request: the TLS handshake and the login, within a time limit.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::BytesMut;
use ringmill_rt::{Instant, Rt, Stream};
use ringmill_security::sasl::Mechanisms;
use ringmill_security::tls::ServerTls;
use ringmill_wire::{ApiKey, DecodeError, EncodeError, Principal, RequestHeader, ScramCredential, ScramMechanism};

use super::{ConnectionError, Frame, Inbound, Lobby};
use crate::transport::tls_error;
use crate::{Helpers, Transport};

/// How long a refused client has to read why. Some drop an answer that comes together with the end of the stream.
const LAST_WORD: Duration = Duration::from_millis(200);

/// What one listener asks of its clients.
#[derive(Clone)]
pub struct Gate {
    /// Its certificate, and whom it trusts.
    pub tls: Option<Arc<ServerTls>>,
    /// How clients log in.
    pub mechanisms: Option<Arc<Mechanisms>>,
    /// The longest frame of a login.
    pub max_frame_bytes: usize,
    /// How long the handshake and the login may take together.
    pub patience: Duration,
    /// How long a failure takes to be told, which slows guessing down.
    pub failure_delay: Duration,
}

impl Gate {
    /// Whether it asks nothing.
    fn is_open(&self) -> bool {
        self.tls.is_none() && self.mechanisms.is_none()
    }
}

/// Who is at the other end of a connection.
#[derive(Clone, Debug)]
pub struct Identity {
    /// Who it acts as.
    pub principal: Principal,
    /// How that is known.
    pub proof: Proof,
}

/// How a principal is known.
#[derive(Clone, Debug)]
pub enum Proof {
    /// It is anonymous.
    None,
    /// By its certificate.
    Certificate {
        /// Whether that is one for a server, too.
        is_server: bool,
    },
    /// By a login.
    Login {
        /// The mechanism, which a later login must keep to.
        mechanism: String,
        /// From then on it must log in again before any other request.
        expires: Option<Instant>,
    },
}

impl Identity {
    /// That of a client which has shown nothing.
    pub fn anonymous() -> Self {
        Self { principal: Principal::anonymous(), proof: Proof::None }
    }

    /// Whether `frame` begins a new login. As in Kafka, only a session that ends can be renewed.
    pub fn is_renewed_by(&self, frame: &Frame) -> bool {
        self.expires().is_some() && frame.bytes.starts_with(&(ApiKey::SaslHandshake as i16).to_be_bytes())
    }

    /// Whether its session has ended, so that it may make no other request than that.
    pub fn has_expired(&self, rt: &Rt) -> bool {
        self.expires().is_some_and(|end| end <= rt.now())
    }

    fn expires(&self) -> Option<Instant> {
        if let Proof::Login { expires, .. } = self.proof { expires } else { None }
    }
}

/// A connection that may make requests.
pub struct Admitted {
    /// The connection.
    pub transport: Transport,
    /// Whose it is.
    pub identity: Identity,
    /// What it has sent already.
    pub unread: Vec<u8>,
}

/// Why a connection is not let in. None of these quotes a secret.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each message says what its fields are")]
pub enum AdmissionError {
    #[error(transparent)]
    Connection(#[from] ConnectionError),
    #[error("the TLS handshake failed: {0}")]
    Tls(rustls::Error),
    #[error("it does not speak TLS; check its security.protocol")]
    NotTls,
    #[error("its certificate names no principal: {0}")]
    Subject(String),
    #[error("it has not finished its handshake and login in {0:?}, which is ringmill.handshake.timeout.ms")]
    Slow(Duration),
    #[error("it has been at its handshake or login for the longest of over {0} connections")]
    CrowdedOut(usize),
    #[error(
        "a frame of its login is over {0} bytes, which is sasl.server.max.receive.size; check its security.protocol"
    )]
    FrameLength(usize),
    #[error("it sent {0:?} before it had logged in; check its security.protocol")]
    OutOfTurn(ApiKey),
    /// The cause is left out, as it may quote a token that was taken for a request.
    #[error("it sent a malformed request before it had logged in")]
    Malformed,
    #[error("it asks for the mechanism {0:?}, which is not enabled")]
    Mechanism(String),
    #[error("its login by {mechanism} failed: {cause}")]
    Login { mechanism: String, cause: String },
    #[error("cannot answer: {0}")]
    Encode(#[from] EncodeError),
}

impl AdmissionError {
    /// Whether the peer merely went away, as a health check does.
    pub fn is_hang_up(&self) -> bool {
        matches!(self, Self::Connection(ConnectionError::Closed | ConnectionError::Socket(_)))
    }
}

impl From<io::Error> for AdmissionError {
    fn from(error: io::Error) -> Self {
        match tls_error(&error) {
            Some(rustls::Error::InvalidMessage(rustls::InvalidMessage::InvalidContentType)) => Self::NotTls,
            Some(cause) => Self::Tls(cause.clone()),
            None => ConnectionError::Socket(error).into(),
        }
    }
}

impl From<DecodeError> for AdmissionError {
    fn from(_: DecodeError) -> Self {
        Self::Malformed
    }
}

/// Finds a user's stored credential.
pub type Accounts = Arc<dyn Fn(&str, ScramMechanism) -> Option<ScramCredential> + Send + Sync>;
/// Given the header and the body of an ApiVersions request, appends its answer. It gives `None` if that is malformed.
pub type AnswerVersions = fn(&RequestHeader, BytesMut, &mut BytesMut) -> Option<()>;

/// Holds connections to a [`Gate`].
pub struct Doorkeeper<'a> {
    /// What is asked of them.
    pub gate: &'a Gate,
    /// Where the cryptography is done.
    pub helpers: Helpers<'a>,
    /// The accounts as they stand.
    pub accounts: &'a dyn Fn() -> Accounts,
    /// A client asks what is served before it logs in.
    pub answer_versions: AnswerVersions,
}

impl Doorkeeper<'_> {
    /// Finds out who is at the other end. The frames of a login draw on the memory of `lobby`.
    pub async fn admit(&self, stream: Stream, lobby: &Lobby) -> Result<Admitted, AdmissionError> {
        let mut transport = Transport::plain(stream);
        if self.gate.is_open() {
            return Ok(Admitted { transport, identity: Identity::anonymous(), unread: Vec::new() });
        }
        let admission = async {
            if let Some(tls) = &self.gate.tls {
                transport.accept_tls(tls.config(), &self.helpers).await?;
            }
            if self.gate.mechanisms.is_none() {
                return Ok((self.identify(&transport)?, Vec::new()));
            }
            let mut inbound = Inbound::new(self.helpers.0, &lobby.budget, self.gate.max_frame_bytes, &[]);
            Ok((self.log_in(&transport, &mut inbound, None).await?, inbound.unread().to_vec()))
        };
        match self.in_time(admission).await {
            Ok((identity, unread)) => Ok(Admitted { transport, identity, unread }),
            Err(error) => {
                self.helpers.0.timeout(LAST_WORD, transport.hung_up()).await;
                Err(error)
            }
        }
    }

    /// Renews the session of `identity`, whose SaslHandshake is `first`.
    pub async fn readmit(
        &self,
        transport: &Transport,
        inbound: &mut Inbound,
        first: Frame,
        identity: &Identity,
    ) -> Result<Identity, AdmissionError> {
        self.in_time(self.log_in(transport, inbound, Some((first, identity)))).await
    }

    async fn in_time<T>(&self, work: impl Future<Output = Result<T, AdmissionError>>) -> Result<T, AdmissionError> {
        let patience = self.gate.patience + self.gate.failure_delay;
        self.helpers.0.timeout(patience, Box::pin(work)).await.unwrap_or(Err(AdmissionError::Slow(self.gate.patience)))
    }

    fn identify(&self, transport: &Transport) -> Result<Identity, AdmissionError> {
        let Some((tls, certificate)) = self.gate.tls.as_ref().zip(transport.peer_certificate()) else {
            return Ok(Identity::anonymous());
        };
        let subject = tls.subject(&certificate).map_err(|error| AdmissionError::Subject(error.to_string()))?;
        Ok(Identity { principal: subject.principal, proof: Proof::Certificate { is_server: subject.is_server } })
    }
}
