//! A process's handles on the simulated network.

use std::any::Any;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use nix::errno::Errno;

use super::file::SimFile;
use super::network::{Endpoint, Payload, SocketId};
use super::process::Process;
use super::world::World;
use crate::backend::{AcceptBackend, BoundBackend, SocketBackend, StreamBackend};
use crate::{File, ListenOptions, SendError};

const SHORT_TRANSFER_ODDS: u32 = 8;
/// Linux doubles its wait after each unanswered attempt, and gives up after 127 s.
const CONNECT_WAITS_S: [u64; 7] = [1, 2, 4, 8, 16, 32, 64];

pub(super) struct Bound {
    process: Process,
    address: SocketAddr,
}

impl Bound {
    pub(super) fn new(process: &Process, address: SocketAddr, options: ListenOptions) -> io::Result<Self> {
        let World { machines, network, .. } = &mut *process.enter()?;
        let (machine, ip) = (&mut machines[process.id.machine], address.ip());
        machine.descriptors.check_room()?;
        if !(ip == machine.ip || ip.is_loopback() || ip.is_unspecified()) {
            return Err(Errno::EADDRNOTAVAIL.into());
        }
        let address = network.bind(process.id.machine, address, options)?;
        machine.descriptors.take();
        Ok(Self { process: process.clone(), address })
    }
}

impl Drop for Bound {
    fn drop(&mut self) {
        if let Ok(World { machines, network, timeline, .. }) = self.process.enter().as_deref_mut() {
            machines[self.process.id.machine].descriptors.open -= 1;
            network.unbind(timeline, self.process.id.machine, self.address);
        }
    }
}

impl BoundBackend for Bound {
    fn address(&self) -> SocketAddr {
        self.address
    }
}

pub(super) fn listen(bound: Box<dyn BoundBackend>) -> Box<dyn AcceptBackend> {
    (bound as Box<dyn Any>).downcast::<Bound>().expect("a simulated thread is given only simulated listeners")
}

impl AcceptBackend for Bound {
    fn poll_accept(&self, cx: &mut Context<'_>) -> Poll<io::Result<Box<dyn SocketBackend>>> {
        let Ok(mut world) = self.process.enter() else { return Poll::Pending };
        let World { machines, network, .. } = &mut *world;
        let listener = network.listener(self.process.id.machine, self.address);
        let Some(&id) = listener.waiting.front() else {
            listener.on_connection = Some(cx.waker().clone());
            return Poll::Pending;
        };
        machines[self.process.id.machine].descriptors.check_room()?;
        listener.waiting.pop_front();
        Poll::Ready(Ok(Connected::take(&self.process, &mut world, id)))
    }
}

pub(super) async fn connect(process: Process, address: SocketAddr) -> io::Result<Box<dyn SocketBackend>> {
    for wait in CONNECT_WAITS_S.map(Duration::from_secs) {
        let latency = process.enter()?.network.latency.clone();
        process.submit(&(*latency.start() * 2..=*latency.end() * 2), false, || {}).await;
        if let Some(socket) = try_connect(&process, address)? {
            return Ok(socket);
        }
        process.submit(&(wait..=wait), false, || {}).await;
    }
    Err(Errno::ETIMEDOUT.into())
}

fn try_connect(process: &Process, mut address: SocketAddr) -> io::Result<Option<Box<dyn SocketBackend>>> {
    let (mut world, client) = (process.enter()?, process.id.machine);
    let World { machines, network, timeline, .. } = &mut *world;
    machines[client].descriptors.check_room()?;
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    let (server, client_ip) = match address.ip() {
        ip if ip.is_loopback() => (client, ip),
        ip => (machines.iter().position(|machine| machine.ip == ip).ok_or(Errno::EHOSTUNREACH)?, machines[client].ip),
    };
    let id = network.connect(timeline, (client, client_ip), (server, address))?;
    Ok(id.map(|id| Connected::take(process, &mut world, id)))
}

pub(super) fn adopt(socket: Box<dyn SocketBackend>) -> Box<dyn StreamBackend> {
    (socket as Box<dyn Any>).downcast::<Connected>().expect("a simulated thread is given only simulated sockets")
}

struct Connected {
    process: Process,
    id: SocketId,
    peer: SocketAddr,
}

impl Connected {
    fn take(process: &Process, world: &mut World, id: SocketId) -> Box<dyn SocketBackend> {
        world.machines[process.id.machine].descriptors.take();
        Box::new(Self { process: process.clone(), id, peer: world.network.socket(id).peer })
    }

    /// How many of `length` bytes the socket takes this time.
    fn admit(&self, length: usize) -> io::Result<usize> {
        let mut world = self.process.enter()?;
        let room = world.network.socket(self.id).room()?;
        Ok(world.timeline.maybe_shorten(length.min(room), SHORT_TRANSFER_ODDS))
    }

    fn send(&self, payload: Payload) -> io::Result<()> {
        let World { network, timeline, machines, .. } = &mut *self.process.enter()?;
        machines[self.process.id.machine].work.sends += 1;
        network.send(timeline, self.id, payload);
        Ok(())
    }

    fn poll(
        &self,
        cx: &mut Context<'_>,
        is_ready: fn(&Endpoint) -> bool,
        waiter: fn(&mut Endpoint) -> &mut Option<Waker>,
    ) -> Poll<()> {
        let Ok(mut world) = self.process.enter() else { return Poll::Pending };
        let socket = world.network.socket(self.id);
        if is_ready(socket) {
            return Poll::Ready(());
        }
        *waiter(socket) = Some(cx.waker().clone());
        Poll::Pending
    }
}

impl Drop for Connected {
    fn drop(&mut self) {
        if let Ok(World { machines, network, timeline, .. }) = self.process.enter().as_deref_mut() {
            machines[self.process.id.machine].descriptors.open -= 1;
            network.close(timeline, self.id);
        }
    }
}

impl SocketBackend for Connected {
    fn peer(&self) -> SocketAddr {
        self.peer
    }
}

impl StreamBackend for Connected {
    fn try_read(&self, into: &mut BytesMut, max: usize) -> io::Result<usize> {
        let World { network, timeline, .. } = &mut *self.process.enter()?;
        let max = timeline.maybe_shorten(max, SHORT_TRANSFER_ODDS);
        network.read(timeline, self.id, into, max)
    }

    fn try_write(&self, bytes: &[u8], _more: bool) -> io::Result<usize> {
        let length = self.admit(bytes.len())?;
        if length > 0 {
            self.send(Payload::Copied(Bytes::copy_from_slice(&bytes[..length])))?;
        }
        Ok(length)
    }

    fn try_send_file(&self, file: &File, position: u64, length: usize, _splice: bool) -> Result<usize, SendError> {
        let (file, length) = (SimFile::of(file), self.admit(length).map_err(SendError::Socket)?);
        let range = file.fetch(position, length).map_err(SendError::File)?;
        file.count_sent(range.clone());
        if !range.is_empty() {
            self.send(Payload::Pages(file.inode.clone(), range.clone())).map_err(SendError::Socket)?;
        }
        Ok(range.len())
    }

    fn poll_readable(&self, cx: &mut Context<'_>) -> Poll<()> {
        self.poll(cx, Endpoint::is_readable, |socket| &mut socket.on_readable)
    }

    fn poll_writable(&self, cx: &mut Context<'_>) -> Poll<()> {
        self.poll(cx, Endpoint::is_writable, |socket| &mut socket.on_writable)
    }

    fn poll_hung_up(&self, cx: &mut Context<'_>) -> Poll<()> {
        self.poll(cx, Endpoint::is_hung_up, |socket| &mut socket.on_hung_up)
    }

    fn set_cork(&self, _corked: bool) {}

    fn quiet_for(&self) -> Duration {
        let Ok(mut world) = self.process.enter() else { return Duration::ZERO };
        world.timeline.now - world.network.socket(self.id).last_received()
    }

    fn release(self: Box<Self>, _peer: SocketAddr) -> Box<dyn SocketBackend> {
        self
    }
}
