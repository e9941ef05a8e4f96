//! A producer: what it sends next, to whom, and what it does when that fails.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::rc::Rc;
use std::task::{Context, Poll};

use ringmill_wire::ErrorCode;
use tokio::time::MissedTickBehavior;

use super::clock::{self, Alarm};
use super::coordinator::Coordinator;
use super::error::{Fault, LoadError};
use super::produce_link::{Batch, ProduceLink};
use super::schedule::Schedule;
use super::stage::Stage;
use super::transaction::{Step, Transaction};

/// The partitions of one leader.
struct Route {
    link: ProduceLink,
    partitions: Vec<usize>,
    /// Where in `partitions` it began, and how many batches it has sent since.
    first: usize,
    batches: usize,
}

impl Route {
    /// The partition of the batch that comes this many after the next.
    fn partition(&self, ahead: usize) -> usize {
        self.partitions[(self.first + self.batches + ahead) % self.partitions.len()]
    }
}

/// What keeps a producer from sending more.
enum Pause {
    Full,
    Until(u64),
    /// It can go no further before every answer is in.
    Finished,
}

pub(super) struct Producer {
    stage: Rc<Stage>,
    index: usize,
    identity: ringmill_net::client::Producer,
    transactions: Option<(Coordinator, Transaction)>,
    /// Made when it first has to wait.
    alarm: Option<Alarm>,
    routes: Vec<Route>,
    /// Records sent on the present schedule.
    sent: u64,
    next_content: usize,
    /// Whether consumers are to time what it sends.
    is_timed: bool,
    /// Batches to send again, before any new one.
    retries: VecDeque<Batch>,
    /// Why it must find its leaders again. It first waits for the answers that may still come, to keep batches in order.
    fault: Option<Fault>,
    /// Since when it has been waiting with no success.
    failing_since_ns: Option<u64>,
    refused: Vec<(Batch, Fault)>,
    /// Room that is used again and again.
    request: Vec<Batch>,
}

impl Producer {
    /// A producer that is connected to its leaders.
    pub async fn connect(stage: Rc<Stage>, index: usize) -> Result<Self, LoadError> {
        let (transactions, named) = match stage.workload.transaction_records {
            Some(records) => {
                let (coordinator, named) = Coordinator::join(&stage, index).await?;
                let transaction = Transaction::new(coordinator.protocol, records / stage.workload.batch_records);
                (Some((coordinator, transaction)), Some(named))
            }
            None if stage.workload.idempotent => (None, Some(stage.cluster.new_producer().await?)),
            None => (None, None),
        };
        let coordinator = transactions.as_ref().map(|(coordinator, _)| coordinator);
        let find = async || find_routes(&stage, index, coordinator).await;
        let routes = stage.cluster.persist("connect a producer", find).await?;
        let identity = stage.ledger.borrow_mut().enrol(index, named);
        Ok(Self {
            index,
            identity,
            transactions,
            alarm: None,
            routes,
            sent: 0,
            next_content: index % stage.pool.len(),
            is_timed: false,
            retries: VecDeque::new(),
            fault: None,
            failing_since_ns: None,
            request: Vec::new(),
            refused: Vec::new(),
            stage,
        })
    }

    /// Sends all that a schedule asks of it, and waits for the answers.
    pub async fn run(mut self, schedule: Rc<Schedule>, is_timed: bool) -> Result<Self, LoadError> {
        (self.sent, self.is_timed) = (0, is_timed);
        let mut watch = tokio::time::interval(self.stage.workload.request_timeout() / 4);
        watch.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            poll_fn(|cx| {
                while watch.poll_tick(cx).is_ready() {
                    self.drop_silent_routes();
                }
                self.poll_work(cx, &schedule)
            })
            .await?;
            if let Some(fault) = self.fault.take() {
                self.recover(fault).await?;
            } else if !self.step_transaction().await? {
                return Ok(self);
            }
        }
    }

    /// Says whether there was anything to ask of a coordinator.
    async fn step_transaction(&mut self) -> Result<bool, LoadError> {
        let Some((coordinator, transaction)) = &mut self.transactions else { return Ok(false) };
        match transaction.take_step() {
            None => return Ok(false),
            Some(Step::Add(partitions)) => coordinator.add(&self.stage, self.identity, &partitions).await?,
            Some(Step::Commit { began_ns }) => {
                let asked_ns = clock::now_ns();
                let next = coordinator.commit(&self.stage, self.identity).await?;
                self.stage.meter.borrow_mut().commit(coordinator.protocol, began_ns, asked_ns, clock::now_ns());
                self.identity = self.stage.ledger.borrow_mut().enrol(self.index, Some(next));
            }
        }
        // That wait was not the generator's own delay.
        self.alarm.iter_mut().for_each(Alarm::forget);
        Ok(true)
    }

    /// Is ready when nothing is in flight, and there is either a fault or no more to send.
    fn poll_work(&mut self, cx: &mut Context<'_>, schedule: &Schedule) -> Poll<Result<(), LoadError>> {
        loop {
            self.take_answers(cx);
            let pause = if self.fault.is_some() { Pause::Finished } else { self.send_due(schedule) };
            if matches!(pause, Pause::Finished) {
                self.routes.iter_mut().for_each(|route| route.link.send_barrier());
            }
            if self.flush(cx) {
                continue;
            }
            match (pause, &mut self.alarm) {
                (Pause::Until(_), alarm @ None) => {
                    *alarm = Some(Alarm::new().map_err(|error| LoadError::cannot("make a timer", error))?);
                }
                (Pause::Until(due_ns), Some(alarm)) => match alarm.poll_at(cx, due_ns) {
                    Poll::Ready(rung) => rung.map_err(|error| LoadError::cannot("set a timer", error))?,
                    Poll::Pending => return Poll::Pending,
                },
                (Pause::Finished, _) if self.routes.iter().all(|route| route.link.in_flight() == 0) => {
                    return Poll::Ready(Ok(()));
                }
                _ => return Poll::Pending,
            }
        }
    }

    fn take_answers(&mut self, cx: &mut Context<'_>) {
        for index in (0..self.routes.len()).rev() {
            while let Poll::Ready(answer) = self.routes[index].link.poll_answer(cx, &self.stage, &mut self.refused) {
                if let Err(fault) = answer {
                    self.drop_route(index, fault);
                    break;
                }
                if self.refused.is_empty() && self.fault.is_none() {
                    self.failing_since_ns = None;
                }
            }
        }
        for (batch, fault) in std::mem::take(&mut self.refused) {
            self.take_back(batch);
            self.note(fault);
        }
    }

    fn send_due(&mut self, schedule: &Schedule) -> Pause {
        let (stage, now_ns) = (&*self.stage, clock::now_ns());
        let workload = &stage.workload;
        while let Some(batch) = self.retries.front().copied() {
            let route = self.routes.iter_mut().find(|route| route.partitions.contains(&batch.partition));
            let Some(route) = route.filter(|route| route.link.in_flight() < workload.in_flight) else {
                return Pause::Full;
            };
            if route.link.throttled_until_ns > now_ns {
                return Pause::Until(route.link.throttled_until_ns);
            }
            route.link.send(stage, self.identity, &[batch], now_ns);
            self.retries.pop_front();
        }
        // The leader whose partitions have had the least is next, so that all get the same.
        while let Some(route) = self.routes.iter_mut().min_by_key(|route| route.batches / route.partitions.len()) {
            let mut transaction = self.transactions.as_mut().map(|(_, transaction)| transaction);
            let room = transaction.as_ref().map_or(usize::MAX, |transaction| transaction.room());
            let batches = workload.request_batches.min(route.partitions.len()).min(room);
            // A transaction is filled even after the schedule's end, so that every commit is of the same size.
            let overtime_ns = transaction.as_ref().is_some_and(|transaction| transaction.is_open()).then_some(now_ns);
            let records = (batches * workload.batch_records) as u64;
            let due_ns = match schedule.due_ns(self.index, self.sent, records, now_ns).or(overtime_ns) {
                None => break,
                Some(_) if batches == 0 => break,
                Some(_) if route.link.in_flight() >= workload.in_flight => return Pause::Full,
                Some(due_ns) if due_ns.max(route.link.throttled_until_ns) > now_ns => {
                    return Pause::Until(due_ns.max(route.link.throttled_until_ns));
                }
                Some(_) if now_ns >= route.link.good_until_ns => {
                    self.fault = Some(Fault::SessionEnding);
                    break;
                }
                Some(due_ns) => due_ns,
            };
            let partitions = (0..batches).map(|ahead| route.partition(ahead));
            if transaction.as_mut().is_some_and(|transaction| !transaction.admit(partitions, due_ns)) {
                break;
            }
            // It was free to send and waited only for the clock, so any delay is the generator's own.
            if self.alarm.as_ref().is_some_and(|alarm| alarm.was_set_for(due_ns)) {
                stage.meter.borrow_mut().delay(now_ns - due_ns);
            }
            self.request.clear();
            for _ in 0..batches {
                let (partition, mut ledger) = (route.partition(0), stage.ledger.borrow_mut());
                let number = ledger.send(self.index, partition, self.is_timed.then_some(due_ns));
                let in_epoch =
                    transaction.is_some().then(|| ledger.number_in_epoch(self.index, partition, self.identity));
                let sequence = ledger.sequence(in_epoch.unwrap_or(number));
                self.request.push(Batch { partition, number, sequence, content: self.next_content, due_ns });
                self.next_content = (self.next_content + 1) % stage.pool.len();
                route.batches += 1;
            }
            route.link.send(stage, self.identity, &self.request, now_ns);
            self.sent += records;
            schedule.spend(records, self.request.iter().map(|batch| stage.pool[batch.content].size() as u64).sum());
        }
        Pause::Finished
    }

    /// Says whether that changed what there is to do.
    fn flush(&mut self, cx: &mut Context<'_>) -> bool {
        let mut has_changed = false;
        for index in (0..self.routes.len()).rev() {
            match self.routes[index].link.flush(cx) {
                Ok(false) => continue,
                // With acks=0, a write is all the success that there is.
                Ok(true) => self.failing_since_ns = None,
                Err(fault) => self.drop_route(index, fault),
            }
            has_changed = true;
        }
        has_changed
    }

    fn drop_silent_routes(&mut self) {
        for index in (0..self.routes.len()).rev() {
            let since_ns = self.routes[index].link.waiting_since_ns();
            if since_ns.is_some_and(|since_ns| clock::since(since_ns) >= self.stage.workload.request_timeout()) {
                self.failing_since_ns = self.failing_since_ns.or(since_ns);
                self.drop_route(index, Fault::TimedOut);
            }
        }
    }

    fn drop_route(&mut self, index: usize, fault: Fault) {
        self.routes.swap_remove(index).link.into_unanswered().into_iter().for_each(|batch| self.take_back(batch));
        self.note(fault);
    }

    /// A batch that failed may be in the log all the same, so only an idempotent producer can send it again.
    fn take_back(&mut self, batch: Batch) {
        if self.stage.workload.idempotent {
            self.retries.push_back(batch);
        } else {
            self.stage.ledger.borrow_mut().abandon(self.index, batch.partition, batch.number);
        }
    }

    fn note(&mut self, fault: Fault) {
        let is_waiting = self.fault.as_ref().is_some_and(Fault::is_concurrent);
        // The batches behind one that must wait are out of order.
        if fault.is_concurrent() || (is_waiting && fault.is(ErrorCode::OutOfOrderSequenceNumber)) {
            self.fault.get_or_insert(fault);
            return;
        }
        self.stage.meter.borrow_mut().count_error(&fault);
        if self.fault.is_none() || is_waiting || !fault.is_retriable() {
            self.fault = Some(fault);
        }
    }

    async fn recover(&mut self, mut fault: Fault) -> Result<(), LoadError> {
        let failing_since_ns = *self.failing_since_ns.get_or_insert_with(clock::now_ns);
        self.retries.make_contiguous().sort_by_key(|batch| batch.number);
        // The delay that follows is not the generator's own.
        self.alarm.iter_mut().for_each(Alarm::forget);
        if fault.is_concurrent() {
            return self.stage.cluster.back_off("produce", &fault, failing_since_ns).await;
        }
        self.routes.clear();
        let coordinator = self.transactions.as_ref().map(|(coordinator, _)| coordinator);
        while self.routes.is_empty() {
            self.stage.cluster.back_off("produce", &fault, failing_since_ns).await?;
            match find_routes(&self.stage, self.index, coordinator).await {
                Ok(routes) => self.routes = routes,
                Err(next) => fault = next,
            }
        }
        Ok(())
    }
}

async fn find_routes(stage: &Stage, producer: usize, coordinator: Option<&Coordinator>) -> Result<Vec<Route>, Fault> {
    let (workload, mut routes) = (&stage.workload, Vec::new());
    let is_its = |partition| !workload.own_partitions || partition % workload.writers() == producer;
    for (address, led) in stage.cluster.routes(is_its).await? {
        let partitions: Vec<_> = led.into_iter().map(|(partition, _)| partition).collect();
        let link = ProduceLink::new(stage.cluster.open(&address).await?, coordinator);
        // Producers start apart, or they would all go round the partitions in step.
        routes.push(Route { link, first: producer * partitions.len() / workload.writers(), partitions, batches: 0 });
    }
    Ok(routes)
}
