//! The periodic work on every log of a shard: checkpoints, and forgetting idle producers.

use std::rc::Rc;
use std::time::Duration;

use crate::Shard;

const MIN_INTERVAL: Duration = Duration::from_millis(100);
const MAX_EXPIRY_INTERVAL: Duration = Duration::from_secs(600);

impl Shard {
    /// Forgets the producers that have gone quiet.
    pub(crate) async fn expire_producers_periodically(self: Rc<Self>) {
        // The first wait must go by the stored configs too.
        self.started().await;
        loop {
            self.rt().sleep(self.config().producer_id_expiration.clamp(MIN_INTERVAL, MAX_EXPIRY_INTERVAL)).await;
            let expiration_ms = i64::try_from(self.config().producer_id_expiration.as_millis()).unwrap_or(i64::MAX);
            for partition in self.online_partitions() {
                partition.log.expire_producers(self.rt().unix_ms().saturating_sub(expiration_ms));
                self.rt().yield_if_needed().await;
            }
        }
    }

    /// Keeps recovery after a crash short.
    pub(crate) async fn checkpoint_periodically(self: Rc<Self>) {
        loop {
            self.rt().sleep(self.config().log_flush_offset_checkpoint_interval.max(MIN_INTERVAL)).await;
            for partition in self.online_partitions() {
                partition.save_marks();
                // One at a time, as nobody waits for it, and it shares the disk with those who do.
                match (partition.log.checkpoint().await, partition.log.health()) {
                    (_, Err(fault)) => _ = partition.report(&fault),
                    (Err(fault), Ok(())) => {
                        tracing::warn!("the recovery point stays behind: {fault}");
                        partition.volume().note_fault(&fault);
                    }
                    (Ok(_), Ok(())) => {}
                }
                self.rt().yield_if_needed().await;
            }
        }
    }
}
