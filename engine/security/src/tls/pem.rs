//! PEM blocks, wherever their line breaks are. A properties file eats them all.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use ringmill_config::is_blank;

const BEGIN: &str = "-----BEGIN ";
const END: &str = "-----END ";
const DASHES: &str = "-----";

pub(super) struct Block {
    /// In upper case, like `PRIVATE KEY`.
    pub(super) label: String,
    pub(super) der: Vec<u8>,
}

/// Why a text's blocks cannot be read. Blocks are counted from 1.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum PemError {
    Unfinished(usize),
    NotBase64(usize),
    /// A key under OpenSSL's own encryption, from before PKCS#8.
    OldEncryption,
}

/// Every block. The text between them is passed over.
pub(super) fn blocks(text: &str) -> Result<Vec<Block>, PemError> {
    // Some editors and web pages leave no-break spaces, and a shell leaves `\n` as it was typed.
    let text = text.replace(is_blank, " ").replace("\\n", " ").replace("\\r", " ");
    let parse = |(rest, number): (&str, usize)| {
        let (label, rest) = rest.split_once(DASHES).ok_or(PemError::Unfinished(number))?;
        let (body, _) = rest.split_once(END).ok_or(PemError::Unfinished(number))?;
        if body.contains("Proc-Type:") {
            return Err(PemError::OldEncryption);
        }
        let der = STANDARD_NO_PAD.decode(body.replace(' ', "").trim_end_matches('='));
        Ok(Block { label: label.trim().to_ascii_uppercase(), der: der.map_err(|_| PemError::NotBase64(number))? })
    };
    text.split(BEGIN).skip(1).zip(1..).map(parse).collect()
}
