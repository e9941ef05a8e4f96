//! A running cluster, as the commands see it: through the Kafka protocol alone, blocking, and always with a deadline.
//!
//! [`Remote::call`] is one attempt, [`Remote::persist`] repeats attempts while their [`Fault`] is a passing one, and
//! [`Remote::ask`] is the two together. [`Fault::during`] makes the `Failure` that the person reads.

mod configs;
mod denial;
mod fault;
mod links;
mod offsets;
mod output;
mod snapshot;
mod target;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use ringmill_net::client::requests::{self, text};
use ringmill_security::ClientSecurity;
use ringmill_wire::messages::{FindCoordinatorRequest, MetadataResponse};
use ringmill_wire::{Api, ApiKey, BrokerId, ErrorCode, Principal};

pub(super) use self::configs::{Resource, Setting};
use self::denial::Denial;
pub(super) use self::fault::{Fault, check, only};
use self::links::Links;
pub(super) use self::offsets::{Isolation, Place};
pub(super) use self::output::{Output, counted, listed, numbers, or_dash};
pub(super) use self::snapshot::{Broker, Cluster, Move, Partition, Topic};
pub(super) use self::target::{Address, Target, parse_timeout};
use super::Failure;

const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);
/// An attempt gets at least this long, if the timeout allows, so that the last one fails for a reason of its own.
const SHORTEST_ATTEMPT: Duration = Duration::from_secs(1);
/// How long to wait for what a command can do without.
pub(super) const GLANCE: Duration = Duration::from_secs(3);

/// Whom a request is for.
#[derive(Clone, Copy)]
pub(super) enum To<'a> {
    /// Any broker, which is the same one for as long as it answers. Brokers pass on what is for the controller.
    Any,
    Broker(BrokerId),
    /// The coordinator of this group.
    Coordinator(&'a str),
}

/// A cluster that has been reached.
pub(super) struct Remote {
    links: Links,
    bootstrap: Vec<Address>,
    /// The live brokers, as last heard. One that fails to answer is forgotten, since it may come back elsewhere.
    addresses: BTreeMap<BrokerId, Address>,
    /// Whom [`To::Any`] means, and whether it has just let us down.
    favourite: (Address, bool),
    timeout: Duration,
    /// That of the outermost [`Self::persist`] under way.
    deadline: Option<Instant>,
    /// What was sent last, which is what a denial is about.
    last_api: ApiKey,
}

impl Remote {
    fn open(bootstrap: Vec<Address>, security: ClientSecurity, timeout: Duration) -> Result<Self, Failure> {
        let (has_tls, has_login) = (security.tls.is_some(), security.login.is_some());
        let mut links = Links::new(security).map_err(|error| {
            Failure::new(format_args!("cannot set up the network: {error}"), "check the limit on open files")
        })?;
        let unreached = |fault: Fault| {
            let help = match (&fault, fault.is_rebuff()) {
                (Fault::Rejected { help, .. }, _) => help,
                (_, true) if has_tls => "check that this Kafka listener has TLS, and whether it wants a certificate",
                (_, true) => {
                    "if this Kafka listener has TLS, give --command-config a file with security.protocol=SSL or SASL_SSL"
                }
                (_, false) => "check that a broker runs there, or name one with --bootstrap-server HOST:PORT",
            };
            Failure::new(format_args!("cannot reach the cluster: {fault}"), help)
        };
        let favourite = (links.reach_any(&bootstrap, timeout).map_err(unreached)?, false);
        let (addresses, last_api) = (BTreeMap::new(), ApiKey::ApiVersions);
        let mut remote = Self { links, bootstrap, addresses, favourite, timeout, deadline: None, last_api };
        // A listener with SASL greets anyone, and hangs up at the first real request. Once may be a broker's stop.
        let mut rebuffs = 0;
        let reached = remote.persist(|remote| {
            let answer = remote.metadata(Some(&[]));
            rebuffs += usize::from(answer.as_ref().is_err_and(Fault::is_rebuff));
            if rebuffs < 2 || has_login {
                return answer;
            }
            Err(Fault::Rejected {
                address: remote.favourite.0.clone(),
                cause: "it hangs up after its greeting, as a listener does that wants a login".to_owned(),
                help: "give --command-config a file with security.protocol=SASL_PLAINTEXT or SASL_SSL, \
                       sasl.mechanism and sasl.jaas.config",
            })
        });
        reached.map_err(|fault| fault.during("reach the cluster"))?;
        Ok(remote)
    }

    /// Says what was denied, if this fault of the last request is a denial. [`Self::persist`] does so by itself.
    pub(super) fn explain(&self, fault: Fault) -> Fault {
        let Fault::Refused(error) = &fault else { return fault };
        let principal = match self.links.security() {
            ClientSecurity { login: Some(login), .. } => login.principal(),
            ClientSecurity { tls: Some(_), .. } => None,
            _ => Some(Principal::anonymous()),
        };
        Denial::of(self.last_api, error.code, principal).map_or(fault, Fault::Denied)
    }

    /// What `--timeout` says.
    pub(super) fn timeout(&self) -> Duration {
        self.timeout
    }

    /// For a request's `timeout_ms`: short enough that the broker's own reason arrives before we stop listening.
    pub(super) fn timeout_ms(&self) -> i32 {
        (self.attempt_limit().as_millis() * 3 / 4).try_into().unwrap_or(i32::MAX).max(1)
    }

    /// Sends a request, and sends it again for as long as it, or what `read` makes of the answer, has a passing fault.
    pub(super) fn ask<R: Api + Clone, T>(
        &mut self,
        to: To<'_>,
        request: &R,
        mut read: impl FnMut(R::Response) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        self.persist(|remote| read(remote.call(to, request)?))
    }

    /// Repeats `attempt` until it succeeds, has a lasting fault, or runs out of time.
    pub(super) fn persist<T>(&mut self, attempt: impl FnMut(&mut Self) -> Result<T, Fault>) -> Result<T, Fault> {
        self.persist_for(self.timeout, attempt)
    }

    /// As [`Self::persist`], for no longer than `patience`. It bounds all that `attempt` calls, too.
    pub(super) fn persist_for<T>(
        &mut self,
        patience: Duration,
        mut attempt: impl FnMut(&mut Self) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let (outer, own) = (self.deadline, Instant::now() + patience.min(self.timeout));
        let (deadline, mut pause) = (outer.map_or(own, |outer| outer.min(own)), FIRST_PAUSE);
        self.deadline = Some(deadline);
        let outcome = loop {
            match attempt(self) {
                Err(fault) if fault.is_passing() && Instant::now() + pause < deadline => {
                    // A broker that is cut off from the quorum answers, but can get nothing done.
                    self.favourite.1 |= fault.code() == Some(ErrorCode::RequestTimedOut);
                    std::thread::sleep(pause);
                    pause = (pause * 2).min(LONGEST_PAUSE);
                }
                outcome => break outcome,
            }
        };
        self.deadline = outer;
        outcome.map_err(|fault| self.explain(fault))
    }

    /// Waits a moment for a change that was made to show, so that the next command sees it. Kafka's brokers hear of a
    /// change after they answer for it. The change stands whether it shows or not.
    pub(super) fn await_effect(&mut self, mut shows: impl FnMut(&mut Self) -> Result<bool, Fault>) {
        let not_yet = || ErrorCode::LeaderNotAvailable.into();
        let _ = self.persist_for(GLANCE, |remote| shows(remote)?.then_some(()).ok_or_else(not_yet));
    }

    /// One attempt. The answer's error codes are left to the caller: see [`check`].
    pub(super) fn call<R: Api + Clone>(&mut self, to: To<'_>, request: &R) -> Result<R::Response, Fault> {
        self.call_with(to, |_| request.clone())
    }

    /// One attempt, with a request whose layout depends on the version.
    pub(super) fn call_with<R: Api>(
        &mut self,
        to: To<'_>,
        request: impl FnOnce(i16) -> R,
    ) -> Result<R::Response, Fault> {
        let address = self.locate(to)?;
        self.last_api = R::API_KEY;
        let answer = only(self.links.exchange(vec![(address, request)], self.attempt_limit()))?;
        answer.inspect_err(|fault| self.avoid(fault))
    }

    /// One attempt at each of several brokers, all at once.
    pub(super) fn call_each<R: Api>(
        &mut self,
        requests: BTreeMap<BrokerId, R>,
    ) -> BTreeMap<BrokerId, Result<R::Response, Fault>> {
        let all_known = requests.keys().all(|id| self.addresses.contains_key(id));
        let unlocated = if all_known { None } else { self.metadata(Some(&[])).err() };
        self.last_api = R::API_KEY;
        let (mut answers, mut ids, mut located) = (BTreeMap::new(), Vec::new(), Vec::new());
        for (id, request) in requests {
            if let Some(address) = self.addresses.get(&id) {
                ids.push(id);
                located.push((address.clone(), move |_| request));
            } else {
                answers.insert(id, Err(unlocated.clone().unwrap_or(Fault::Absent(id))));
            }
        }
        for (id, answer) in ids.into_iter().zip(self.links.exchange(located, self.attempt_limit())) {
            answers.insert(id, answer.inspect_err(|fault| self.avoid(fault)));
        }
        answers
    }

    /// Half of the timeout, which leaves time to ask another broker when one hangs.
    fn attempt_limit(&self) -> Duration {
        let left = self.deadline.map_or(self.timeout, |deadline| deadline.saturating_duration_since(Instant::now()));
        left.min(self.timeout / 2).max(SHORTEST_ATTEMPT.min(self.timeout))
    }

    fn locate(&mut self, to: To<'_>) -> Result<Address, Fault> {
        match to {
            To::Any => self.any_address(),
            To::Broker(id) => {
                if !self.addresses.contains_key(&id) {
                    self.metadata(Some(&[]))?;
                }
                self.addresses.get(&id).cloned().ok_or(Fault::Absent(id))
            }
            To::Coordinator(group) => {
                let request = FindCoordinatorRequest::default().with_coordinator_keys(vec![text(group)]);
                let found = only(self.call(To::Any, &request)?.coordinators)?;
                check(found.error_code, found.error_message.as_deref())?;
                Ok(Address::advertised(&found.host, found.port))
            }
        }
    }

    fn any_address(&mut self) -> Result<Address, Fault> {
        if let (last, true) = &self.favourite {
            let known = self.addresses.values().filter(|address| !self.bootstrap.contains(address));
            let mut candidates: Vec<_> = self.bootstrap.iter().chain(known).cloned().collect();
            // They take turns, and the one that failed comes last.
            let next = candidates.iter().position(|address| address == last).map_or(0, |place| place + 1);
            candidates.rotate_left(next);
            self.favourite = (self.links.reach_any(&candidates, self.attempt_limit())?, false);
        }
        Ok(self.favourite.0.clone())
    }

    fn avoid(&mut self, fault: &Fault) {
        let Fault::Unreachable(tried) = fault else { return };
        for (failed, _) in tried {
            self.favourite.1 |= self.favourite.0 == *failed;
            self.addresses.retain(|_, address| address != failed);
        }
    }

    /// One attempt at Metadata, which also tells where the brokers are now.
    fn metadata(&mut self, topics: Option<&[&str]>) -> Result<MetadataResponse, Fault> {
        let response = self.call(To::Any, &requests::metadata(topics))?;
        check(response.error_code, None)?;
        let brokers = response.brokers.iter();
        self.addresses =
            brokers.map(|one| (BrokerId(one.node_id.0), Address::advertised(&one.host, one.port))).collect();
        Ok(response)
    }
}
