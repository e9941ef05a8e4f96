//! TLS from settings to a finished handshake, in memory.

mod issuing;
mod names;
mod stores;
mod trust;

use std::io;
use std::path::Path;

use ringmill_config::{ConfigError, SecuritySettings};
use ringmill_security::tls::{ClientTls, Material, ServerTls};
use ringmill_wire::SecurityProtocol;
use rustls::{ClientConnection, Connection, ServerConnection};

/// One end: its settings, and the files that they name.
#[derive(Clone, Default)]
struct End {
    settings: String,
    files: Vec<(String, Vec<u8>)>,
}

impl End {
    fn set(mut self, line: &str) -> Self {
        self.settings += &format!("{line}\n");
        self
    }

    fn file(mut self, key: &str, content: impl AsRef<[u8]>) -> Self {
        let path = format!("/stores/{}.jks", self.files.len());
        self.files.push((path.clone(), content.as_ref().to_vec()));
        self.set(&format!("{key}={path}"))
    }

    fn showing(self, store: impl AsRef<[u8]>) -> Self {
        self.file("ssl.keystore.location", store)
    }

    fn trusting(self, store: impl AsRef<[u8]>) -> Self {
        self.file("ssl.truststore.location", store)
    }

    fn read(&self, settings: &SecuritySettings) -> Result<Material, ConfigError> {
        Material::read(settings, &|path| {
            let file = self.files.iter().find(|(name, _)| Path::new(name) == path);
            file.map(|(_, content)| content.clone()).ok_or(io::ErrorKind::NotFound.into())
        })
    }

    fn material(&self) -> Result<Material, ConfigError> {
        self.read(&SecuritySettings::of_client(self.settings.as_bytes())?)
    }

    #[track_caller]
    fn server(&self) -> ServerTls {
        ServerTls::new(&self.material().expect("the files are there"), SecurityProtocol::Ssl).expect("a server starts")
    }

    /// Why a server does not start, and the cure.
    #[track_caller]
    fn refusal(&self) -> String {
        let error = self.material().and_then(|material| ServerTls::new(&material, SecurityProtocol::Ssl));
        let error = error.expect_err("the settings are refused");
        format!("{error}; {}", error.help())
    }
}

fn end() -> End {
    End::default()
}

/// The server's side of a finished handshake with `host`, or the error of whichever end gave up.
fn handshake(client: &End, host: &'static str, server: &ServerTls) -> Result<Connection, rustls::Error> {
    let client = ClientTls::new(&client.material().expect("the files are there")).expect("the stores open");
    let mut client = Connection::from(ClientConnection::new(client.config(), host.try_into().expect("a host"))?);
    let mut server = Connection::from(ServerConnection::new(server.config())?);
    while client.wants_write() || server.wants_write() {
        deliver(&mut client, &mut server)?;
        deliver(&mut server, &mut client)?;
    }
    assert!(!client.is_handshaking() && !server.is_handshaking());
    Ok(server)
}

fn deliver(from: &mut Connection, to: &mut Connection) -> Result<(), rustls::Error> {
    let mut bytes = Vec::new();
    from.write_tls(&mut bytes).expect("memory takes every byte");
    let mut rest = &bytes[..];
    while !rest.is_empty() {
        to.read_tls(&mut rest).expect("there is room");
        to.process_new_packets()?;
    }
    Ok(())
}

/// The user that the server takes the client for, or the error.
fn outcome(client: &End, server: &ServerTls) -> String {
    match handshake(client, "localhost", server).as_ref().map(|connection| connection.peer_certificates()) {
        Ok(Some([own, ..])) => {
            server.subject(own).map_or_else(|error| error.to_string(), |one| one.principal.name().into())
        }
        Ok(_) => "nobody".to_owned(),
        Err(error) => format!("{error:?}"),
    }
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{text:?} lacks {part:?}");
}
