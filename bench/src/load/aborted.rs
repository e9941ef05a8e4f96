//! The aborted transactions that a read_committed answer names, and the batches that they hide.

use ringmill_wire::batch::BatchHeader;
use ringmill_wire::{Offset, ProducerId};

/// Of one partition in one answer: each one's producer and first offset.
#[derive(Default)]
pub(super) struct Aborted(pub Vec<(ProducerId, Offset)>);

impl Aborted {
    /// Whether an application would get this batch's records. It must see every batch, in order.
    pub fn lets_through(&mut self, header: &BatchHeader) -> bool {
        let covers = |(id, first): &(ProducerId, Offset)| *id == header.producer_id && *first <= header.base_offset;
        if header.is_control() {
            self.0.retain(|transaction| !covers(transaction));
            return false;
        }
        !(header.is_transactional() && self.0.iter().any(covers))
    }
}

#[cfg(test)]
mod tests {
    use ringmill_wire::batch::BatchBuilder;

    use super::*;

    const DATA: i16 = 0x10;
    const MARKER: i16 = 0x30;

    #[test]
    fn an_abort_hides_its_producers_batches_from_its_first_offset_to_its_marker() {
        let blank = BatchHeader::parse(&BatchBuilder::default().finish()).unwrap();
        let log = [(7, DATA), (7, MARKER), (7, DATA), (8, DATA), (7, DATA), (7, MARKER), (7, DATA)];
        let mut aborted = Aborted(vec![(ProducerId(7), Offset(2))]);
        let seen = (0..).zip(log).filter(|&(offset, (id, attributes))| {
            let (base_offset, producer_id) = (Offset(offset), ProducerId(id));
            aborted.lets_through(&BatchHeader { base_offset, producer_id, attributes, ..blank })
        });
        assert_eq!(seen.map(|(offset, _)| offset).collect::<Vec<_>>(), [0, 3, 6]);
    }
}
