//! TCP between machines: ordered bytes, bounded buffers, closes, resets and silent links.
//!
//! There are no packets, so corking holds nothing back, and no keep-alive, so a silent peer is never given up on.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::ops::{Range, RangeInclusive};
use std::task::Waker;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use nix::errno::Errno;

use super::inode::Inode;
use super::timeline::{Event, Timeline};
use super::world::Shared;
use crate::{Instant, ListenOptions};

const DEFAULT_BUFFER_BYTES: RangeInclusive<usize> = 32 * 1024..=256 * 1024;
/// As on Linux, a smaller buffer cannot be had.
const MIN_BUFFER_BYTES: usize = 2048;
const EPHEMERAL_PORTS: Range<u16> = 32_768..61_000;
const SPLIT_ODDS: u32 = 4;
const SPLIT_GAP: RangeInclusive<Duration> = Duration::from_micros(1)..=Duration::from_micros(50);

/// The two ends of a connection differ in the lowest bit.
pub(super) type SocketId = u64;

pub(super) enum Payload {
    Copied(Bytes),
    /// Looked up only when the peer reads it, which is the latest that Linux may.
    Pages(Shared<Inode>, Range<usize>),
}

impl Payload {
    fn len(&self) -> usize {
        match self {
            Self::Copied(bytes) => bytes.len(),
            Self::Pages(_, range) => range.len(),
        }
    }

    fn split_to(&mut self, length: usize) -> Self {
        match self {
            Self::Copied(bytes) => Self::Copied(bytes.split_to(length)),
            Self::Pages(inode, range) => {
                range.start += length;
                Self::Pages(inode.clone(), range.start - length..range.start)
            }
        }
    }

    /// Bytes that were cut off the file since they were sent arrive as zeros.
    fn resolve(&self) -> Bytes {
        match self {
            Self::Copied(bytes) => bytes.clone(),
            Self::Pages(inode, range) => {
                let inode = inode.lock();
                let mut bytes = inode.bytes()[inode.clamp(range.start as u64, range.len())].to_vec();
                bytes.resize(range.len(), 0);
                bytes.into()
            }
        }
    }
}

/// A socket buffer. Each payload has the moment from which it may move on.
struct Buffer {
    payloads: VecDeque<(Instant, Payload)>,
    bytes: usize,
    capacity: usize,
    last_due: Instant,
}

impl Buffer {
    fn new(timeline: &mut Timeline, capacity: Option<usize>) -> Self {
        let capacity = capacity.unwrap_or_else(|| timeline.pick(DEFAULT_BUFFER_BYTES)).max(MIN_BUFFER_BYTES);
        Self { payloads: VecDeque::new(), bytes: 0, capacity, last_due: timeline.now }
    }

    fn room(&self) -> usize {
        self.capacity - self.bytes
    }

    fn push(&mut self, due: Instant, payload: Payload) {
        self.bytes += payload.len();
        self.last_due = due;
        self.payloads.push_back((due, payload));
    }

    /// Up to `max` bytes of the first payload, if that is due.
    fn pop(&mut self, now: Instant, max: usize) -> Option<Payload> {
        let (_, first) = self.payloads.front_mut().filter(|(due, _)| *due <= now && max > 0)?;
        let payload = if first.len() > max { first.split_to(max) } else { self.payloads.pop_front()?.1 };
        self.bytes -= payload.len();
        Some(payload)
    }

    fn clear(&mut self) {
        self.payloads.clear();
        self.bytes = 0;
    }
}

/// What a closed socket has yet to tell its peer.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Closing {
    Fin,
    Reset,
}

pub(super) struct Endpoint {
    machine: usize,
    peer_machine: usize,
    pub(super) peer: SocketAddr,
    outgoing: Buffer,
    incoming: Buffer,
    transmit_scheduled: bool,
    /// Nothing leaves before this.
    stalled_until: Instant,
    closing: Option<Closing>,
    got_fin: bool,
    got_reset: bool,
    pub(super) on_readable: Option<Waker>,
    pub(super) on_writable: Option<Waker>,
    pub(super) on_hung_up: Option<Waker>,
}

fn wake(waker: &mut Option<Waker>) {
    waker.take().into_iter().for_each(Waker::wake);
}

impl Endpoint {
    pub(super) fn is_hung_up(&self) -> bool {
        self.got_fin || self.got_reset
    }

    pub(super) fn is_readable(&self) -> bool {
        self.incoming.bytes > 0 || self.is_hung_up()
    }

    pub(super) fn last_received(&self) -> Instant {
        self.incoming.last_due
    }

    pub(super) fn is_writable(&self) -> bool {
        self.outgoing.room() > 0
    }

    /// How much a write may take.
    pub(super) fn room(&self) -> io::Result<usize> {
        match self.outgoing.room() {
            _ if self.got_reset => Err(if self.got_fin { Errno::EPIPE } else { Errno::ECONNRESET }.into()),
            0 => Err(Errno::EAGAIN.into()),
            room => Ok(room),
        }
    }

    fn reset(&mut self) {
        self.got_reset = true;
        self.outgoing.clear();
        [&mut self.on_readable, &mut self.on_writable, &mut self.on_hung_up].into_iter().for_each(wake);
    }
}

pub(super) struct Listening {
    options: ListenOptions,
    pub(super) waiting: VecDeque<SocketId>,
    pub(super) on_connection: Option<Waker>,
}

pub(super) struct Network {
    pub(super) latency: RangeInclusive<Duration>,
    /// From one machine to another.
    pub(super) silenced: BTreeSet<(usize, usize)>,
    listeners: BTreeMap<(usize, SocketAddr), Listening>,
    sockets: BTreeMap<SocketId, Endpoint>,
    connections_made: u64,
}

impl Default for Network {
    fn default() -> Self {
        Self {
            latency: Duration::from_micros(20)..=Duration::from_micros(500),
            silenced: BTreeSet::new(),
            listeners: BTreeMap::new(),
            sockets: BTreeMap::new(),
            connections_made: 0,
        }
    }
}

impl Network {
    pub(super) fn socket(&mut self, id: SocketId) -> &mut Endpoint {
        self.sockets.get_mut(&id).expect("a socket lasts until it is closed")
    }

    pub(super) fn listener(&mut self, machine: usize, address: SocketAddr) -> &mut Listening {
        self.listeners.get_mut(&(machine, address)).expect("a listener lasts until it is closed")
    }

    /// The bound address that overlaps `address`.
    fn find_listener(&self, machine: usize, address: SocketAddr) -> Option<SocketAddr> {
        let overlaps = |ip: IpAddr| ip == address.ip() || ip.is_unspecified() || address.ip().is_unspecified();
        let mut bound = self.listeners.keys().filter(|(owner, _)| *owner == machine).map(|(_, bound)| *bound);
        bound.find(|bound| bound.port() == address.port() && overlaps(bound.ip()))
    }

    pub(super) fn bind(
        &mut self,
        machine: usize,
        wanted: SocketAddr,
        options: ListenOptions,
    ) -> io::Result<SocketAddr> {
        let ports = if wanted.port() == 0 { EPHEMERAL_PORTS.start..=u16::MAX } else { wanted.port()..=wanted.port() };
        let mut candidates = ports.map(|port| SocketAddr::new(wanted.ip(), port));
        let address = candidates.find(|&address| self.find_listener(machine, address).is_none());
        let address = address.ok_or(Errno::EADDRINUSE)?;
        self.listeners.insert((machine, address), Listening { options, waiting: VecDeque::new(), on_connection: None });
        Ok(address)
    }

    pub(super) fn unbind(&mut self, timeline: &mut Timeline, machine: usize, address: SocketAddr) {
        for id in self.listeners.remove(&(machine, address)).into_iter().flat_map(|listener| listener.waiting) {
            self.socket(id).closing = Some(Closing::Reset);
            self.schedule_transmit(timeline, id);
        }
    }

    /// The client's end of a new connection, or `None` if the attempt met silence.
    pub(super) fn connect(
        &mut self,
        timeline: &mut Timeline,
        (client, client_ip): (usize, IpAddr),
        (server, address): (usize, SocketAddr),
    ) -> io::Result<Option<SocketId>> {
        if self.silenced.contains(&(client, server)) || self.silenced.contains(&(server, client)) {
            return Ok(None);
        }
        let bound = self.find_listener(server, address).ok_or(Errno::ECONNREFUSED)?;
        let id = self.connections_made * 2;
        let listener = self.listener(server, bound);
        let options = listener.options;
        if listener.waiting.len() > options.backlog as usize {
            return Ok(None);
        }
        listener.waiting.push_back(id ^ 1);
        wake(&mut listener.on_connection);

        timeline.record((id, client, address));
        let port = EPHEMERAL_PORTS.start + (self.connections_made % EPHEMERAL_PORTS.len() as u64) as u16;
        self.connections_made += 1;
        let mut endpoint = |machine, peer_machine, peer, options: ListenOptions| Endpoint {
            machine,
            peer_machine,
            peer,
            outgoing: Buffer::new(timeline, options.send_buffer_bytes),
            incoming: Buffer::new(timeline, options.receive_buffer_bytes),
            transmit_scheduled: false,
            stalled_until: Instant::ZERO,
            closing: None,
            got_fin: false,
            got_reset: false,
            on_readable: None,
            on_writable: None,
            on_hung_up: None,
        };
        self.sockets.insert(id, endpoint(client, server, address, ListenOptions::default()));
        self.sockets.insert(id ^ 1, endpoint(server, client, SocketAddr::new(client_ip, port), options));
        Ok(Some(id))
    }

    /// Queues a payload for which there is room.
    pub(super) fn send(&mut self, timeline: &mut Timeline, id: SocketId, payload: Payload) {
        let due = timeline.after(&self.latency);
        self.socket(id).outgoing.push(due, payload);
        self.schedule_transmit_at(timeline, id, due);
    }

    pub(super) fn read(
        &mut self,
        timeline: &mut Timeline,
        id: SocketId,
        into: &mut BytesMut,
        max: usize,
    ) -> io::Result<usize> {
        let (socket, start) = (self.socket(id), into.len());
        let was_full = socket.incoming.room() == 0;
        while let Some(payload) = socket.incoming.pop(timeline.now, max - (into.len() - start)) {
            into.extend_from_slice(&payload.resolve());
        }
        match into.len() - start {
            0 if socket.got_fin => Ok(0),
            0 if socket.got_reset => Err(Errno::ECONNRESET.into()),
            0 => Err(Errno::EAGAIN.into()),
            read => {
                timeline.record((id, &into[start..]));
                if was_full {
                    self.schedule_transmit(timeline, id ^ 1);
                }
                Ok(read)
            }
        }
    }

    /// As on Linux, closing with bytes unread resets the connection, and what was not yet sent is lost.
    pub(super) fn close(&mut self, timeline: &mut Timeline, id: SocketId) {
        let socket = self.socket(id);
        if socket.incoming.bytes > 0 {
            socket.outgoing.clear();
            socket.closing = Some(Closing::Reset);
        }
        socket.closing.get_or_insert(Closing::Fin);
        self.schedule_transmit(timeline, id);
    }

    fn sockets_where(&self, matches: impl Fn(&Endpoint) -> bool) -> Vec<SocketId> {
        self.sockets.iter().filter(|(_, socket)| matches(socket)).map(|(id, _)| *id).collect()
    }

    /// The kernel outlives a process, and closes its sockets for it.
    pub(super) fn close_all(&mut self, timeline: &mut Timeline, machine: usize) {
        self.listeners.retain(|(owner, _), _| *owner != machine);
        for id in self.sockets_where(|socket| socket.machine == machine) {
            self.close(timeline, id);
        }
    }

    /// After a power loss no FIN escapes: a peer finds out only when it next sends.
    pub(super) fn forget_all(&mut self, machine: usize) {
        self.listeners.retain(|(owner, _), _| *owner != machine);
        self.sockets.retain(|_, socket| socket.machine != machine);
        let mut blocked = Vec::new();
        for socket in self.sockets.values_mut().filter(|socket| socket.peer_machine == machine) {
            // What has arrived no longer depends on the sender's page cache.
            socket.incoming.payloads.iter_mut().for_each(|(_, payload)| *payload = Payload::Copied(payload.resolve()));
            blocked.extend((socket.outgoing.bytes > 0 && !socket.transmit_scheduled).then_some(socket));
        }
        // One that was waiting for room keeps probing, and the probe is answered by a reset.
        blocked.retain(|socket| !self.silenced.contains(&(socket.machine, machine)));
        blocked.into_iter().for_each(Endpoint::reset);
    }

    pub(super) fn reset_between(&mut self, a: usize, b: usize) {
        for id in self.sockets_where(|socket| [(a, b), (b, a)].contains(&(socket.machine, socket.peer_machine))) {
            self.socket(id).reset();
        }
    }

    pub(super) fn stall(&mut self, timeline: &mut Timeline, from: usize, to: usize, delay: &RangeInclusive<Duration>) {
        for id in self.sockets_where(|socket| (socket.machine, socket.peer_machine) == (from, to)) {
            self.socket(id).stalled_until = timeline.after(delay);
        }
    }

    /// Tries again whatever a silent link held up.
    pub(super) fn retransmit(&mut self, timeline: &mut Timeline) {
        for id in self.sockets_where(|socket| socket.outgoing.bytes > 0 || socket.closing.is_some()) {
            self.schedule_transmit(timeline, id);
        }
    }

    fn schedule_transmit(&mut self, timeline: &mut Timeline, id: SocketId) {
        let at = timeline.after(&self.latency);
        self.schedule_transmit_at(timeline, id, at);
    }

    fn schedule_transmit_at(&mut self, timeline: &mut Timeline, id: SocketId, at: Instant) {
        if let Some(socket) = self.sockets.get_mut(&id).filter(|socket| !socket.transmit_scheduled) {
            socket.transmit_scheduled = true;
            timeline.schedule(at, Event::Transmit(id));
        }
    }

    /// Moves what is due from a socket to its peer. A closed socket is forgotten once it has nothing left to say.
    pub(super) fn transmit(&mut self, timeline: &mut Timeline, id: SocketId) {
        let Some(mut socket) = self.sockets.remove(&id) else { return };
        socket.transmit_scheduled = false;
        if self.silenced.contains(&(socket.machine, socket.peer_machine)) {
            self.sockets.insert(id, socket);
            return;
        }
        if timeline.now < socket.stalled_until {
            let at = socket.stalled_until;
            self.sockets.insert(id, socket);
            return self.schedule_transmit_at(timeline, id, at);
        }
        let mut next = None;
        match self.sockets.get_mut(&(id ^ 1)) {
            Some(peer) if peer.closing.is_none() && !socket.got_reset => next = deliver(timeline, &mut socket, peer),
            Some(peer) if socket.outgoing.bytes > 0 => {
                peer.reset();
                socket.reset();
            }
            None if socket.outgoing.bytes > 0 => socket.reset(),
            _ => {}
        }
        if socket.closing.is_none() || socket.outgoing.bytes > 0 {
            self.sockets.insert(id, socket);
        }
        if let Some(at) = next {
            self.schedule_transmit_at(timeline, id, at);
        }
        // A closed peer that was waiting for room has lost its reader, or its bytes.
        if self.sockets.get(&(id ^ 1)).is_some_and(|peer| peer.outgoing.bytes > 0 || peer.closing.is_some())
            && !self.sockets.contains_key(&id)
        {
            self.schedule_transmit(timeline, id ^ 1);
        }
    }
}

/// Returns when to go on, unless that is up to the sender or the reader.
fn deliver(timeline: &mut Timeline, socket: &mut Endpoint, peer: &mut Endpoint) -> Option<Instant> {
    let mut allowance = timeline.maybe_shorten(socket.outgoing.bytes.min(peer.incoming.room()), SPLIT_ODDS);
    while let Some(payload) = socket.outgoing.pop(timeline.now, allowance) {
        allowance -= payload.len();
        peer.incoming.push(timeline.now, payload);
        wake(&mut peer.on_readable);
        wake(&mut socket.on_writable);
    }
    match (socket.outgoing.payloads.front(), socket.closing) {
        (Some((due, _)), _) if peer.incoming.room() > 0 => return Some(timeline.after(&SPLIT_GAP).max(*due)),
        (None, Some(Closing::Reset)) => peer.reset(),
        (None, Some(Closing::Fin)) => {
            peer.got_fin = true;
            wake(&mut peer.on_readable);
            wake(&mut peer.on_hung_up);
        }
        _ => {}
    }
    None
}
