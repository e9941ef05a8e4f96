//! One run of the program on one machine: what a simulated `Host` stands for.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::ops::RangeInclusive;
use std::sync::{Arc, MutexGuard};
use std::time::Duration;

use futures_channel::oneshot;
use futures_lite::future;

use super::socket::Bound;
use super::timeline::{Event, Work};
use super::world::{ProcessId, Shared, ThreadStart, World};
use crate::backend::{BoundBackend, LocalFuture, Machine, ThreadJoin, ThreadMain};
use crate::{Disk, ListenOptions, StartError, ThreadOptions};

const CPUS: usize = 4;

#[derive(Clone)]
pub(super) struct Process {
    pub(super) world: Shared<World>,
    pub(super) id: ProcessId,
}

impl Process {
    pub(super) fn is_alive(&self) -> bool {
        self.world.lock().is_alive(self.id)
    }

    /// The way to every effect on disk or network, which is closed to a dead process.
    pub(super) fn enter(&self) -> io::Result<MutexGuard<'_, World>> {
        let world = self.world.lock();
        if world.is_alive(self.id) { Ok(world) } else { Err(io::Error::other("the simulated process has died")) }
    }

    /// Has `run` called after `delay`, unless the process dies first.
    pub(super) fn schedule(&self, delay: &RangeInclusive<Duration>, uses_disk: bool, run: Box<dyn FnOnce() + Send>) {
        if let Ok(mut world) = self.enter() {
            let at = world.timeline.after(delay);
            world.timeline.schedule(at, Event::Work(Work { owner: self.id, uses_disk, run }));
        }
    }

    /// As `schedule`, with a future of the result. The call is made whether or not that is awaited.
    pub(super) fn submit<T: Send + 'static>(
        &self,
        delay: &RangeInclusive<Duration>,
        uses_disk: bool,
        call: impl FnOnce() -> T + Send + 'static,
    ) -> LocalFuture<T> {
        let (sender, result) = oneshot::channel();
        self.schedule(delay, uses_disk, Box::new(move || drop(sender.send(call()))));
        Box::pin(async move {
            match result.await {
                Ok(result) => result,
                Err(_process_died) => future::pending().await,
            }
        })
    }
}

impl Machine for Process {
    fn spawn(&self, options: ThreadOptions, main: ThreadMain) -> Result<ThreadJoin, StartError> {
        let allowed = self.cpus();
        if let Some(cpu) = options.cpu.filter(|cpu| !allowed.contains(cpu)) {
            return Err(StartError::Cpu { cpu, allowed });
        }
        let mut world = self.enter().map_err(StartError::Resources)?;
        world.starting.push(ThreadStart { process: self.clone(), name: options.name, main });
        // A thread's tasks are dropped before anyone can see that it has finished.
        Ok(Box::new(|| {}))
    }

    fn disk(&self) -> Disk {
        Disk::new(Arc::new(self.clone()))
    }

    fn bind(&self, address: SocketAddr, options: ListenOptions) -> io::Result<Box<dyn BoundBackend>> {
        Ok(Box::new(Bound::new(self, address, options)?))
    }

    fn resolve(&self, name: &str, port: u16) -> io::Result<Vec<SocketAddr>> {
        let world = self.world.lock();
        let machine = world.machines.iter().find(|machine| machine.name == name).map(|machine| machine.ip);
        let localhost = (name == "localhost").then_some(IpAddr::from(Ipv4Addr::LOCALHOST));
        match name.parse().ok().or(localhost).or(machine) {
            Some(ip) => Ok(vec![SocketAddr::new(ip, port)]),
            None => Err(io::Error::new(ErrorKind::NotFound, format!("no machine is named {name}"))),
        }
    }

    fn cpus(&self) -> Vec<usize> {
        (0..CPUS).collect()
    }

    fn host_name(&self) -> String {
        self.world.lock().machines[self.id.machine].name.clone()
    }

    fn open_file_limit(&self) -> usize {
        self.world.lock().machines[self.id.machine].descriptors.limit
    }

    fn random_u64(&self) -> u64 {
        self.world.lock().timeline.random_u64()
    }
}
