use std::time::Duration;

use ringmill_cluster::TopicToDelete;
use ringmill_wire::{LeaderEpoch, TopicId};

use super::*;

/// Submits everything before the loop starts, and returns what was published and answered, in order.
fn transcript(node: &Node, requests: Vec<ControllerRequest>) -> Vec<String> {
    let (options, machine) = (node.options(), node.machine.clone());
    let events = Rc::new(RefCell::new(Vec::new()));
    let note = {
        let events = events.clone();
        move |event: String| events.borrow_mut().push(event)
    };
    let ran = node.sim.block_on(&node.machine, |rt| async move {
        let shard = ControllerShard::open(&rt, options).await?;
        machine.reset_counts();
        for (n, request) in requests.into_iter().enumerate() {
            let note = note.clone();
            shard.queue().submit(request, move |_| note(format!("answer {n}")));
        }
        shard.queue().stop();
        shard.queue().submit(create("late"), |_| panic!("a request after the stop was served"));
        let syncs = || machine.disk_counts(|_| true).syncs;
        shard.run(|delta| note(format!("{} changed after {} sync", delta.changed.len(), syncs()))).await
    });
    ran.unwrap().unwrap();
    events.take()
}

#[test]
fn only_the_first_start_founds_a_cluster() {
    let node = Node::new(1);
    let (image, founded) = node.open().unwrap();
    assert!(founded);
    assert_eq!(node.open().unwrap(), (image, false));
}

#[test]
fn a_directory_that_exists_but_is_empty_is_founded() {
    let node = Node::new(1);
    node.machine.host().disk().create_dir(Path::new(DIR)).unwrap();
    assert!(node.open().unwrap().1);
}

#[test]
fn a_restart_keeps_topics_and_raises_their_leader_epochs() {
    let node = Node::with_topics(1, &["a"]);
    let state =
        || node.published.borrow().topic("a").map(|topic| (topic.id(), topic.partition(0).unwrap().leader_epoch));
    let (id, epoch) = state().unwrap();
    assert_eq!(epoch, LeaderEpoch(0));

    node.run(vec![]).unwrap().unwrap();
    assert_eq!(state(), Some((id, LeaderEpoch(1))));
}

#[test]
fn waiting_requests_share_one_sync_and_even_a_refusal_follows_their_delta() {
    let events = transcript(&Node::with_topics(1, &[]), vec![create("a"), create("a"), create("b")]);
    assert_eq!(events, ["2 changed after 1 sync", "answer 0", "answer 1", "answer 2"]);
}

#[test]
fn a_request_that_changes_nothing_publishes_nothing() {
    assert_eq!(transcript(&Node::with_topics(1, &["a"]), vec![create("a")]), ["answer 0"]);
}

#[test]
fn a_batch_too_large_for_one_append_is_answered_in_full() {
    let names = (0..3).map(|n| format!("t{n}"));
    let wide = |name| ControllerRequest::CreateTopics {
        topics: vec![NewTopic { partitions: 10_000, ..NewTopic::with_defaults(name) }],
        validate_only: false,
    };
    let events = transcript(&Node::with_topics(1, &[]), names.map(wide).chain([create("last")]).collect());
    assert_eq!(events.iter().filter(|event| event.contains("changed")).count(), 2);
    assert_eq!(events.iter().filter(|event| event.contains("answer")).count(), 4);
}

#[test]
fn the_log_stays_small_however_long_its_history() {
    let node = Node::with_topics(1, &["kept"]);
    let delete = ControllerRequest::DeleteTopics(vec![TopicToDelete { name: Some("a".into()), id: TopicId::ZERO }]);
    node.run((0..300).flat_map(|_| [create("a"), delete.clone()]).collect()).unwrap().unwrap();

    assert!(node.log().unwrap().len() < store::MIN_APPENDED_BYTES + 16 * 1024);
    assert_eq!(node.open().unwrap().0, node.published.take());
}

#[test]
fn an_idle_controller_is_never_woken() {
    let node = Node::new(1);
    let options = node.options();
    let polls = node.sim.block_on(&node.machine, |rt| async move {
        let mut running = Box::pin(ControllerShard::open(&rt, options).await.unwrap().run(drop));
        let polls = Rc::new(RefCell::new(0));
        let counter = polls.clone();
        rt.spawn(
            ringmill_rt::Queue::Requests,
            future::poll_fn(move |cx| {
                *counter.borrow_mut() += 1;
                running.as_mut().poll(cx).map(Result::unwrap)
            }),
        );
        rt.sleep(Duration::from_secs(60)).await;
        polls.take()
    });
    assert_eq!(polls, Some(1));
}
