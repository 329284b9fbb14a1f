//! Outputs recorded on a GPU. A line holds a name, a tab, and either a digest or the values themselves.

use std::collections::BTreeMap;

/// The threads of the yardstick's recorded runs.
pub const THREADS: u32 = 1024;

pub fn digest(values: &[u64]) -> String {
    blake3::hash(bytemuck::cast_slice(values)).to_hex()[..16].to_owned()
}

pub fn listing(values: impl Iterator<Item = u64>) -> String {
    values.map(|value| format!("{value:x}")).collect::<Vec<_>>().join(" ")
}

pub fn values(listing: &str) -> Vec<u64> {
    listing.split(' ').map(|value| u64::from_str_radix(value, 16).unwrap()).collect()
}

pub fn read(text: &str) -> BTreeMap<&str, &str> {
    text.lines().filter_map(|line| line.split_once('\t')).collect()
}
