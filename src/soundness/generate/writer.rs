//! PTX text under construction, and the dice that shape it.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use std::ops::RangeInclusive;

/// How many 32-bit registers, `%v0` and on, hold a thread's changing state.
pub const VALUES: u32 = 6;

/// Appends one line of PTX.
macro_rules! emit {
    ($writer:expr, $($format:tt)*) => {{
        let line = format!($($format)*);
        $writer.text.push_str(&format!("\t{line}\n"));
    }};
}
pub(super) use emit;

/// What a kernel's statements may use. Each kernel has only some, or every strategy would decline it for one of them.
#[derive(Clone, Copy, Default)]
pub struct Features {
    pub local_array: bool,
    /// A local variable that is first written wherever it is first used, as a stack is.
    pub lazy_local: bool,
    pub atomics: bool,
    pub calls: bool,
    pub recursion: bool,
    pub own_shared_word: bool,
    /// A table that the block copies to shared memory before all else, and then only reads.
    pub shared_table: bool,
    pub stores: bool,
    pub rewrites_key: bool,
    pub positions: bool,
    pub lane_numbers: bool,
    pub irreducible: bool,
}

pub struct Writer {
    pub text: String,
    /// Decides the structure. Replaying it with other `detail` gives similar code.
    pub shape: ChaCha8Rng,
    /// Decides constants, and small departures from the structure.
    pub detail: ChaCha8Rng,
    pub features: Features,
    /// Where `break`, `continue` and `return` may go from here, the innermost last.
    pub exits: Vec<String>,
    /// The most times that the code being written runs for one item.
    pub repeats: u32,
    /// How many temporaries and labels have been named.
    pub names: u32,
}

impl Writer {
    pub fn new(seed: u64) -> Writer {
        let (shape, detail) = (ChaCha8Rng::seed_from_u64(seed), ChaCha8Rng::seed_from_u64(!seed));
        Writer {
            text: String::new(),
            shape,
            detail,
            features: Features::default(),
            exits: vec![],
            repeats: 1,
            names: 0,
        }
    }

    pub fn within(&mut self, range: RangeInclusive<u32>) -> u32 {
        self.shape.random_range(range)
    }

    pub fn chance(&mut self, percent: u32) -> bool {
        self.within(0..=99) < percent
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.shape.random_range(0..choices.len() as u32) as usize]
    }

    /// A constant that differs between similar arms.
    pub fn constant(&mut self, range: RangeInclusive<u32>) -> u32 {
        self.detail.random_range(range)
    }

    pub fn odd(&mut self) -> u32 {
        self.constant(0..=u32::MAX) | 1
    }

    /// One of the state registers; in similar arms usually the same one.
    pub fn value(&mut self) -> String {
        let usual = self.within(0..=VALUES - 1);
        format!("%v{}", if self.constant(0..=9) == 0 { self.constant(0..=VALUES - 1) } else { usual })
    }

    /// A fresh name: `%t` has 32 bits, `%a` 64, `%p` is a predicate, and anything else a label.
    pub fn fresh(&mut self, prefix: &str) -> String {
        self.names += 1;
        format!("{prefix}{}", self.names)
    }

    /// A fresh register that holds the result of an instruction.
    pub fn compute(&mut self, prefix: &str, mnemonic: &str, sources: impl AsRef<str>) -> String {
        let result = self.fresh(prefix);
        emit!(self, "{mnemonic} {result}, {};", sources.as_ref());
        result
    }

    pub fn place(&mut self, label: &str) {
        self.text.push_str(&format!("{label}:\n"));
    }

    /// Folds a 32-bit value into the state, so that an error in it reaches the outputs.
    pub fn absorb(&mut self, word: &str) {
        let (value, factor) = (self.value(), self.odd());
        emit!(self, "mad.lo.u32 {value}, {value}, {factor}, {word};");
    }
}
