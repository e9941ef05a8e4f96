//! SaslHandshake and SaslAuthenticate out of turn: after a login, or on a listener that has none.

use ringmill_shard::Stopping;
use ringmill_wire::ErrorCode;
use ringmill_wire::messages::{
    SaslAuthenticateRequest, SaslAuthenticateResponse, SaslHandshakeRequest, SaslHandshakeResponse,
};

use super::text;

pub(crate) async fn handshake<C>(_: &C, _: SaslHandshakeRequest, _: i16) -> Result<SaslHandshakeResponse, Stopping> {
    Ok(SaslHandshakeResponse::default().with_error_code(ErrorCode::IllegalSaslState.code()))
}

pub(crate) async fn authenticate<C>(
    _: &C,
    _: SaslAuthenticateRequest,
    _: i16,
) -> Result<SaslAuthenticateResponse, Stopping> {
    let response = SaslAuthenticateResponse::default().with_error_code(ErrorCode::IllegalSaslState.code());
    Ok(response.with_error_message(Some(text("No login is under way: it is complete, or this listener has none."))))
}
