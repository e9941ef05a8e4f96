//! With every client gone, each transaction must end and each group must empty. Then no coordinator writes any more.

use std::collections::BTreeSet;

use ringmill_net::client::requests::text;
use ringmill_wire::ErrorCode;
use ringmill_wire::messages::{DescribeTransactionsRequest, ListGroupsRequest, TransactionalId};

use super::PATIENCE;
use crate::campaign::run::Run;
use crate::campaign::workload::transactional_id;
use crate::harness::{ClusterClient, Target, checked, millis};

pub(super) async fn demand_quiet(run: &Run) {
    let (deadline, mut client) = (run.world.rt.now() + PATIENCE, run.cluster.client());
    loop {
        // A request that has just arrived needs a moment to show.
        run.world.sleep(millis(100)).await;
        let busy = [open_transactions(run, &mut client).await, live_groups(run, &mut client).await].concat();
        if busy.is_empty() {
            break;
        }
        assert!(run.world.rt.now() < deadline, "{PATIENCE:?} after the last client has gone, {}", busy.join(", "));
    }
    for group in [&run.readers, &run.workers] {
        group.history.borrow_mut().quiet_since = Some(run.tick());
    }
}

async fn open_transactions(run: &Run, client: &mut ClusterClient) -> Vec<String> {
    let numbers: BTreeSet<_> = run.transactions.borrow().disturbances.iter().map(|it| it.id).collect();
    let ids: Vec<_> = numbers.into_iter().map(|number| TransactionalId(text(&transactional_id(number)))).collect();
    let Some(any) = ids.first().cloned() else { return Vec::new() };
    let request = DescribeTransactionsRequest::default().with_transactional_ids(ids);
    let described = client.retry(Target::TransactionCoordinator(&any), async |client| {
        let mut states = client.call(&request).await?.transaction_states;
        states.retain(|state| run.is_lossless() || state.error_code != ErrorCode::TransactionalIdNotFound.code());
        states.iter().try_for_each(|state| checked(state.error_code)).map(|()| states)
    });
    let states = described.await.expect("every transactional id is known").into_iter();
    let open =
        states.filter(|it| !["Empty", "CompleteCommit", "CompleteAbort"].contains(&it.transaction_state.as_str()));
    open.map(|it| format!("the transaction of {} is {}", it.transactional_id.0, it.transaction_state)).collect()
}

async fn live_groups(run: &Run, client: &mut ClusterClient) -> Vec<String> {
    let listed = client.retry(Target::Coordinator(run.workers.name), async |client| {
        let answer = client.call(&ListGroupsRequest::default()).await?;
        checked(answer.error_code).map(|()| answer.groups)
    });
    let live = listed.await.unwrap().into_iter().filter(|group| group.group_state.as_str() != "Empty");
    live.map(|group| format!("the group {} is {}", group.group_id.0, group.group_state)).collect()
}
