//! A web server on loopback that gives the answers that it is told to.
#![expect(clippy::disallowed_methods, clippy::disallowed_types, reason = "it stands for a server outside the node")]

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, mpsc};

use rustls::{ServerConfig, ServerConnection, StreamOwned};

pub(super) struct Provider {
    pub(super) url: String,
    requests: mpsc::Receiver<String>,
}

impl Provider {
    /// Each answer is a status and a body. The port closes after the last.
    pub(super) fn start(tls: Option<Arc<ServerConfig>>, answers: Vec<(u16, String)>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url =
            format!("{}://{}/oauth", if tls.is_some() { "https" } else { "http" }, listener.local_addr().unwrap());
        let (seen, requests) = mpsc::channel();
        std::thread::spawn(move || {
            for (status, body) in answers {
                let (socket, _) = listener.accept().unwrap();
                let answer = format!("HTTP/1.1 {status} Status\r\nContent-Length: {}\r\n\r\n{body}", body.len());
                // Some clients are meant to hang up.
                _ = match tls.clone() {
                    Some(tls) => serve(StreamOwned::new(ServerConnection::new(tls).unwrap(), socket), &answer, &seen),
                    None => serve(socket, &answer, &seen),
                };
            }
        });
        Self { url, requests }
    }

    /// Those that have been answered since the last call.
    pub(super) fn requests(&self) -> Vec<String> {
        self.requests.try_iter().collect()
    }
}

fn serve(stream: impl Read + Write, answer: &str, seen: &mpsc::Sender<String>) -> io::Result<()> {
    let (mut stream, mut request) = (BufReader::new(stream), String::new());
    while !request.ends_with("\r\n\r\n") && stream.read_line(&mut request)? > 0 {}
    let length = request.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    stream.by_ref().take(length.unwrap_or(0)).read_to_string(&mut request)?;
    _ = seen.send(request);
    stream.get_mut().write_all(answer.as_bytes())?;
    stream.get_mut().flush()
}
