//! The TLS handshake, whose cryptography is done wherever the caller says.

use std::cell::RefCell;
use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::sync::Arc;

use rustls::{CertificateError, ClientConfig, ServerConfig};

use super::session::Session;
use super::socket::{poll_attempts, poll_read};
use super::{RawSocket, Transport};
use crate::Offload;

const READ_BYTES: usize = 4096;

impl<S: RawSocket> Transport<S> {
    /// Makes the server's half of a TLS handshake, on a plain connection that has said nothing yet. After an error it
    /// is good only for closing.
    pub async fn accept_tls(&mut self, config: Arc<ServerConfig>, offload: &impl Offload) -> io::Result<()> {
        let socket = &self.socket;
        // A client that says nothing costs no session.
        poll_fn(|cx| socket.poll_readable(cx)).await;
        let mut session = Session::server(config)?;
        listen(socket, &mut session).await?;
        self.tls = Some(RefCell::new(shake(socket, session, offload).await?));
        Ok(())
    }

    /// Makes the client's half, with a server whose certificate is to be for `host`.
    pub async fn connect(socket: S, config: Arc<ClientConfig>, host: &str, offload: &impl Offload) -> io::Result<Self> {
        let host = host.to_owned();
        let session = offload.run(move || Session::client(config, &host)).await?;
        let session = shake(&socket, session, offload).await?;
        Ok(Self { socket, tls: Some(RefCell::new(session)) })
    }
}

async fn shake(socket: &impl RawSocket, mut session: Box<Session>, offload: &impl Offload) -> io::Result<Box<Session>> {
    loop {
        let outcome;
        (outcome, session) = offload.run(move || (session.shake(), session)).await;
        let sent = poll_fn(|cx| poll_attempts(|| socket.poll_writable(cx), || session.try_flush(socket, false)));
        outcome.and(sent.await)?;
        if !session.state().is_handshaking() {
            return Ok(session);
        }
        listen(socket, &mut session).await?;
    }
}

async fn listen(socket: &impl RawSocket, session: &mut Session) -> io::Result<()> {
    if session.has_news() || poll_fn(|cx| poll_read(socket, cx, session.received(), READ_BYTES)).await? == 0 {
        return Err(io::Error::new(ErrorKind::UnexpectedEof, "the connection was closed during the TLS handshake"));
    }
    Ok(())
}

/// Makes a handshake in memory, to see whether a client and a server with these settings would trust each other.
/// A certificate that is not for `host` passes, as the other nodes may know this one by another name.
pub fn trial_handshake(client: Arc<ClientConfig>, server: Arc<ServerConfig>, host: &str) -> io::Result<()> {
    /// Twice the flights of TLS 1.2.
    const MAX_FLIGHTS: usize = 10;
    let (mut speaker, mut listener) = (Session::client(client, host)?, Session::server(server)?);
    for _ in 0..MAX_FLIGHTS {
        match speaker.shake() {
            Err(error) if is_about_the_name(&error) => return Ok(()),
            outcome => outcome?,
        }
        listener.received().unsplit(speaker.unsent().split());
        std::mem::swap(&mut speaker, &mut listener);
    }
    Ok(())
}

fn is_about_the_name(error: &io::Error) -> bool {
    use CertificateError::{NotValidForName, NotValidForNameContext};
    matches!(tls_error(error), Some(rustls::Error::InvalidCertificate(NotValidForName | NotValidForNameContext { .. })))
}

/// What TLS found wrong, if it was not the socket that failed.
pub(crate) fn tls_error(error: &io::Error) -> Option<&rustls::Error> {
    error.get_ref()?.downcast_ref()
}
