//! The broker's side of a SASL login: SaslHandshake, and then tokens, in SaslAuthenticate or, after version 0, bare.

use bytes::{BufMut, Bytes, BytesMut};
use ringmill_security::sasl::{Refusal, ServerExchange, Step};
use ringmill_wire::messages::{
    SaslAuthenticateRequest, SaslAuthenticateResponse, SaslHandshakeRequest, SaslHandshakeResponse,
};
use ringmill_wire::{ApiKey, ErrorCode, RequestHeader, StrBytes, decode_request, encode_response};

use super::{AdmissionError, ConnectionError, Credit, Doorkeeper, Frame, Identity, Inbound, Proof};
use crate::{Offload, Transport};

/// A client asks once, or twice if its first version is too new.
const MAX_VERSION_REQUESTS: usize = 4;
const MAX_MECHANISM_CHARS: usize = 40;

/// One login's frames.
struct Talk<'a> {
    keeper: &'a Doorkeeper<'a>,
    transport: &'a Transport,
    inbound: &'a mut Inbound,
    /// A frame that has been taken from `inbound` already.
    first: Option<Frame>,
    /// That of the frame in hand.
    credit: Option<Credit>,
    out: BytesMut,
}

/// The mechanism that a client has chosen.
struct Choice {
    mechanism: String,
    exchange: ServerExchange,
    has_bare_tokens: bool,
}

impl Doorkeeper<'_> {
    /// `renewal` is the first frame and the present identity of a client that has logged in before.
    pub(super) async fn log_in(
        &self,
        transport: &Transport,
        inbound: &mut Inbound,
        renewal: Option<(Frame, &Identity)>,
    ) -> Result<Identity, AdmissionError> {
        let (first, earlier) = renewal.unzip();
        let mut talk = Talk { keeper: self, transport, inbound, first, credit: None, out: BytesMut::new() };
        let outcome = async {
            let choice = talk.handshake().await?;
            talk.authenticate(choice, earlier).await
        };
        let outcome = outcome.await;
        if outcome.as_ref().is_err_and(|error| !error.is_hang_up()) {
            self.helpers.0.sleep(self.gate.failure_delay).await;
        }
        let told = talk.flush().await;
        outcome.and_then(|identity| told.map(|()| identity))
    }
}

impl Talk<'_> {
    async fn handshake(&mut self) -> Result<Choice, AdmissionError> {
        for _ in 0..=MAX_VERSION_REQUESTS {
            let mut body = self.next_frame().await?;
            let header = RequestHeader::split_from(&mut body)?;
            match header.api_key {
                ApiKey::SaslHandshake => return self.choose(&header, body.freeze()),
                ApiKey::ApiVersions => {
                    (self.keeper.answer_versions)(&header, body, &mut self.out).ok_or(AdmissionError::Malformed)?;
                }
                other => return Err(AdmissionError::OutOfTurn(other)),
            }
        }
        Err(AdmissionError::OutOfTurn(ApiKey::ApiVersions))
    }

    fn choose(&mut self, header: &RequestHeader, body: Bytes) -> Result<Choice, AdmissionError> {
        let mechanisms = self.keeper.gate.mechanisms.as_ref().expect("only a SASL listener takes logins");
        let asked = decode_request::<SaslHandshakeRequest>(body, header.api_version)?.mechanism;
        let exchange = mechanisms.begin(&asked);
        let code = if exchange.is_some() { ErrorCode::None } else { ErrorCode::UnsupportedSaslMechanism };
        let names = mechanisms.names().into_iter().map(|name| StrBytes::from_string(name.to_owned())).collect();
        let response = SaslHandshakeResponse::default().with_error_code(code.code()).with_mechanisms(names);
        encode_response(&mut self.out, header.correlation_id, header.api_version, &response)?;

        let mechanism = asked.chars().take(MAX_MECHANISM_CHARS).collect();
        match exchange {
            Some(exchange) => Ok(Choice { mechanism, exchange, has_bare_tokens: header.api_version == 0 }),
            None => Err(AdmissionError::Mechanism(mechanism)),
        }
    }

    async fn authenticate(&mut self, choice: Choice, earlier: Option<&Identity>) -> Result<Identity, AdmissionError> {
        let Choice { mechanism, mut exchange, has_bare_tokens } = choice;
        let rt = self.keeper.helpers.0;
        loop {
            let (header, token) = match (self.next_token(has_bare_tokens).await, exchange.pending_refusal()) {
                // The client has been told why its token is bad, and need not stay to hear that it is refused.
                (Err(_), Some(refusal)) => {
                    return Err(AdmissionError::Login { mechanism, cause: refusal.logged.clone() });
                }
                (next, _) => next?,
            };
            let (accounts, now) = ((self.keeper.accounts)(), rt.unix_ms());
            let step;
            (step, exchange) =
                self.keeper.helpers.run(move || (exchange.step(&token, now, &*accounts), exchange)).await;
            if exchange.pending_refusal().is_some() {
                rt.sleep(self.keeper.gate.failure_delay).await;
            }
            let response = SaslAuthenticateResponse::default();
            match step.and_then(|step| check_sameness(step, &mechanism, earlier)) {
                Ok(Step::Challenge(challenge)) => self.answer(header, response.with_auth_bytes(challenge.into()))?,
                Ok(Step::Done { reply, principal, lifetime }) => {
                    let lifetime_ms = lifetime.map_or(0, |it| it.as_millis().try_into().unwrap_or(i64::MAX));
                    self.answer(header, response.with_auth_bytes(reply.into()).with_session_lifetime_ms(lifetime_ms))?;
                    let expires = lifetime.map(|lifetime| rt.now() + lifetime);
                    return Ok(Identity { principal, proof: Proof::Login { mechanism, expires } });
                }
                Err(Refusal { told, logged }) => {
                    // A bare token has no way to tell a failure, but the end of the connection.
                    if header.is_some() {
                        let response = response.with_error_code(ErrorCode::SaslAuthenticationFailed.code());
                        self.answer(header, response.with_error_message(Some(StrBytes::from_string(told))))?;
                    }
                    return Err(AdmissionError::Login { mechanism, cause: logged });
                }
            }
        }
    }

    async fn next_token(&mut self, is_bare: bool) -> Result<(Option<RequestHeader>, Bytes), AdmissionError> {
        let mut frame = self.next_frame().await?;
        if is_bare {
            return Ok((None, frame.freeze()));
        }
        let header = RequestHeader::split_from(&mut frame)?;
        let (number, version) = (header.correlation_id, header.api_version);
        match header.api_key {
            ApiKey::SaslAuthenticate => {
                Ok((Some(header), decode_request::<SaslAuthenticateRequest>(frame.freeze(), version)?.auth_bytes))
            }
            ApiKey::SaslHandshake => {
                let response = SaslHandshakeResponse::default().with_error_code(ErrorCode::IllegalSaslState.code());
                encode_response(&mut self.out, number, version, &response)?;
                Err(AdmissionError::OutOfTurn(ApiKey::SaslHandshake))
            }
            other => Err(AdmissionError::OutOfTurn(other)),
        }
    }

    fn answer(&mut self, to: Option<RequestHeader>, response: SaslAuthenticateResponse) -> Result<(), AdmissionError> {
        match to {
            Some(header) => encode_response(&mut self.out, header.correlation_id, header.api_version, &response)?,
            None => {
                self.out.put_u32(response.auth_bytes.len() as u32);
                self.out.put(response.auth_bytes);
            }
        }
        Ok(())
    }

    /// Sends what is owed, and reads on.
    async fn next_frame(&mut self) -> Result<BytesMut, AdmissionError> {
        self.flush().await?;
        let limit = self.keeper.gate.max_frame_bytes;
        let frame = match self.first.take() {
            Some(first) => Ok(first),
            None => self.inbound.read_frame(self.transport).await,
        };
        let frame = match frame {
            Ok(frame) if frame.bytes.len() <= limit => frame,
            Ok(_) | Err(ConnectionError::FrameLength { .. }) => return Err(AdmissionError::FrameLength(limit)),
            Err(error) => return Err(error.into()),
        };
        self.credit = Some(frame.credit);
        Ok(frame.bytes)
    }

    async fn flush(&mut self) -> Result<(), AdmissionError> {
        self.credit = None;
        Ok(self.transport.write_all(&self.out.split()).await?)
    }
}

/// As in Kafka, a renewed session is of the same principal, by the same mechanism.
fn check_sameness(step: Step, mechanism: &str, earlier: Option<&Identity>) -> Result<Step, Refusal> {
    let told = match (&step, earlier) {
        (_, Some(Identity { proof: Proof::Login { mechanism: before, .. }, .. })) if before != mechanism => {
            format!("A session that began by {before} cannot be renewed by {mechanism}")
        }
        (Step::Done { principal, .. }, Some(earlier)) if *principal != earlier.principal => {
            format!("A session of {} cannot be renewed as {principal}", earlier.principal)
        }
        _ => return Ok(step),
    };
    Err(Refusal { logged: told.clone(), told })
}
