//! Formats a kernel's `printf`.

use super::Context;
use sprintf::sprintf;

const CONVERSIONS: &str = "%cdiouxXpeEfFgGaAs";
/// A field is never padded further than this.
const WIDEST: u64 = 4096;

/// The values that follow the format, each at its natural alignment.
struct Values<'a, 'b> {
    context: &'a Context<'b>,
    lane: usize,
    address: u64,
    taken: u32,
}

impl Values<'_, '_> {
    fn take(&mut self, bytes: u64) -> u64 {
        let start = self.address.checked_next_multiple_of(bytes).unwrap_or(0);
        (self.address, self.taken) = (start.wrapping_add(bytes), self.taken + 1);
        (0..bytes).map(|at| u64::from(self.context.byte(start + at, self.lane).unwrap_or(0)) << (8 * at)).sum()
    }

    /// One conversion, from its `%` to its letter. `None` if C does not define it.
    fn convert(&mut self, conversion: &str) -> Option<String> {
        let bytes = if conversion.contains(['l', 'z', 'j', 't']) { 8 } else { 4 };
        let mut plain = conversion.replace(['h', 'l', 'z', 'j', 't'], "");
        while plain.contains('*') {
            plain = plain.replacen('*', &(self.take(4) as i32).to_string(), 1);
        }
        let mut sizes = plain.split(|letter: char| !letter.is_ascii_digit()).filter(|digits| !digits.is_empty());
        if sizes.any(|digits| !digits.parse().is_ok_and(|size: u64| size <= WIDEST)) {
            return None;
        }
        match plain.chars().last()? {
            '%' => Ok("%".into()),
            'c' => sprintf!(&plain, char::from(self.take(4) as u8)),
            's' => sprintf!(&plain, self.context.text(self.take(8), self.lane)),
            'p' => Ok(format!("{:#x}", self.take(8))),
            'd' | 'i' if bytes == 4 => sprintf!(&plain, self.take(4) as i32),
            'd' | 'i' => sprintf!(&plain, self.take(8) as i64),
            'o' | 'u' | 'x' | 'X' => sprintf!(&plain, self.take(bytes)),
            _ => sprintf!(&plain, f64::from_bits(self.take(8))),
        }
        .ok()
    }
}

/// The text that one lane prints, and the number of values in it.
pub fn format(context: &Context, lane: usize, mut format: &str, address: u64) -> (String, u32) {
    let (mut values, mut text) = (Values { context, lane, address, taken: 0 }, String::new());
    while let Some(start) = format.find('%') {
        let Some(len) = format[start + 1..].find(|letter| CONVERSIONS.contains(letter)) else { break };
        let conversion = &format[start..start + len + 2];
        text += &format[..start];
        text += values.convert(conversion).as_deref().unwrap_or(conversion);
        format = &format[start + len + 2..];
    }
    (text + format, values.taken)
}
