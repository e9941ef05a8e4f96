//! The log, tested through its public interface: in the simulation, and on the real disk where that is the point.

mod cancellation;
mod cleaning;
mod crashes;
mod damage;
mod disk_faults;
mod golden;
mod indexes;
mod model;
mod producers;
mod random;
mod real_disk;
mod replica;
mod resources;
mod rig;
mod rolling;
mod transactions;
