//! A client's TLS handshake and SASL login.

use std::io;
use std::time::Duration;

use ringmill_security::ClientSecurity;
use ringmill_security::sasl::{Login, LoginError};
use ringmill_wire::messages::{SaslAuthenticateRequest, SaslHandshakeRequest};
use ringmill_wire::{ErrorCode, StrBytes};

use super::{ByteStream, ClientError, Connection, Options};
use crate::{Inline, Offload, RawSocket, Transport};

/// Every broker since Kafka 2.2 serves these, which are the first to know of sessions that end.
const HANDSHAKE_VERSION: i16 = 1;
const AUTHENTICATE_VERSION: i16 = 1;

impl<S: RawSocket> Connection<Transport<S>> {
    /// As [`Connection::open`], with whatever handshake and login `security` calls for. `host` is the name that
    /// `socket` was opened by.
    pub async fn establish(
        socket: S,
        host: &str,
        security: &ClientSecurity,
        options: Options,
    ) -> Result<Self, ClientError> {
        let mut connection = Self::open(encrypt(socket, host, security, &Inline).await?, options).await?;
        if let Some(login) = &security.login {
            connection.log_in(login).await?;
        }
        Ok(connection)
    }
}

/// Makes the handshake and the login, for a caller that goes on in a protocol of its own and speaks first.
pub async fn introduce<S: RawSocket>(
    socket: S,
    host: &str,
    security: &ClientSecurity,
    offload: &impl Offload,
) -> Result<Transport<S>, ClientError> {
    let mut connection = Connection::new(encrypt(socket, host, security, offload).await?, Options::default());
    if let Some(login) = &security.login {
        connection.log_in_by(login, offload).await?;
    }
    Ok(connection.into_stream())
}

async fn encrypt<S: RawSocket>(
    socket: S,
    host: &str,
    security: &ClientSecurity,
    offload: &impl Offload,
) -> Result<Transport<S>, ClientError> {
    Ok(match &security.tls {
        Some(tls) => Transport::connect(socket, tls.config(), host, offload).await?,
        None => Transport::plain(socket),
    })
}

impl<S: ByteStream> Connection<S> {
    /// Logs in, or logs in again before the [session](Self::session_lifetime) ends. No response may be outstanding.
    pub async fn log_in(&mut self, login: &Login) -> Result<(), ClientError> {
        self.log_in_by(login, &Inline).await
    }

    async fn log_in_by(&mut self, login: &Login, offload: &impl Offload) -> Result<(), ClientError> {
        self.choose(login.mechanism()).await?;
        let (mut exchange, mut challenge) = (login.begin(), Vec::new());
        loop {
            let token;
            (token, exchange) = offload.run(move || (exchange.step(&challenge), exchange)).await;
            let Some(token) = token.map_err(failure)? else { return Ok(()) };
            let request = SaslAuthenticateRequest::default().with_auth_bytes(token.into());
            let response = self.call_at(AUTHENTICATE_VERSION, &request).await?;
            if response.error_code != ErrorCode::None.code() {
                let code = || ErrorCode::from_code(response.error_code).to_string();
                return Err(ClientError::Login(response.error_message.map_or_else(code, |it| on_one_line(&it))));
            }
            let lifetime_ms = u64::try_from(response.session_lifetime_ms).ok().filter(|ms| *ms > 0);
            self.session_lifetime = lifetime_ms.map(Duration::from_millis);
            challenge = response.auth_bytes.to_vec();
        }
    }

    async fn choose(&mut self, mechanism: &str) -> Result<(), ClientError> {
        let request = SaslHandshakeRequest::default().with_mechanism(StrBytes::from_string(mechanism.to_owned()));
        let response = self.call_at(HANDSHAKE_VERSION, &request).await?;
        Err(ClientError::Login(match ErrorCode::from_code(response.error_code) {
            ErrorCode::None => return Ok(()),
            ErrorCode::UnsupportedSaslMechanism => {
                let enabled: Vec<_> = response.mechanisms.iter().map(|name| on_one_line(name)).collect();
                format!("the listener does not take {mechanism}, but {}", enabled.join(", "))
            }
            ErrorCode::IllegalSaslState => "the listener takes no login".to_owned(),
            code => code.to_string(),
        }))
    }
}

fn failure(error: LoginError) -> ClientError {
    let cause = error.to_string();
    if error.is_transient() { ClientError::Io(io::Error::other(cause)) } else { ClientError::Login(cause) }
}

/// The broker's words, fit for a log or a terminal.
fn on_one_line(text: &str) -> String {
    text.replace(char::is_control, " ")
}
