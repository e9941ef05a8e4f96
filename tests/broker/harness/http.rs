//! Requests to a node's HTTP listener.

use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::Value;

use super::{DEADLINE, Node};

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    head: String,
    pub body: String,
}

impl Reply {
    /// `name` is in lower case.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        assert_eq!(self.header("content-type"), Some("application/json"), "{self:?}");
        serde_json::from_str(&self.body).unwrap()
    }
}

impl Node {
    /// `headers` are whole lines, without their ends.
    #[track_caller]
    pub fn http_request(&self, method: &str, path: &str, headers: &[&str]) -> Reply {
        let mut socket = TcpStream::connect_timeout(&self.http_address, DEADLINE).unwrap();
        socket.set_read_timeout(Some(DEADLINE)).unwrap();
        let request = format!("{method} {path} HTTP/1.1\r\n{}\r\nConnection: close\r\n\r\n", headers.join("\r\n"));
        socket.write_all(request.as_bytes()).unwrap();
        let mut response = String::new();
        socket.read_to_string(&mut response).unwrap();
        let (head, body) = response.split_once("\r\n\r\n").unwrap();
        Reply { status: head.split(' ').nth(1).unwrap().parse().unwrap(), head: head.to_owned(), body: body.to_owned() }
    }

    #[track_caller]
    pub fn http_get(&self, path: &str) -> Reply {
        self.http_request("GET", path, &["Host: localhost"])
    }

    /// The answer of a route that must succeed.
    #[track_caller]
    pub fn http_json(&self, path: &str) -> Value {
        let reply = self.http_get(path);
        assert_eq!(reply.status, 200, "{path}: {}", reply.body);
        reply.json()
    }
}
