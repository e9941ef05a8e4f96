//! Listeners, connections and the send paths.

use std::io::ErrorKind;

use bytes::BytesMut;
use futures_channel::oneshot;
use futures_lite::future;
use ringmill_rt::{BytePosition, HostOptions, ListenOptions, Queue, Rt, SendError, SendPath, ThreadOptions, mailbox};

use crate::both::{any_port, ms, on_both, on_both_with, pattern, read_to_end, send_range};

const SEND_PATHS: [SendPath; 4] = [SendPath::Auto, SendPath::Sendfile, SendPath::Splice, SendPath::Copy];

fn small_send_buffer() -> ListenOptions {
    ListenOptions { send_buffer_bytes: Some(32 * 1024), ..ListenOptions::default() }
}

#[test]
fn a_port_is_taken_until_its_listener_is_dropped_and_then_refuses() {
    on_both(|rt, site| async move {
        // An address of its own, so that no other case can be given the port meanwhile.
        let listener = site.host.bind(([127, 0, 0, 77], 0).into(), ListenOptions::default()).unwrap();
        let address = listener.address();
        assert_ne!(address.port(), 0);
        let bind_again = || site.host.bind(address, ListenOptions::default()).err().map(|error| error.kind());
        assert_eq!(bind_again(), Some(ErrorKind::AddrInUse));

        let acceptor = listener.open(&rt);
        assert!(rt.timeout(ms(1), acceptor.accept()).await.is_none());
        drop(acceptor);
        assert_eq!(bind_again(), None);
        assert_eq!(rt.connect(address).await.err().map(|error| error.kind()), Some(ErrorKind::ConnectionRefused));
    });
}

#[test]
fn an_address_in_text_resolves_to_itself() {
    on_both(|_, site| async move {
        assert_eq!(site.host.resolve("127.0.0.1", 9092).unwrap(), [([127, 0, 0, 1], 9092).into()]);
    });
}

#[test]
fn sockets_accepted_on_one_thread_are_served_on_another() {
    on_both(|rt, site| async move {
        let (outbox, mut inbox) = mailbox::channel::<ringmill_rt::Socket>(4);
        let echo = |rt: Rt| async move {
            while let Some(socket) = inbox.recv().await {
                let stream = socket.open(&rt);
                rt.spawn(Queue::Requests, async move {
                    let mut bytes = BytesMut::new();
                    while stream.read(&mut bytes, 3).await.unwrap() > 0 {
                        stream.write_all(&bytes.split()).await.unwrap();
                    }
                });
            }
        };
        site.host.spawn(ThreadOptions::named("echo"), echo).unwrap();
        let listener = site.host.bind(any_port(), ListenOptions::default()).unwrap();
        let (address, mut clients) = (listener.address(), Vec::new());
        for _ in 0..20 {
            clients.push(rt.connect(address).await.unwrap());
        }
        let (acceptor, sender) = (listener.open(&rt), outbox.open(&rt));
        for _ in &clients {
            let socket = acceptor.accept().await.unwrap();
            assert!(socket.peer().ip().is_loopback());
            sender.send(socket);
        }

        for (round, client) in clients.iter().cycle().take(200).enumerate() {
            assert_eq!(client.peer(), address);
            let (message, mut reply) = (format!("round {round}"), BytesMut::new());
            client.write_all(message.as_bytes()).await.unwrap();
            while reply.len() < message.len() {
                assert_ne!(client.read(&mut reply, 100).await.unwrap(), 0);
            }
            assert_eq!(reply, message);
        }
    });
}

#[test]
fn data_followed_at_once_by_a_close_is_read_whole_and_then_ends() {
    on_both(|rt, site| async move {
        for length in (1..40).map(|step| step * step) {
            let (client, server) = site.connection(&rt, ListenOptions::default()).await;
            let write = async move { client.write_all(&pattern(length)).await.unwrap() };
            assert_eq!(future::zip(read_to_end(&server), write).await.0, pattern(length));
        }
    });
}

#[test]
fn a_released_stream_goes_on_where_it_stopped_on_another_thread() {
    on_both(|rt, site| async move {
        let (client, server) = site.connection(&rt, ListenOptions::default()).await;
        let (sent, mut first) = (pattern(1000), BytesMut::new());
        client.write_all(&sent[..500]).await.unwrap();
        assert_eq!(server.read(&mut first, 1).await.unwrap(), 1);

        let (socket, (report, rest)) = (server.release(), oneshot::channel());
        let read_on = |rt: Rt| async move { report.send(read_to_end(&socket.open(&rt)).await).unwrap() };
        site.host.spawn(ThreadOptions::named("second"), read_on).unwrap();
        client.write_all(&sent[500..]).await.unwrap();
        drop(client);
        assert_eq!(rest.await.unwrap(), sent[1..]);
    });
}

#[test]
fn a_hang_up_is_seen_while_bytes_remain_unread() {
    on_both(|rt, site| async move {
        let (client, server) = site.connection(&rt, ListenOptions::default()).await;
        assert_eq!(server.try_read(&mut BytesMut::new(), 1).unwrap_err().kind(), ErrorKind::WouldBlock);
        client.write_all(b"last words").await.unwrap();
        assert_eq!(rt.timeout(ms(5), server.hung_up()).await, None);
        drop(client);
        server.hung_up().await;
        assert_eq!(read_to_end(&server).await, "last words");
    });
}

#[test]
fn closing_with_bytes_unread_resets_the_connection() {
    on_both(|rt, site| async move {
        let (client, server) = site.connection(&rt, ListenOptions::default()).await;
        client.write_all(b"unread").await.unwrap();
        future::poll_fn(|cx| server.poll_readable(cx)).await;
        drop(server);
        assert_eq!(client.read(&mut BytesMut::new(), 1).await.unwrap_err().kind(), ErrorKind::ConnectionReset);
    });
}

#[test]
fn a_writer_waits_for_a_peer_that_does_not_read_and_fails_when_it_goes() {
    on_both(|rt, site| async move {
        let (client, server) = site.connection(&rt, small_send_buffer()).await;
        let (chunk, mut written) = (pattern(64 * 1024), 0);
        while let Some(more) = rt.timeout(ms(20), server.write(&chunk, false)).await {
            written += more.unwrap();
            assert!(written < 64 << 20, "the buffers have no bound");
        }
        let write = async {
            loop {
                if let Err(error) = server.write(&chunk, false).await {
                    return error.kind();
                }
            }
        };
        let (error, ()) = future::zip(write, async move { drop(client) }).await;
        assert!(matches!(error, ErrorKind::ConnectionReset | ErrorKind::BrokenPipe));
    });
}

#[test]
fn every_send_path_gets_a_warm_or_cold_file_to_a_slow_reader() {
    for send_path in SEND_PATHS {
        on_both_with(HostOptions { send_path, ..HostOptions::default() }, |rt, site| async move {
            let whole = pattern(1_500_000);
            let file = site.file(&rt, whole.clone()).await;
            for cold in [false, true] {
                if cold {
                    site.make_cold(&rt, &file).await;
                }
                let (client, server) = site.connection(&rt, small_send_buffer()).await;
                let send = async {
                    server.set_cork(true);
                    assert_eq!(server.write(b">", true).await.unwrap(), 1);
                    for (start, end) in [(13, 1000), (1000, whole.len())] {
                        if rt.send_path().copies(end - start) {
                            let mut bytes = BytesMut::new();
                            rt.read(&file, BytePosition(start as u64), end - start, &mut bytes).await.unwrap();
                            server.write_all(&bytes).await.unwrap();
                        } else {
                            send_range(&server, &file, start, end).await;
                        }
                    }
                    server.set_cork(false);
                };
                let receive = async {
                    let mut bytes = BytesMut::new();
                    while bytes.len() < whole.len() - 12 {
                        assert_ne!(client.read(&mut bytes, 40_000).await.unwrap(), 0);
                        rt.sleep(ms(1)).await;
                    }
                    bytes
                };
                assert!(future::zip(send, receive).await.1 == [b">", &whole[13..]].concat());
            }
        });
    }
}

#[test]
fn a_range_is_sent_whole_though_its_file_is_unlinked_and_closed() {
    for send_path in [SendPath::Sendfile, SendPath::Splice] {
        on_both_with(HostOptions { send_path, ..HostOptions::default() }, |rt, site| async move {
            let file = site.file(&rt, pattern(10_000)).await;
            let (client, server) = site.connection(&rt, ListenOptions::default()).await;
            send_range(&server, &file, 0, 5000).await;
            site.on_disk(&rt, |disk, dir| disk.remove_file(&dir.join("data"))).await.unwrap();
            site.file(&rt, vec![0; 10_000]).await;
            send_range(&server, &file, 5000, 10_000).await;
            drop((file, server));
            assert!(read_to_end(&client).await == pattern(10_000));
        });
    }
}

#[test]
fn a_failed_send_says_whether_the_file_or_the_socket_is_at_fault() {
    for send_path in [SendPath::Sendfile, SendPath::Splice] {
        on_both_with(HostOptions { send_path, ..HostOptions::default() }, |rt, site| async move {
            let file = site.file(&rt, pattern(1000)).await;
            let (client, server) = site.connection(&rt, ListenOptions::default()).await;
            assert!(matches!(server.send_file(&file, BytePosition(1000), 1).await, Err(SendError::File(_))));
            drop(client);
            let error = loop {
                if let Err(error) = server.send_file(&file, BytePosition(0), 1000).await {
                    break error;
                }
            };
            assert!(matches!(error, SendError::Socket(_)));
        });
    }
}

#[test]
fn a_threads_end_drops_its_tasks_and_closes_their_sockets() {
    on_both(|rt, site| async move {
        let listener = site.host.bind(any_port(), ListenOptions::default()).unwrap();
        let client = rt.connect(listener.address()).await.unwrap();
        let serve = |rt: Rt| async move {
            let stream = listener.open(&rt).accept().await.unwrap().open(&rt);
            stream.write_all(b"bye").await.unwrap();
            rt.spawn(Queue::Background, async move { stream.hung_up().await });
            rt.sleep(ms(1)).await;
            42
        };
        let thread = site.host.spawn(ThreadOptions::named("server"), serve).unwrap();
        assert_eq!(read_to_end(&client).await, "bye");
        assert!(thread.is_finished());
        assert_eq!(thread.join(), 42);
    });
}
