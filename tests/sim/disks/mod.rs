//! Data directories that fail or fill up, and replicas that move between them.

mod failures;
mod relocation;
mod room;

use ringmill_wire::BrokerId;

const ONE: BrokerId = BrokerId(1);
const TWO: BrokerId = BrokerId(2);
