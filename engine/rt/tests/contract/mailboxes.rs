//! Messages between threads.

use std::sync::Arc;

use ringmill_rt::{ThreadOptions, mailbox};

use crate::both::{ms, on_both};

#[test]
fn messages_keep_their_order_through_overflow_and_end_when_the_sender_goes() {
    on_both(|_, site| async move {
        let (outbox, mut inbox) = mailbox::channel(4);
        let send = |rt| async move {
            let sender = outbox.open(&rt);
            for number in 0..5000 {
                sender.send(number);
                rt.yield_if_needed().await;
            }
            sender.flushed().await;
        };
        site.host.spawn(ThreadOptions::named("sender"), send).unwrap();
        for number in 0..5000 {
            assert_eq!(inbox.recv().await, Some(number));
        }
        assert_eq!(inbox.recv().await, None);
    });
}

#[test]
fn overflow_is_delivered_after_the_last_sender_is_dropped() {
    on_both(|rt, _| async move {
        let (outbox, mut inbox) = mailbox::channel(1);
        let sender = outbox.open(&rt);
        (0..3).for_each(|number| sender.send(number));
        drop(sender);
        for expected in [Some(0), Some(1), Some(2), None] {
            assert_eq!(inbox.recv().await, expected);
        }
    });
}

#[test]
fn a_receiver_that_goes_releases_the_sender_and_its_messages() {
    on_both(|rt, site| async move {
        let ((outbox, mut inbox), message) = (mailbox::channel(2), Arc::new(()));
        let sender = outbox.open(&rt);
        (0..100).for_each(|_| sender.send(message.clone()));
        site.host.spawn(ThreadOptions::named("receiver"), |_| async move { inbox.recv().await.is_some() }).unwrap();
        sender.flushed().await;
        sender.send(message.clone());
        drop(sender);
        while Arc::strong_count(&message) > 1 {
            rt.sleep(ms(1)).await;
        }
    });
}

#[test]
fn a_full_ring_gives_the_message_back_and_a_cancelled_receive_loses_nothing() {
    on_both(|rt, _| async move {
        let (mut outbox, mut inbox) = mailbox::channel(1);
        assert_eq!(rt.timeout(ms(1), inbox.recv()).await, None);
        assert_eq!((outbox.try_send(1), outbox.try_send(2)), (Ok(()), Err(2)));
        assert_eq!(inbox.recv().await, Some(1));
    });
}

/// With one message in flight and no timer running, a single lost wake-up would stop the ring for good.
#[test]
fn a_token_goes_round_many_threads_and_no_wake_up_is_lost() {
    const RELAYS: usize = 5;
    on_both(|rt, site| async move {
        let (first, mut previous) = mailbox::channel::<usize>(1);
        for relay in 0..RELAYS {
            let (outbox, next) = mailbox::channel(1);
            let mut inbox = std::mem::replace(&mut previous, next);
            let pass_on = |rt| async move {
                let sender = outbox.open(&rt);
                while let Some(token) = inbox.recv().await {
                    sender.send(token + 1);
                }
            };
            site.host.spawn(ThreadOptions::named(format!("relay-{relay}")), pass_on).unwrap();
        }
        let (sender, mut inbox) = (first.open(&rt), previous);
        for lap in 0..1000 {
            sender.send(lap);
            assert_eq!(inbox.recv().await, Some(lap + RELAYS));
        }
        drop(sender);
        assert_eq!(inbox.recv().await, None);
    });
}
