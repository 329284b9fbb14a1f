//! Statements that have no control flow of their own, or only what makes them safe.
//!
//! None races: an item writes only its own words, and shared words only through atomics that commute. Floats stay
//! finite and name their rounding, so every back end gives the same bits.

use super::writer::{Writer, emit};

/// The words in `table`.
pub const TABLE: u32 = 64;
/// The words of `out` that belong to each item.
pub const SLOTS: u32 = 8;
pub const LOCAL_WORDS: u32 = 4;

const POSITIONS: [&str; 10] =
    ["%tid.x", "%tid.y", "%tid.z", "%ctaid.x", "%ctaid.y", "%ctaid.z", "%ntid.x", "%ntid.y", "%nctaid.x", "%nctaid.y"];

/// What a choice depends on.
#[derive(Clone, Copy)]
pub enum Source {
    /// The item's input, which a strategy can read ahead of time.
    Key,
    /// The item's input, loaded again here.
    Reloaded,
    /// What the thread has computed so far.
    State,
    /// The item's number.
    Index,
    /// An argument, which all threads agree on.
    Uniform,
    /// A register, or a local variable, that only ever gets constants and loop counts: it only looks uniform.
    Mode,
}

impl Writer {
    pub fn source(&mut self) -> Source {
        use Source::*;
        self.pick(&[Key, Key, Key, State, State, State, Reloaded, Index, Uniform, Mode])
    }

    /// A register with a scrambled number below 256.
    pub fn byte(&mut self, source: Source) -> String {
        let from = match source {
            Source::Key => "%key".into(),
            Source::Reloaded => self.compute("%t", "ld.global.u32", "[%own_key]"),
            Source::State => self.value(),
            Source::Index => "%item".into(),
            Source::Uniform => "%salt".into(),
            Source::Mode if self.features.local_array => self.compute("%t", "ld.local.u32", "[%local]"),
            Source::Mode => "%mode".into(),
        };
        let factor = self.odd();
        let scrambled = self.compute("%t", "mul.lo.u32", format!("{from}, {factor}"));
        self.compute("%t", "shr.u32", format!("{scrambled}, 24"))
    }

    /// A predicate that holds about this often.
    pub fn condition(&mut self, source: Source, percent: u32) -> String {
        let byte = self.byte(source);
        self.compute("%p", "setp.lt.u32", format!("{byte}, {}", percent * 256 / 100))
    }

    pub fn any_condition(&mut self) -> String {
        let (source, percent) = (self.source(), self.pick(&[0, 5, 25, 50, 50, 75, 95, 100]));
        if self.chance(15) { self.pick(&["%flag0", "%flag1"]).into() } else { self.condition(source, percent) }
    }

    /// The address of one of the first `words` words after `base`, chosen by the state.
    fn word_in(&mut self, base: &str, words: u32) -> String {
        let value = self.value();
        let index = self.compute("%t", "and.b32", format!("{value}, {}", words - 1));
        let offset = self.compute("%a", "mul.wide.u32", format!("{index}, 4"));
        self.compute("%a", "add.u64", format!("{base}, {offset}"))
    }

    /// Mostly arithmetic.
    pub fn operations(&mut self, count: u32) {
        for _ in 0..count {
            if self.chance(75) { self.arithmetic() } else { self.operation() }
        }
    }

    pub fn operation(&mut self) {
        let has = self.features;
        match self.within(0..=23) {
            0..=2 => self.other_types(),
            3 => self.guarded(),
            4 if has.positions => self.position(),
            5 | 6 | 23 if has.shared_table => self.look_up(),
            5 | 6 => self.load(),
            7 => self.guarded_load(),
            8..=10 if has.stores => self.own_memory(),
            11 | 12 if has.local_array => self.local_array(),
            13 if has.atomics => self.atomic(),
            14 if has.calls => self.call("stir"),
            15 if has.recursion => self.call("descend"),
            16 if has.own_shared_word => self.exchange("shared", "%own_shared"),
            17 if has.rewrites_key => self.exchange("global", "%own_key"),
            18 => emit!(self, "mov.u32 %mode, {};", self.odd()),
            19 => self.select(),
            20..=22 => self.awkward_operands(),
            _ => self.arithmetic(),
        }
    }

    pub fn arithmetic(&mut self) {
        let (to, from, constant, shift) = (self.value(), self.value(), self.odd(), self.constant(1..=31));
        let (mnemonic, sources) = match self.within(0..=7) {
            0 | 1 => return emit!(self, "mad.lo.u32 {to}, {to}, {constant}, {from};"),
            2 => return emit!(self, "shf.l.wrap.b32 {to}, {to}, {to}, {shift};"),
            3 => (self.pick(&["shr.u32", "shr.s32", "shl.b32"]), format!("{from}, {shift}")),
            4 => (self.pick(&["mul.hi.u32", "min.u32", "max.s32", "or.b32"]), format!("{from}, {constant}")),
            5 => (self.pick(&["rem.u32", "div.u32"]), format!("{from}, {}", shift + 2)),
            6 => ("sub.u32", format!("{constant}, %key")),
            _ => ("add.u32", format!("{from}, {constant}")),
        };
        let (term, join) = (self.compute("%t", mnemonic, sources), self.pick(&["add.u32", "xor.b32", "sub.u32"]));
        emit!(self, "{join} {to}, {to}, {term};");
    }

    /// Changes, or reads, state that is not a 32-bit integer.
    fn other_types(&mut self) {
        let (value, small, flag) = (self.value(), self.constant(1..=255), self.pick(&["%flag0", "%flag1"]));
        let scale = format!("0f{:08X}", (small as f32 / 512.0).to_bits());
        match self.within(0..=9) {
            0 => emit!(self, "mad.wide.u32 %wide, {value}, {}, %wide;", self.odd()),
            1 => emit!(self, "{{ .reg .b32 low; mov.b64 {{low, {value}}}, %wide; add.u32 {value}, {value}, low; }}"),
            2 => emit!(self, "{{ .reg .b16 low; cvt.u16.u32 low, {value}; mad.lo.u16 %half, %half, {small}, low; }}"),
            3 => emit!(self, "cvt.u8.u32 %byte, {value};"),
            4 => emit!(self, "{{ .reg .f32 x; cvt.rn.f32.u32 x, {value}; fma.rn.f32 %single, %single, {scale}, x; }}"),
            5 => emit!(self, "{} %single, %single;", self.pick(&["sqrt.rn.f32", "cvt.rni.f32.f32"])),
            6 => emit!(self, "{{ .reg .f64 x; cvt.rn.f64.u32 x, {value}; add.rn.f64 %double, %double, x; }}"),
            7 => emit!(self, "add.cc.u32 {value}, {value}, {}; addc.u32 %v0, %v0, {small};", self.odd()),
            8 => emit!(self, "setp.lt.xor.s32 {flag}, {value}, 0, {flag};"),
            _ => {
                let chosen = self.compute("%t", "selp.b32", format!("{value}, {small}, {flag}"));
                self.absorb(&chosen);
            }
        }
    }

    /// Instructions whose operands are hard to swap for others: literals of every type, some of which have to stay
    /// literals, and registers of one size but two types.
    fn awkward_operands(&mut self) {
        let (value, small) = (self.value(), self.constant(1..=255));
        let word = match self.within(0..=6) {
            0 => self.compute("%t", "lop3.b32", format!("{value}, %v1, %v2, {small}")),
            1 => self.compute("%t", "prmt.b32", format!("{value}, {small}, {}", small * 17)),
            2 => self.compute("%t", "bfe.s32", format!("{value}, {}, {}", small % 32, small % 13)),
            3 => self.compute("%t", "mul.wide.s16", format!("%half, -{small}")),
            4 => {
                let shifted = self.compute("%a", "shr.u64", format!("%wide, {}", small % 40));
                self.compute("%t", "cvt.u32.u64", shifted)
            }
            5 => {
                self.compute("%t", "set.lt.u32.f64", format!("%double, 0d{:016X}", (f64::from(small) * 2e7).to_bits()))
            }
            _ if small.is_multiple_of(2) => self.compute("%t", "mov.b32", "%single"),
            _ => {
                let bits = self.compute("%t", "and.b32", format!("{value}, 0x3fffffff"));
                return emit!(self, "mov.b32 %single, {bits};");
            }
        };
        self.absorb(&word);
    }

    /// Instructions under a guard, some of which leave their result as it was.
    pub fn guarded(&mut self) {
        let (condition, sign) = (self.any_condition(), self.pick(&["", "!"]));
        for _ in 0..self.within(1..=4) {
            let (to, from, constant) = (self.value(), self.value(), self.odd());
            match self.within(0..=4) {
                0 => emit!(self, "@{sign}{condition} ld.global.u32 {to}, [%own_data];"),
                1 if self.features.stores => emit!(self, "@{sign}{condition} st.global.u32 [%own_out+4], {from};"),
                2 => emit!(self, "@{sign}{condition} setp.lt.u32 %flag0, {from}, {constant};"),
                _ => emit!(self, "@{sign}{condition} mad.lo.u32 {to}, {to}, {constant}, {from};"),
            }
        }
    }

    /// A choice between two values that each take some work.
    pub fn select(&mut self) {
        let (to, condition) = (self.value(), self.any_condition());
        let [a, b] = [Source::State, Source::Key].map(|source| self.byte(source));
        if self.chance(30) {
            self.arithmetic();
        }
        emit!(self, "selp.b32 {to}, {a}, {b}, {condition};");
    }

    /// Swaps a value with the one that the thread left on its last visit, if there was one.
    pub fn lazy_local(&mut self) {
        let (value, old) = (self.value(), self.compute("%t", "mov.u32", "0"));
        emit!(self, "@%visited ld.local.u32 {old}, [memo];");
        emit!(self, "st.local.u32 [memo], {value};");
        emit!(self, "setp.eq.u32 %visited, 0, 0;");
        self.absorb(&old);
    }

    fn position(&mut self) {
        let (usual, lane) = (self.pick(&POSITIONS), self.pick(&["%laneid", "%lanemask_lt"]));
        let special = if self.features.lane_numbers && self.chance(50) { lane } else { usual };
        let position = self.compute("%t", "mov.u32", special);
        self.absorb(&position);
    }

    fn load(&mut self) {
        let mnemonic =
            self.pick(&["ld.global.u32", "ld.global.nc.u32", "ld.global.s8", "ld.global.u16", "ld.const.u32"]);
        let address =
            if mnemonic.contains("const") { self.word_in("%primes", 4) } else { self.word_in("%table", TABLE) };
        let word = self.compute("%t", mnemonic, format!("[{address}]"));
        self.absorb(&word);
    }

    fn look_up(&mut self) {
        let address = self.word_in("%shared", TABLE);
        let word = self.compute("%t", "ld.shared.u32", format!("[{address}]"));
        self.absorb(&word);
    }

    /// A load whose address is far out of bounds, or null, for the threads that skip it.
    pub fn guarded_load(&mut self) {
        let (value, skip, safe) = (self.value(), self.fresh("SKIP"), self.any_condition());
        let base = if self.chance(50) {
            self.compute("%a", "selp.b64", format!("%table, 0, {safe}"))
        } else {
            "%table".into()
        };
        let mask = self.compute("%t", "selp.b32", format!("{}, -1, {safe}", TABLE - 1));
        let index = self.compute("%t", "and.b32", format!("{value}, {mask}"));
        emit!(self, "@!{safe} bra {skip};");
        let address = self.compute("%a", "mad.wide.u32", format!("{index}, 4, {base}"));
        let word = self.compute("%t", "ld.global.u32", format!("[{address}]"));
        self.absorb(&word);
        self.place(&skip);
    }

    /// Reads and writes the item's own words, which it may have stored earlier.
    fn own_memory(&mut self) {
        let (value, offset) = (self.value(), 4 * self.constant(0..=3));
        match self.within(0..=4) {
            0 => emit!(self, "st.global.{} [%own_out+{offset}], {value};", self.pick(&["u32", "u32", "u16", "u8"])),
            1 => emit!(self, "st.global.v2.u32 [%own_out+{}], {{{value}, %v1}};", offset & 8),
            2 => self.exchange("global", "%own_data"),
            3 => {
                let word = self.compute("%t", "ld.global.u32", format!("[%own_out+{offset}]"));
                self.absorb(&word);
            }
            _ => {
                let address = self.word_in("%own_out", 4);
                self.exchange("global", &address);
            }
        }
    }

    /// Updates a word in place, so that doing it twice, or out of order, shows.
    fn exchange(&mut self, space: &str, address: &str) {
        let (value, factor) = (self.value(), self.odd());
        let old = self.compute("%t", &format!("ld.{space}.u32"), format!("[{address}]"));
        let new = self.compute("%t", "mad.lo.u32", format!("{old}, {factor}, {value}"));
        emit!(self, "st.{space}.u32 [{address}], {new};");
        if self.chance(50) {
            self.absorb(&old);
        }
    }

    fn local_array(&mut self) {
        if self.chance(70) {
            let address = self.word_in("%local", LOCAL_WORDS);
            return self.exchange("local", &address);
        }
        let (address, value) = (self.word_in("%generic_local", LOCAL_WORDS), self.value());
        let old = self.compute("%t", "ld.u32", format!("[{address}]"));
        emit!(self, "st.u32 [{address}], {value};");
        self.absorb(&old);
    }

    /// Each operation has four counters of its own, since different ones do not commute.
    fn atomic(&mut self) {
        let (kind, value) = (self.within(0..=3), self.value());
        if self.chance(20) {
            return emit!(self, "red.global.add.u32 [total], {value};");
        }
        let Some(operation) = ["add.u32", "max.u32", "xor.b32"].get(kind as usize) else {
            let old = self.compute("%t", "atom.global.add.u32", format!("[%own_data], {value}"));
            return self.absorb(&old);
        };
        let address = self.word_in("%counters", 4);
        match self.chance(50) {
            true => emit!(self, "red.global.{operation} [{address}+{}], {value};", 16 * kind),
            false => {
                _ = self.compute(
                    "%t",
                    &format!("atom.global.{operation}"),
                    format!("[{address}+{}], {value}", 16 * kind),
                )
            }
        }
    }

    /// Calls one of the functions in `functions.ptx`.
    fn call(&mut self, function: &str) {
        let (value, result) = (self.value(), self.fresh("%t"));
        emit!(self, "{{ .param .b32 argument; .param .b32 result; st.param.b32 [argument], {value};");
        emit!(self, "  call (result), {function}, (argument); ld.param.b32 {result}, [result]; }}");
        self.absorb(&result);
    }
}
