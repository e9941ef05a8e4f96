//! Real sockets. The ring reports readiness; the bytes move by plain non-blocking system calls.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::io::{self, ErrorKind};
use std::mem::MaybeUninit;
use std::net::SocketAddr;
use std::os::fd::{AsRawFd, OwnedFd};
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::BytesMut;
use futures_lite::future::poll_fn;
use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, SpliceFFlags, fcntl, splice};
use nix::libc;
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags};
use socket2::{Domain, Socket, Type};

use super::file::borrow_descriptor;
use super::ring::{Readiness, Ring};
use crate::backend::{AcceptBackend, BoundBackend, SocketBackend, StreamBackend};
use crate::{File, ListenOptions, SendError};

const PIPE_BYTES: i32 = 1024 * 1024;

pub(super) struct Bound {
    socket: Socket,
    /// The ring polls this, and not the socket. A ring outlives a killed process by some milliseconds, and would keep
    /// the port from the next one; an epoll holds nothing open.
    arrivals: Epoll,
    address: SocketAddr,
}

impl Bound {
    pub(super) fn new(address: SocketAddr, options: ListenOptions) -> io::Result<Self> {
        let socket = new_socket(address)?;
        // A restart must not wait for the last run's connections to leave TIME_WAIT.
        socket.set_reuse_address(true)?;
        // Accepted sockets inherit these.
        socket.set_keepalive(true)?;
        if address.is_ipv6() {
            socket.set_only_v6(false)?;
        }
        options.send_buffer_bytes.map_or(Ok(()), |bytes| socket.set_send_buffer_size(bytes))?;
        options.receive_buffer_bytes.map_or(Ok(()), |bytes| socket.set_recv_buffer_size(bytes))?;
        socket.bind(&address.into())?;
        socket.listen(options.backlog.try_into().unwrap_or(i32::MAX))?;
        let address = socket.local_addr()?.as_socket().unwrap_or(address);
        let arrivals = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?;
        arrivals.add(&socket, EpollEvent::new(EpollFlags::EPOLLIN, 0))?;
        Ok(Self { socket, arrivals, address })
    }
}

impl BoundBackend for Bound {
    fn address(&self) -> SocketAddr {
        self.address
    }
}

fn new_socket(address: SocketAddr) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM.nonblocking(), None)?;
    socket.set_tcp_nodelay(true)?;
    Ok(socket)
}

struct Connected {
    socket: Socket,
    peer: SocketAddr,
}

impl SocketBackend for Connected {
    fn peer(&self) -> SocketAddr {
        self.peer
    }
}

pub(super) async fn connect(ring: Rc<Ring>, peer: SocketAddr) -> io::Result<Box<dyn SocketBackend>> {
    let socket = new_socket(peer)?;
    match socket.connect(&peer.into()) {
        Err(error) if error.raw_os_error() == Some(libc::EINPROGRESS) => {
            let watch = Watch { ring, readiness: Rc::default() };
            watch.ring.watch_writable(socket.as_raw_fd(), &watch.readiness);
            poll_fn(|cx| watch.readiness.writable.poll(cx)).await;
            socket.take_error()?.map_or(Ok(()), Err)?;
        }
        connected => connected?,
    }
    Ok(Box::new(Connected { socket, peer }))
}

/// Ends a descriptor's polls when dropped, so it must be dropped before the descriptor.
struct Watch {
    ring: Rc<Ring>,
    readiness: Rc<Readiness>,
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.ring.forget(&self.readiness);
    }
}

/// What the sockets of one thread share.
pub(super) struct Sockets {
    ring: Rc<Ring>,
    /// Empty between calls.
    pipe: RefCell<Option<Pipe>>,
}

impl Sockets {
    pub(super) fn new(ring: Rc<Ring>) -> Self {
        Self { ring, pipe: RefCell::new(None) }
    }

    fn watch(&self, descriptor: &impl AsRawFd) -> Watch {
        let readiness = Rc::<Readiness>::default();
        readiness.writable.raise();
        self.ring.watch_readable(descriptor.as_raw_fd(), &readiness);
        Watch { ring: self.ring.clone(), readiness }
    }

    pub(super) fn listen(&self, bound: Box<dyn BoundBackend>) -> Box<dyn AcceptBackend> {
        let bound = (bound as Box<dyn Any>).downcast::<Bound>().expect("a real thread is given only real listeners");
        Box::new(Accepting { watch: self.watch(&bound.arrivals.0), bound })
    }

    pub(super) fn adopt(self: &Rc<Self>, socket: Box<dyn SocketBackend>) -> Box<dyn StreamBackend> {
        let connected = (socket as Box<dyn Any>).downcast::<Connected>();
        let socket = connected.expect("a real thread is given only real sockets").socket;
        Box::new(RealStream { watch: self.watch(&socket), socket, sockets: self.clone(), corked: Cell::new(false) })
    }
}

struct Accepting {
    watch: Watch,
    bound: Box<Bound>,
}

impl AcceptBackend for Accepting {
    fn poll_accept(&self, cx: &mut Context<'_>) -> Poll<io::Result<Box<dyn SocketBackend>>> {
        let readable = &self.watch.readiness.readable;
        loop {
            ready!(readable.poll(cx));
            // Without the flag an accepted socket blocks, and `sendfile` to a slow reader would stall the thread.
            match self.bound.socket.accept4(libc::SOCK_NONBLOCK | libc::SOCK_CLOEXEC) {
                Ok((socket, peer)) => {
                    let peer = peer.as_socket().expect("a TCP peer has an IP address");
                    let peer = SocketAddr::new(peer.ip().to_canonical(), peer.port());
                    return Poll::Ready(Ok(Box::new(Connected { socket, peer })));
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => readable.lower(),
                Err(error) if error.kind() == ErrorKind::ConnectionAborted => {}
                Err(error) => return Poll::Ready(Err(error)),
            }
        }
    }
}

struct RealStream {
    watch: Watch,
    socket: Socket,
    sockets: Rc<Sockets>,
    corked: Cell<bool>,
}

impl RealStream {
    fn note_full(&self, error: &io::Error) {
        if error.kind() == ErrorKind::WouldBlock {
            self.watch.readiness.writable.lower();
        }
    }

    fn sendfile(&self, file: &File, position: u64, length: usize) -> Result<usize, SendError> {
        let sent =
            nix::sys::sendfile::sendfile(&self.socket, borrow_descriptor(file), Some(&mut (position as _)), length);
        sent.map_err(|errno| match errno {
            Errno::EIO | Errno::EUCLEAN | Errno::EBADMSG | Errno::EINVAL => SendError::File(errno.into()),
            _ => SendError::Socket(errno.into()),
        })
    }

    fn splice(&self, file: &File, position: u64, length: usize) -> Result<usize, SendError> {
        let pipe = self.sockets.pipe.take().map_or_else(Pipe::new, Ok).map_err(SendError::Socket)?;
        let flags = SpliceFFlags::SPLICE_F_NONBLOCK;
        let filled = splice(borrow_descriptor(file), Some(&mut (position as _)), &pipe.input, None, length, flags);
        let filled = filled.map_err(|errno| SendError::File(errno.into()))?;
        let sent = if filled == 0 { Ok(0) } else { splice(&pipe.output, None, &self.socket, None, filled, flags) };
        // What the socket refused is only page references. Dropping them lets every connection share one pipe.
        if pipe.discard(filled - sent.unwrap_or(0)) {
            self.sockets.pipe.replace(Some(pipe));
        }
        sent.map_err(|errno| SendError::Socket(errno.into()))
    }
}

impl StreamBackend for RealStream {
    fn try_read(&self, into: &mut BytesMut, max: usize) -> io::Result<usize> {
        into.reserve(max);
        let read = receive(&self.socket, &mut into.spare_capacity_mut()[..max]);
        let readiness = &self.watch.readiness;
        match &read {
            Ok(count) => {
                // SAFETY: the kernel has written these bytes.
                unsafe { into.set_len(into.len() + count) };
                // A short read emptied the socket, which saves the call that would say so. But the end of the
                // stream is no new event.
                if (1..max).contains(count) && !readiness.hung_up.is_raised() {
                    readiness.readable.lower();
                }
            }
            Err(error) if error.kind() == ErrorKind::WouldBlock => readiness.readable.lower(),
            Err(_) => {}
        }
        read
    }

    fn try_write(&self, bytes: &[u8], more: bool) -> io::Result<usize> {
        let flags = libc::MSG_NOSIGNAL | if more { libc::MSG_MORE } else { 0 };
        send(&self.socket, bytes, flags).inspect_err(|error| self.note_full(error))
    }

    fn try_send_file(&self, file: &File, position: u64, length: usize, splice: bool) -> Result<usize, SendError> {
        let sent = if splice { self.splice(file, position, length) } else { self.sendfile(file, position, length) };
        if let Err(SendError::Socket(error)) = &sent {
            self.note_full(error);
        }
        sent
    }

    fn poll_readable(&self, cx: &mut Context<'_>) -> Poll<()> {
        self.watch.readiness.readable.poll(cx)
    }

    fn poll_writable(&self, cx: &mut Context<'_>) -> Poll<()> {
        let writable = self.watch.readiness.writable.poll(cx);
        if writable.is_pending() {
            self.watch.ring.watch_writable(self.socket.as_raw_fd(), &self.watch.readiness);
        }
        writable
    }

    fn poll_hung_up(&self, cx: &mut Context<'_>) -> Poll<()> {
        self.watch.readiness.hung_up.poll(cx)
    }

    fn set_cork(&self, corked: bool) {
        if self.corked.replace(corked) != corked {
            // It fails only on a dead connection, which the next write reports.
            let _ = self.socket.set_tcp_cork(corked);
        }
    }

    fn quiet_for(&self) -> Duration {
        // SAFETY: it is all integers.
        let mut info: libc::tcp_info = unsafe { std::mem::zeroed() };
        let (fd, mut length) = (self.socket.as_raw_fd(), size_of_val(&info) as libc::socklen_t);
        // SAFETY: the kernel writes at most `length` bytes. If it fails it writes none, and the answer is zero.
        unsafe { libc::getsockopt(fd, libc::IPPROTO_TCP, libc::TCP_INFO, (&raw mut info).cast(), &raw mut length) };
        Duration::from_millis(info.tcpi_last_data_recv.into())
    }

    fn release(self: Box<Self>, peer: SocketAddr) -> Box<dyn SocketBackend> {
        self.set_cork(false);
        drop(self.watch);
        Box::new(Connected { socket: self.socket, peer })
    }
}

// glibc's wrappers of these two calls are cancellation points, which costs two atomic operations each. They also
// overwrite the frame pointer, so that a profile loses their callers.
fn receive(socket: &Socket, into: &mut [MaybeUninit<u8>]) -> io::Result<usize> {
    let (fd, none) = (libc::c_long::from(socket.as_raw_fd()), 0_usize);
    // SAFETY: the kernel writes within `into`, and is given no place for an address.
    let read = unsafe { libc::syscall(libc::SYS_recvfrom, fd, into.as_mut_ptr(), into.len(), none, none, none) };
    Ok(Errno::result(read)? as usize)
}

fn send(socket: &Socket, bytes: &[u8], flags: libc::c_int) -> io::Result<usize> {
    let (fd, flags, none) = (libc::c_long::from(socket.as_raw_fd()), libc::c_long::from(flags), 0_usize);
    // SAFETY: the kernel only reads `bytes`, and is given no address.
    let sent = unsafe { libc::syscall(libc::SYS_sendto, fd, bytes.as_ptr(), bytes.len(), flags, none, none) };
    Ok(Errno::result(sent)? as usize)
}

struct Pipe {
    input: OwnedFd,
    output: OwnedFd,
    nowhere: std::fs::File,
}

impl Pipe {
    fn new() -> io::Result<Self> {
        let (output, input) = nix::unistd::pipe2(OFlag::O_CLOEXEC | OFlag::O_NONBLOCK)?;
        // Where the limit on pipe memory forbids this, the default size only takes more calls.
        let _ = fcntl(&input, FcntlArg::F_SETPIPE_SZ(PIPE_BYTES));
        Ok(Self { input, output, nowhere: std::fs::OpenOptions::new().write(true).open("/dev/null")? })
    }

    /// Says whether the pipe is empty afterwards.
    fn discard(&self, bytes: usize) -> bool {
        let flags = SpliceFFlags::SPLICE_F_NONBLOCK;
        bytes == 0 || splice(&self.output, None, &self.nowhere, None, bytes, flags) == Ok(bytes)
    }
}
