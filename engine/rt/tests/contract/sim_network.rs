//! The simulated network between machines.

use std::io::ErrorKind;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use bytes::{Bytes, BytesMut};
use ringmill_rt::sim::{Sim, SimMachine};
use ringmill_rt::{BytePosition, HostOptions, ListenOptions, OpenMode, Rt, Stream, ThreadOptions};

use crate::both::{ms, on_both, pattern, read_to_end, send_range};

/// A client that keeps reading from a server.
struct Pair {
    sim: Sim,
    client: SimMachine,
    server: SimMachine,
    heard: Arc<Mutex<Heard>>,
}

#[derive(Default)]
struct Heard {
    bytes: Vec<u8>,
    reads: usize,
    end: Option<Result<(), ErrorKind>>,
}

impl Pair {
    /// The client sends one byte after a minute, if it is still connected.
    fn new<F: Future<Output = ()> + 'static>(seed: u64, serve: impl FnOnce(Rt, Stream) -> F + Send + 'static) -> Self {
        let sim = Sim::new(seed);
        let client = sim.machine("client", [10, 0, 0, 1], HostOptions::default());
        let server = sim.machine("server", [10, 0, 0, 2], HostOptions::default());
        let listener = server.host().bind(([0, 0, 0, 0], 9092).into(), ListenOptions::default()).unwrap();
        let accept = |rt: Rt| async move {
            let socket = listener.open(&rt).accept().await.unwrap();
            assert_eq!(socket.peer().ip().to_string(), "10.0.0.1");
            serve(rt.clone(), socket.open(&rt)).await;
        };
        server.host().spawn(ThreadOptions::named("server"), accept).unwrap();

        let (address, heard) = (client.host().resolve("server", 9092).unwrap()[0], Arc::<Mutex<Heard>>::default());
        let log = heard.clone();
        let listen = move |rt: Rt| async move {
            let (stream, mut bytes) = (rt.connect(address).await.unwrap(), BytesMut::new());
            let end = loop {
                match rt.timeout(ms(60_000), stream.read(&mut bytes, 1 << 20)).await {
                    None => stream.write_all(b"?").await.unwrap(),
                    Some(Ok(0)) => break Ok(()),
                    Some(Err(error)) => break Err(error.kind()),
                    Some(Ok(_)) => {
                        let mut log = log.lock().unwrap();
                        log.bytes.extend_from_slice(&bytes.split());
                        log.reads += 1;
                    }
                }
            };
            log.lock().unwrap().end = Some(end);
        };
        client.host().spawn(ThreadOptions::named("client"), listen).unwrap();
        Self { sim, client, server, heard }
    }

    /// The server sends one digit at once, and another each second.
    fn counting(seed: u64) -> Self {
        Self::new(seed, |rt, stream| async move {
            for digit in b'0'..=b'9' {
                if stream.write_all(&[digit]).await.is_ok() {
                    rt.sleep(ms(1000)).await;
                }
            }
        })
    }

    fn after(&self, duration_ms: u64) -> (String, Option<Result<(), ErrorKind>>) {
        self.sim.run_for(ms(duration_ms));
        let heard = self.heard.lock().unwrap();
        (String::from_utf8_lossy(&heard.bytes).into(), heard.end)
    }
}

#[test]
fn one_write_arrives_in_order_and_sometimes_in_pieces() {
    let reads = |seed| {
        let pair = Pair::new(seed, |_, stream| async move { stream.write_all(&pattern(1000)).await.unwrap() });
        assert_eq!(pair.after(100).1, Some(Ok(())));
        let heard = pair.heard.lock().unwrap();
        assert_eq!(heard.bytes, pattern(1000));
        heard.reads
    };
    let reads: Vec<_> = (0..50).map(reads).collect();
    assert!(reads.contains(&1) && reads.contains(&2));
}

#[test]
fn latency_delays_the_handshake_and_the_bytes() {
    let pair = Pair::counting(1);
    pair.sim.set_network_latency(ms(100)..=ms(100));
    assert_eq!((pair.after(299).0, pair.after(2).0), ("".into(), "0".into()));
}

#[test]
fn a_partition_holds_bytes_back_and_healing_delivers_them_though_the_sender_has_died() {
    let pair = Pair::counting(1);
    pair.after(500);
    pair.sim.partition(&pair.client, &pair.server);
    pair.after(2000);
    pair.server.crash();
    assert_eq!(pair.after(2000), ("0".into(), None));
    pair.sim.heal(&pair.client, &pair.server);
    assert_eq!(pair.after(100), ("012".into(), Some(Ok(()))));
}

#[test]
fn a_one_way_partition_leaves_the_other_way_open() {
    let pair = Pair::counting(1);
    pair.after(500);
    pair.sim.partition_one_way(&pair.client, &pair.server);
    assert_eq!(pair.after(1000).0, "01");
}

#[test]
fn a_stalled_connection_delivers_late_and_holds_up_no_new_one() {
    let pair = Pair::counting(1);
    pair.after(500);
    pair.sim.stall_connections(&pair.server, &pair.client, ms(3000)..=ms(3000));
    let address = SocketAddr::new(pair.server.ip(), 9093);
    let listener = pair.server.host().bind(address, ListenOptions::default()).unwrap();
    let greet = |rt: Rt| async move { listener.open(&rt).accept().await.unwrap().open(&rt).write_all(b"new").await };
    pair.server.host().spawn(ThreadOptions::named("greeter"), greet).unwrap();
    let greeted = move |rt: Rt| async move { read_to_end(&rt.connect(address).await.unwrap()).await };

    assert_eq!(pair.sim.block_on(&pair.client, greeted).unwrap(), "new");
    assert_eq!((pair.after(2900).0, pair.after(200).0), ("0".into(), "0123".into()));
}

#[test]
fn a_power_loss_is_silent_until_the_peer_sends() {
    let pair = Pair::counting(1);
    pair.after(500);
    pair.server.power_loss();
    assert_eq!(pair.after(50_000), ("0".into(), None));
    assert_eq!(pair.after(20_000).1, Some(Err(ErrorKind::ConnectionReset)));
}

#[test]
fn a_reset_ends_the_connection() {
    let pair = Pair::counting(1);
    pair.after(500);
    pair.sim.reset_connections(&pair.client, &pair.server);
    assert_eq!(pair.after(5000), ("0".into(), Some(Err(ErrorKind::ConnectionReset))));
}

#[test]
fn nothing_is_acknowledged_after_a_cut_within_the_same_poll() {
    let (report, opened) = std::sync::mpsc::channel();
    let pair = Pair::new(1, |rt, stream| async move {
        let file = opened.recv().unwrap();
        let _ = rt.append(&file, BytePosition(0), &mut [Bytes::from("x")]).await;
        let _ = stream.write_all(b"acknowledged").await;
    });
    report.send(pair.server.host().disk().open("/f".as_ref(), OpenMode::Create).unwrap()).unwrap();
    pair.server.crash_at_operation(1);
    assert_eq!(pair.after(100), ("".into(), Some(Ok(()))));
}

#[test]
fn a_connection_attempt_is_refused_unroutable_or_times_out() {
    let pair = Pair::counting(1);
    let attempt = |address: SocketAddr| {
        pair.sim.block_on(&pair.client, move |rt| async move { rt.connect(address).await.err().unwrap().kind() })
    };
    assert_eq!(attempt((pair.server.ip(), 1).into()), Some(ErrorKind::ConnectionRefused));
    assert_eq!(attempt(([127, 0, 0, 1], 9092).into()), Some(ErrorKind::ConnectionRefused));
    assert_eq!(attempt(([10, 0, 0, 3], 9092).into()), Some(ErrorKind::HostUnreachable));
    pair.after(20_000);
    pair.sim.partition(&pair.client, &pair.server);
    assert_eq!(attempt((pair.server.ip(), 1).into()), Some(ErrorKind::TimedOut));
    pair.sim.heal_all();
    assert_eq!(attempt((pair.server.ip(), 1).into()), Some(ErrorKind::ConnectionRefused));
}

#[test]
fn a_crash_frees_the_machines_ports() {
    let sim = Sim::new(1);
    let machine = sim.machine("a", [10, 0, 0, 1], HostOptions::default());
    let bind = |ip: [u8; 4]| machine.host().bind((ip, 9092).into(), ListenOptions::default()).map_err(|e| e.kind());
    let old = bind([0, 0, 0, 0]).unwrap();
    assert_eq!(bind([10, 0, 0, 1]).err(), Some(ErrorKind::AddrInUse));
    assert_eq!(bind([10, 0, 0, 2]).err(), Some(ErrorKind::AddrNotAvailable));
    machine.crash();
    let _new = bind([0, 0, 0, 0]).unwrap();
    drop(old);
    assert_eq!(bind([0, 0, 0, 0]).err(), Some(ErrorKind::AddrInUse));
}

/// Linux is allowed to copy, so only the simulation must show the new bytes.
#[test]
fn a_zero_copy_range_is_resolved_when_it_is_read() {
    on_both(|rt, site| async move {
        let file = site.file(&rt, b"old bytes".into()).await;
        let (client, server) = site.connection(&rt, ListenOptions::default()).await;
        send_range(&server, &file, 0, 9).await;
        drop(server);
        client.hung_up().await;
        let rewrite = move |disk: &ringmill_rt::Disk, _| {
            disk.write_all(&file, BytePosition(0), b"new").and_then(|()| disk.truncate(&file, 6))
        };
        site.on_disk(&rt, rewrite).await.unwrap();
        let received = read_to_end(&client).await;
        assert!(site.machine.as_ref().is_none_or(|machine| machine.changed_after_sending().is_some()));
        assert!(received == "new by\0\0\0" || site.machine.is_none() && received.len() == 9);
    });
}
