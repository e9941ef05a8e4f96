//! Decides which brokers are dead. Every controller listens, so that a new one restarts no clock; the active one judges.
//!
//! A broker is dead at once if its links have closed and its port refuses a connection. A closed link alone proves
//! nothing, as proxies and firewalls close them too. Otherwise it is dead after a session timeout of silence.

use std::collections::BTreeMap;
use std::time::Duration;

use ringmill_wire::BrokerId;

use super::links::Peer;
use super::{TICKS_TO_DIAL, Timing, retry_wait};
use crate::BrokerEpoch;

/// Each false alarm adds a quarter to a broker's timeout, up to this many times.
const MAX_FALSE_ALARMS: u32 = 4;
/// They are forgiven after this long without another.
const MEMORY: Duration = Duration::from_secs(60);

pub(super) type Registered = (BrokerId, BrokerEpoch);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    /// Try its port.
    Probe,
    /// Its process has ended.
    Gone,
    /// It has been silent for this long.
    Silent(Duration),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Port {
    /// It is to be tried then, if the broker has no link by then.
    Due(Duration),
    Trying,
    Refused,
}

/// One start of one broker.
struct Watch {
    epoch: BrokerEpoch,
    heard: Duration,
    session: Duration,
    port: Port,
    /// When it was first found to have no link.
    unlinked: Option<Duration>,
    /// When it was last found dead. A late request may bring it back after that, so the verdict is given again.
    condemned: Option<Duration>,
    false_alarms: u32,
    last_false_alarm: Duration,
}

pub(super) struct Detector {
    timing: Timing,
    watches: BTreeMap<BrokerId, Watch>,
    /// When this node last failed to hear a majority of the voters. Silence before that may have been its own fault.
    last_deaf: Duration,
    /// When there is next something to judge, ticks apart.
    pub(super) due: Option<Duration>,
}

impl Detector {
    pub(super) fn new(timing: Timing) -> Self {
        Self { timing, watches: BTreeMap::new(), last_deaf: Duration::ZERO, due: None }
    }

    pub(super) fn handle_heard(&mut self, now: Duration, peer: &Peer) {
        let Some(epoch) = peer.pulse.broker_epoch else { return };
        let session = self.timing.session.max(peer.identity.session_timeout);
        let Some(watch) = self.watch(now, (peer.identity.node, epoch)) else { return };
        // One that comes back much later really was away.
        if watch.condemned.is_some() && now - watch.heard < 2 * watch.timeout(now) {
            watch.false_alarms = (watch.remembered_false_alarms(now) + 1).min(MAX_FALSE_ALARMS);
            watch.last_false_alarm = now;
        }
        (watch.heard, watch.session, watch.port) = (now, session, Port::Due(now));
        (watch.unlinked, watch.condemned) = (None, None);
    }

    pub(super) fn handle_probed(&mut self, now: Duration, broker: Registered, was_refused: bool) {
        let Some(watch) = self.watch(now, broker).filter(|watch| watch.port == Port::Trying) else { return };
        let wait = retry_wait(now - watch.unlinked.unwrap_or(now));
        watch.port = if was_refused { Port::Refused } else { Port::Due(now + wait) };
        self.look_again(now);
    }

    pub(super) fn handle_deafness(&mut self, now: Duration) {
        self.last_deaf = now;
    }

    pub(super) fn take_office(&mut self, now: Duration) {
        self.watches.values_mut().for_each(|watch| watch.condemned = None);
        self.look_again(now);
    }

    pub(super) fn look_again(&mut self, now: Duration) {
        self.due = Some(now);
    }

    /// Judges the brokers that are not fenced, each given with whether it has a link.
    pub(super) fn judge(&mut self, now: Duration, brokers: &[(Registered, bool)]) -> Vec<(Registered, Verdict)> {
        let listened = now - self.last_deaf;
        let is_quiet = |watch: &mut Watch| now - watch.heard > watch.timeout(now) / 2;
        let quiet = brokers.iter().filter(|(broker, _)| self.watch(now, *broker).is_some_and(is_quiet)).count();
        // If most brokers fall silent together, the fault is likelier to lie here.
        let patience = if quiet >= 2 && 2 * quiet > brokers.len() { 2 } else { 1 };

        let (mut verdicts, mut due) = (Vec::new(), Vec::new());
        for &(broker, is_linked) in brokers {
            let is_open = |watch: &&mut Watch| watch.condemned.is_none_or(|since| now - since >= watch.session);
            let Some(watch) = self.watch(now, broker).filter(is_open) else { continue };
            let silence = now - watch.heard;
            let verdict = match watch.port {
                Port::Refused if !is_linked => Verdict::Gone,
                _ if silence.min(listened) >= patience * watch.timeout(now) => Verdict::Silent(silence),
                Port::Due(at) if !is_linked && at <= now => Verdict::Probe,
                Port::Due(at) if !is_linked => {
                    due.push(at);
                    continue;
                }
                _ => continue,
            };
            if verdict == Verdict::Probe {
                watch.unlinked.get_or_insert(now);
                watch.port = Port::Trying;
            } else {
                watch.condemned = Some(now);
            }
            verdicts.push((broker, verdict));
        }
        self.due = due.into_iter().min();
        verdicts
    }

    /// The watch on this start of a broker, unless a later start is known.
    fn watch(&mut self, now: Duration, (broker, epoch): Registered) -> Option<&mut Watch> {
        let new = Watch {
            epoch,
            heard: now,
            session: self.timing.session,
            port: Port::Due(now + self.timing.tick * TICKS_TO_DIAL),
            unlinked: None,
            condemned: None,
            false_alarms: 0,
            last_false_alarm: now,
        };
        if self.watches.get(&broker).is_none_or(|watch| watch.epoch < epoch) {
            self.watches.insert(broker, new);
        }
        self.watches.get_mut(&broker).filter(|watch| watch.epoch == epoch)
    }
}

impl Watch {
    fn remembered_false_alarms(&self, now: Duration) -> u32 {
        if now - self.last_false_alarm < MEMORY { self.false_alarms } else { 0 }
    }

    fn timeout(&self, now: Duration) -> Duration {
        self.session + self.session / 4 * self.remembered_false_alarms(now)
    }
}
