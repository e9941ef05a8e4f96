//! The addresses that ACLs and quotas name.

use std::net::IpAddr;

/// An address as Java prints it or as people write it: short or in full, in brackets, with a scope, or IPv4 in IPv6.
pub(crate) fn parse_address(text: &str) -> Option<IpAddr> {
    parse_as_written(text).map(|address| address.to_canonical())
}

fn parse_as_written(text: &str) -> Option<IpAddr> {
    let text = text.trim();
    let text = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(text);
    match text.split_once('%') {
        Some((address, _scope)) => address.parse().ok().map(IpAddr::V6),
        None => text.parse().ok(),
    }
}

/// A range of addresses in CIDR notation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Network {
    address: IpAddr,
    prefix_bits: u32,
}

impl Network {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        /// Where an IPv4 address begins within an IPv6 one.
        const MAPPED_BITS: u32 = 96;
        let (address, bits) = text.split_once('/')?;
        let (written, bits) = (parse_as_written(address)?, bits.trim().parse::<u32>().ok()?);
        let address = written.to_canonical();
        let prefix_bits = if address == written { bits } else { bits.checked_sub(MAPPED_BITS)? };
        (prefix_bits <= if address.is_ipv4() { u32::BITS } else { u128::BITS }).then_some(Self { address, prefix_bits })
    }

    /// `address` must be canonical.
    pub(crate) fn contains(&self, address: IpAddr) -> bool {
        match (self.address, address) {
            (IpAddr::V4(own), IpAddr::V4(other)) => {
                (own.to_bits() ^ other.to_bits()).leading_zeros() >= self.prefix_bits
            }
            (IpAddr::V6(own), IpAddr::V6(other)) => {
                (own.to_bits() ^ other.to_bits()).leading_zeros() >= self.prefix_bits
            }
            _ => false,
        }
    }
}
