//! The PTX in what a program hands to CUDA: a fat binary, the fat binaries that one was linked from, or plain text.
//!
//! NVIDIA documents only the wrapper around a fat binary. The rest is the layout that nvcc 12 and 13 write.

use super::channel::Peer;
use super::link::link;
use reconverge_ptx::Module;
use std::io::{self, Read};

pub const NO_PTX: &str = "its code has no PTX; build it with `reconverge nvcc` in place of nvcc";

const WRAPPER: u32 = 0x4662_43b1;
const FAT_BINARY: u32 = 0xba55_ed50;
const ELF: u32 = u32::from_le_bytes(*b"\x7fELF");
/// The version of a wrapper that lists the fat binaries from before linking.
const LINKED: u32 = 2;
/// The kind of an entry that holds PTX.
const PTX: u16 = 1;
const LZ4: u64 = 0x2000;
const ZSTD: u64 = 0x8000;
const MOST_TEXT: u64 = 1 << 30;
/// Reading up to a multiple of this never enters another page.
const PAGE: u64 = 4096;

/// The code of one module of a program.
pub struct Code {
    /// The same in every process that loads it.
    pub id: blake3::Hash,
    /// As the compiler wrote it.
    pub module: Module,
}

impl Code {
    /// The code at an address of the program. An error with a message says why it cannot be had.
    pub fn read(peer: &mut Peer, address: u64) -> io::Result<Code> {
        let mut images = Vec::new();
        let head = peer.read(address, 8)?;
        if field::<u32>(&head, 0) != Some(WRAPPER) {
            images.push(read_image(peer, address)?);
        } else if field::<u32>(&head, 4) == Some(LINKED) {
            let list = peer.read_word(address + 16)?;
            while let image @ 1.. = peer.read_word(list + 8 * images.len() as u64)? {
                images.push(read_image(peer, image)?);
            }
        } else {
            let image = peer.read_word(address + 8)?;
            images.push(read_image(peer, image)?);
        }
        Code::from_images(&images).map_err(io::Error::other)
    }

    /// Links the PTX in some fat binaries or texts.
    pub fn from_images(images: &[Vec<u8>]) -> Result<Code, String> {
        let (mut hasher, mut modules) = (blake3::Hasher::new(), Vec::new());
        for text in images.iter().filter_map(|image| ptx(image).transpose()) {
            let text = text?;
            hasher.update(text.as_bytes());
            modules.push(reconverge_ptx::parse(&text, "kernel.ptx").map_err(|error| error.to_string())?);
        }
        let module = link(modules).ok_or(NO_PTX)?;
        Ok(Code { id: hasher.finalize(), module })
    }
}

fn field<T: bytemuck::Pod>(bytes: &[u8], at: usize) -> Option<T> {
    bytes.get(at..at + size_of::<T>()).map(bytemuck::pod_read_unaligned)
}

fn read_image(peer: &mut Peer, address: u64) -> io::Result<Vec<u8>> {
    let head = peer.read(address, 16)?;
    match (field::<u32>(&head, 0), field::<u64>(&head, 8)) {
        (Some(FAT_BINARY), Some(size)) => return peer.read(address, size.saturating_add(16)),
        (Some(ELF), _) => return Ok(head),
        _ => {}
    }
    let mut text = Vec::new();
    loop {
        let next = address + text.len() as u64;
        let page = peer.read(next, PAGE - next % PAGE)?;
        text.extend(&page);
        if page.contains(&0) {
            return Ok(text);
        }
    }
}

/// The PTX in an image, if it has any. Of several, that for the newest target that an H100 runs.
fn ptx(image: &[u8]) -> Result<Option<String>, String> {
    let bytes = match field::<u32>(image, 0) {
        Some(ELF) => return Ok(None),
        Some(FAT_BINARY) => {
            let entries = entries(image).ok_or("its fat binary is not in a form that reconverge knows")?;
            let fit = |entry: &&Entry| (entry.architecture > 90, entry.architecture.abs_diff(90));
            let Some(entry) = entries.iter().filter(|entry| entry.kind == PTX).min_by_key(fit) else { return Ok(None) };
            entry.contents().map_err(|error| format!("its PTX cannot be unpacked: {error}"))?
        }
        _ => image.into(),
    };
    Ok(bytes.split(|&byte| byte == 0).next().map(|text| String::from_utf8_lossy(text).into()))
}

struct Entry<'a> {
    kind: u16,
    architecture: u32,
    flags: u64,
    unpacked_len: u64,
    stored: &'a [u8],
}

fn entries(fat_binary: &[u8]) -> Option<Vec<Entry<'_>>> {
    let (mut rest, mut entries) = (fat_binary.get(16..)?, Vec::new());
    while !rest.is_empty() {
        let (header, body) = rest.split_at_checked(field::<u32>(rest, 4)? as usize)?;
        let (padded, after) = body.split_at_checked(field::<u64>(header, 8)? as usize)?;
        let (flags, packed_len) = (field::<u64>(header, 40)?, field::<u32>(header, 16)?);
        let stored = if flags & (LZ4 | ZSTD) == 0 { padded } else { padded.get(..packed_len as usize)? };
        let (kind, architecture, unpacked_len) = (field(header, 0)?, field(header, 28)?, field(header, 56)?);
        entries.push(Entry { kind, architecture, flags, unpacked_len, stored });
        rest = after;
    }
    Some(entries)
}

impl Entry<'_> {
    fn contents(&self) -> Result<Vec<u8>, Box<dyn std::error::Error>> {
        let (mut bytes, len) = (Vec::new(), self.unpacked_len.min(MOST_TEXT));
        if self.flags & ZSTD != 0 {
            ruzstd::decoding::StreamingDecoder::new(self.stored)?.take(len).read_to_end(&mut bytes)?;
        } else if self.flags & LZ4 != 0 {
            bytes = lz4_flex::block::decompress(self.stored, len as usize)?;
        } else {
            bytes.extend(self.stored);
        }
        Ok(bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A fat binary with PTX for these targets, packed as LZ4.
    fn fat_binary(targets: &[u32]) -> Vec<u8> {
        let mut bytes = [&FAT_BINARY.to_le_bytes()[..], &[0; 12]].concat();
        for &target in targets {
            let text = format!(".version 8.0\n.target sm_{target}\n.address_size 64\n");
            let packed = lz4_flex::block::compress(text.as_bytes());
            let (len, mut header) = (packed.len() as u32, [0u32; 16]);
            for (at, word) in [(0, 1), (1, 64), (2, len), (4, len), (7, target), (10, 0x2000), (14, text.len() as u32)]
            {
                header[at] = word;
            }
            bytes.extend([bytemuck::cast_slice(&header), &packed[..]].concat());
        }
        bytes
    }

    #[test]
    fn the_ptx_that_suits_an_h100_is_taken() {
        for (targets, wanted) in [(&[75, 100, 86][..], 86), (&[120, 100], 100)] {
            assert_eq!(Code::from_images(&[fat_binary(targets)]).unwrap().module.architecture(), wanted);
        }
    }

    #[test]
    fn a_damaged_image_is_an_error_and_no_panic() {
        let whole = fat_binary(&[90]);
        for at in 0..whole.len() {
            assert!(Code::from_images(&[whole[..at].into()]).is_err(), "cut at {at}");
            let mut changed = whole.clone();
            changed[at] ^= 0xff;
            _ = Code::from_images(&[changed]);
        }
    }
}
