//! Yielding in a loop whose steps cost less than a look at the clock.

use ringmill_rt::Rt;

const STEPS_PER_LOOK: usize = 32;

pub(crate) struct Pace<'a> {
    rt: &'a Rt,
    steps: usize,
}

impl<'a> Pace<'a> {
    pub(crate) fn new(rt: &'a Rt) -> Self {
        Self { rt, steps: 0 }
    }

    pub(crate) async fn step(&mut self) {
        self.steps += 1;
        if self.steps.is_multiple_of(STEPS_PER_LOOK) {
            self.rt.yield_if_needed().await;
        }
    }
}
