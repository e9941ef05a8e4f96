//! What the targets share: taking an input apart, repairing its checksums, and writing the first inputs.

use std::path::Path;
use std::{env, fs, process};

use memchr::memmem;
use ringmill_wire::batch::{BatchHeader, batches};

/// If `RINGMILL_FUZZ_SEEDS` names a directory, writes the target's first inputs there, and exits.
pub fn offer_seeds(seeds: impl FnOnce() -> Vec<Vec<u8>>) {
    let Some(dir) = env::var_os("RINGMILL_FUZZ_SEEDS") else { return };
    fs::create_dir_all(&dir).expect("the corpus can be created");
    for (number, seed) in seeds().into_iter().enumerate() {
        fs::write(Path::new(&dir).join(format!("seed-{number}")), seed).expect("the corpus can be written");
    }
    process::exit(0);
}

/// A check, and what makes its first inputs.
pub type Part = (fn(&[u8]), fn() -> Vec<Vec<u8>>);

/// A target for several parsers. The first byte of an input picks one.
pub struct Parts(pub &'static [Part]);

impl Parts {
    /// Hands the rest of the input to its part.
    pub fn check(&self, input: &[u8]) {
        if let [part, input @ ..] = input
            && let Some((check, _)) = self.0.get(usize::from(*part))
        {
            check(input);
        }
    }

    /// The first inputs of all parts.
    pub fn seeds(&self) -> Vec<Vec<u8>> {
        let of_part =
            |(part, (_, seeds)): (u8, &Part)| seeds().into_iter().map(move |seed| [vec![part], seed].concat());
        (0..).zip(self.0).flat_map(of_part).collect()
    }
}

/// Between the messages, records or files of one input.
pub const SEPARATOR: &[u8] = b"NEXT";

/// The first `N` pieces between [`SEPARATOR`]s. Those that are missing are empty.
pub fn split<const N: usize>(input: &[u8]) -> [&[u8]; N] {
    let mut pieces = pieces(input, SEPARATOR);
    std::array::from_fn(|_| pieces.next().unwrap_or_default())
}

/// The pieces of `bytes` between separators. Unlike lengths, those survive a mutation that adds or removes bytes.
pub fn pieces<'a>(bytes: &'a [u8], separator: &'a [u8]) -> impl Iterator<Item = &'a [u8]> {
    let mut rest = Some(bytes);
    std::iter::from_fn(move || {
        let bytes = rest.take()?;
        let Some(at) = memmem::find(bytes, separator) else { return Some(bytes) };
        rest = Some(&bytes[at + separator.len()..]);
        Some(&bytes[..at])
    })
}

/// Gives the whole batches at the front of `bytes` the checksums that they should have.
pub fn seal_batches(mut bytes: &mut [u8]) {
    let headers: Vec<BatchHeader> = batches(bytes).flatten().map(|batch| batch.header).collect();
    for mut header in headers {
        header.seal(bytes.split_off_mut(..header.size).expect("the batch is whole"));
    }
}

/// Grows a message until it has something in its lists, knowing no more of the format than the byte that an empty list
/// is made of. `recode` gives the proper form of the message at the front of some bytes, if there is one.
pub fn grow(mut message: Vec<u8>, empty: u8, recode: impl Fn(&[u8]) -> Option<Vec<u8>>) -> Vec<u8> {
    for place in 0..300 {
        if message.get(place).is_none_or(|byte| *byte > empty) {
            continue;
        }
        // The new element is made of empty fields. What followed it is read as whatever it then seems to be.
        let with_element = |length| {
            let grown = [&message[..place], &[empty + 1], &vec![empty; length], &message[place + 1..], &[empty; 200]];
            recode(&grown.concat()).filter(|grown| (message.len() + 1..message.len() + 200).contains(&grown.len()))
        };
        if let Some(grown) = (0..=100).rev().step_by(5).find_map(with_element) {
            message = grown;
        }
    }
    message
}
