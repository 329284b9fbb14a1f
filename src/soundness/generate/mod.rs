//! Random kernels, written straight in PTX, whose outputs do not depend on the schedule.
//!
//! A kernel loads an item's key, seeds a few registers of every width from it, and runs random statements around one
//! shape that a strategy is made for. It ends by storing its state, so an error anywhere is likely to show.

mod control;
mod cooperation;
mod family;
mod launch;
mod operations;
mod rows;
mod writer;

use crate::workload::Workload;
use crate::{Result, files};
use family::Family;
use launch::{BUFFERS, Items, Launch, MOST_THREADS};
use operations::{LOCAL_WORDS, SLOTS};
use std::path::{Path, PathBuf};
use writer::{Features, VALUES, Writer, emit};

/// A random kernel and its workload. The same seed gives the same text on every platform.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RandomKernel {
    /// What it was made from.
    pub seed: u64,
    /// The built-in strategy that its shape suits; empty for the kernels that have no particular shape.
    pub suits: &'static str,
    /// The module.
    pub ptx: String,
    /// The workload file.
    pub workload: String,
}

impl RandomKernel {
    /// Consecutive seeds go through the shapes in turn.
    pub fn new(seed: u64) -> RandomKernel {
        let (mut writer, family) = (Writer::new(seed), Family::of(seed));
        let launch = Launch::new(&mut writer);
        writer.features = Features {
            local_array: writer.chance(15),
            lazy_local: writer.chance(12),
            atomics: writer.chance(30),
            calls: writer.chance(25),
            recursion: writer.chance(4),
            own_shared_word: writer.chance(if launch.items == Items::Cooperative { 40 } else { 4 }),
            shared_table: writer.chance(12) && launch.items != Items::Cooperative,
            stores: writer.chance(70),
            rewrites_key: writer.chance(20),
            positions: writer.chance(if launch.items == Items::Strided { 25 } else { 70 }),
            lane_numbers: writer.chance(15),
            irreducible: writer.chance(25),
        };
        writer.features.own_shared_word &= !writer.features.shared_table;
        let Features { own_shared_word, shared_table, .. } = writer.features;
        let uses_shared = launch.items == Items::Cooperative || own_shared_word || shared_table;
        writer.prologue(&launch, uses_shared);
        writer.items(&launch, family);
        let workload = launch.workload(&format!("random-{seed}.ptx"), uses_shared);
        RandomKernel { seed, suits: family.strategy, ptx: module(&writer, &launch, uses_shared), workload }
    }

    /// Writes `random-SEED.ptx` and `random-SEED.toml`, and gives the path of the second.
    pub fn write(&self, folder: &Path) -> Result<PathBuf> {
        let path = folder.join(format!("random-{}.toml", self.seed));
        files::write(&path.with_extension("ptx"), &self.ptx)?;
        files::write(&path, &self.workload).map(|()| path)
    }

    /// The kernel as a workload, loaded just as its files would be.
    pub fn load(&self) -> Result<Workload> {
        let folder = tempfile::tempdir().map_err(crate::Error::new)?;
        Workload::load(&self.write(folder.path())?.to_string_lossy(), None)
    }
}

fn module(writer: &Writer, launch: &Launch, uses_shared: bool) -> String {
    let (functions, body, names) = (include_str!("functions.ptx"), &writer.text, writer.names + 1);
    let pointers = BUFFERS.map(|name| format!(".param .u64 {name}")).join(", ");
    let shared = match (uses_shared, launch.dynamic_shared) {
        (false, _) => String::new(),
        (true, false) => format!(".shared .align 4 .b8 words[{}];", 4 * MOST_THREADS),
        (true, true) => ".extern .shared .align 4 .b8 words[];".into(),
    };
    let bounds = if launch.bounded { format!("\n.maxntid {MOST_THREADS}, 1, 1") } else { String::new() };
    let local = writer.features.local_array.then(|| format!(".local .align 4 .b8 array[{}];", 4 * LOCAL_WORDS));
    format!(
        ".version 8.0\n.target sm_75\n.address_size 64\n\n{shared}\n{functions}
.visible .entry random({pointers}, .param .u32 n, .param .u32 salt){bounds}
{{
\t{}{}
\t.reg .b32 %v<{VALUES}>, %t<{names}>, %n, %salt, %thread, %threads, %item, %key, %mode;
\t.reg .b64 %a<{names}>, %keys, %data, %table, %out, %counters, %appended, %primes, %wide;
\t.reg .b64 %own_key, %own_data, %own_out, %shared, %own_shared, %local, %generic_local;
\t.reg .pred %p<{names}>, %flag<2>, %visited;
\t.reg .b16 %half, %byte;
\t.reg .f32 %single;
\t.reg .f64 %double;
{body}}}
",
        local.unwrap_or_default(),
        if writer.features.lazy_local { ".local .u32 memo;" } else { "" }
    )
}

impl Writer {
    /// Reads the arguments, and finds the thread's place.
    fn prologue(&mut self, launch: &Launch, uses_shared: bool) {
        for name in BUFFERS {
            let generic = self.compute("%a", "ld.param.u64", format!("[{name}]"));
            emit!(self, "cvta.to.global.u64 %{name}, {generic};");
        }
        emit!(self, "mov.u64 %primes, primes;");
        emit!(self, "ld.param.u32 %n, [n];");
        emit!(self, "ld.param.u32 %salt, [salt];");
        let (thread, threads) = self.flatten("%tid", "%ntid", launch);
        emit!(self, "mov.u32 %thread, {thread};");
        emit!(self, "mov.u32 %threads, {threads};");
        if uses_shared {
            emit!(self, "mov.u64 %shared, words;");
        }
        if self.features.shared_table {
            self.fill_table();
        } else if uses_shared {
            emit!(self, "mad.wide.u32 %own_shared, %thread, 4, %shared;");
            emit!(self, "st.shared.u32 [%own_shared], %thread;");
        }
        if self.features.local_array {
            emit!(self, "mov.u64 %local, array;");
            emit!(self, "cvta.local.u64 %generic_local, %local;");
            (0..LOCAL_WORDS).for_each(|word| emit!(self, "st.local.u32 [%local+{}], %salt;", 4 * word));
        }
    }

    /// A position as one number, and the number of positions.
    fn flatten(&mut self, position: &str, size: &str, launch: &Launch) -> (String, String) {
        let mut read =
            |axis| [position, size].map(|special| self.compute("%t", "mov.u32", format!("{special}.{axis}")));
        let axes: Vec<_> =
            ["x", "y", "z"].into_iter().take(if launch.is_linear() { 1 } else { 3 }).map(&mut read).collect();
        let [mut flat, mut count] = axes[0].clone();
        for [position, size] in &axes[1..] {
            flat = self.compute("%t", "mad.lo.u32", format!("{position}, {count}, {flat}"));
            count = self.compute("%t", "mul.lo.u32", format!("{count}, {size}"));
        }
        (flat, count)
    }

    /// Everything from the choice of an item to the kernel's end.
    fn items(&mut self, launch: &Launch, family: &Family) {
        let (block, blocks) = self.flatten("%ctaid", "%nctaid", launch);
        emit!(self, "mad.lo.u32 %item, {block}, %threads, %thread;");
        let end = if launch.chunked { self.chunk(launch.trips) } else { "%n".into() };
        // In a loop over items, one item may leave something to the next; then they are not independent.
        let carried = launch.items == Items::Strided && self.chance(30);
        let carry = self.compute("%t", "mov.u32", "0");
        let total = (launch.items == Items::Strided && self.chance(50)).then(|| self.compute("%t", "mov.u32", "%salt"));
        let shape_in_phase = launch.items == Items::Cooperative && self.chance(70);
        if launch.items == Items::Cooperative {
            self.start_item();
            self.phases(&|writer| if shape_in_phase { (family.write)(writer) } else { writer.statement(1) });
        }
        let ty = self.pick(&["u32", "s32"]);
        let past = self.compute("%p", &format!("setp.ge.{ty}"), "%item, %n");
        emit!(self, "@{past} bra DONE;");
        self.place("ITEM");
        if launch.items != Items::Cooperative {
            self.start_item();
        }
        if carried {
            self.carry_over(&carry, (!launch.chunked).then_some(&blocks));
        }
        let returns = launch.items != Items::Strided || self.chance(20);
        self.exits = [if returns { "DONE" } else { "NEXT_ITEM" }, "FINISH"].map(String::from).into();
        self.perhaps_statement();
        if !shape_in_phase {
            (family.write)(self);
        }
        self.perhaps_statement();
        self.place("FINISH");
        self.finish_item();
        total.iter().for_each(|total| self.fold_into(total));
        self.place("NEXT_ITEM");
        if launch.items == Items::Strided {
            match launch.chunked {
                true => emit!(self, "add.u32 %item, %item, 1;"),
                false => emit!(self, "mad.lo.u32 %item, {blocks}, %threads, %item;"),
            }
            let more = self.compute("%p", &format!("setp.lt.{ty}"), format!("%item, {end}"));
            emit!(self, "@{more} bra ITEM;");
        }
        self.place("DONE");
        if let Some(total) = total {
            let hash = self.compute("%t", "mad.lo.u32", format!("{total}, {total}, %item"));
            emit!(self, "red.global.add.u32 [%counters+52], {hash};");
        }
        emit!(self, "{};", self.pick(&["ret", "ret", "exit"]));
    }

    /// Moves to the first of the thread's neighbouring items, and gives where they end.
    fn chunk(&mut self, items: u32) -> String {
        emit!(self, "mul.lo.u32 %item, %item, {items};");
        let end = self.compute("%t", "add.u32", format!("%item, {items}"));
        self.compute("%t", "min.u32", format!("{end}, %n"))
    }

    /// Adds an item's result to what the thread keeps for the end, in a way that may or may not depend on their order.
    fn fold_into(&mut self, total: &str) {
        match self.pick(&["add.u32", "max.s32", "xor.b32", "mad", "mov"]) {
            "mad" => emit!(self, "mad.lo.u32 {total}, {total}, 31, %v0;"),
            "mov" => emit!(self, "@%flag0 mov.u32 {total}, %v1;"),
            commutes => emit!(self, "{commutes} {total}, {total}, %v0;"),
        }
    }

    /// Takes something from the thread's previous item, through a register or, with the grid's blocks, through what
    /// that item stored.
    fn carry_over(&mut self, carry: &str, blocks: Option<&String>) {
        let Some(blocks) = blocks.filter(|_| self.chance(50)) else {
            self.absorb(carry);
            return emit!(self, "mov.u32 {carry}, %key;");
        };
        let stride = self.compute("%t", "mul.lo.u32", format!("{blocks}, %threads"));
        let previous = self.compute("%t", "sub.s32", format!("%item, {stride}"));
        let (exists, word) =
            (self.compute("%p", "setp.ge.s32", format!("{previous}, 0")), self.compute("%t", "mov.u32", "0"));
        let address = self.compute("%a", "mad.wide.s32", format!("{previous}, {}, %out", 4 * SLOTS));
        emit!(self, "@{exists} ld.global.u32 {word}, [{address}+16];");
        self.absorb(&word);
    }

    fn perhaps_statement(&mut self) {
        let depth = self.pick(&[0, 0, 1, 2]);
        if self.chance(60) {
            self.statement(depth);
        }
    }

    fn start_item(&mut self) {
        emit!(self, "mad.wide.u32 %own_key, %item, 4, %keys;");
        emit!(self, "mad.wide.u32 %own_data, %item, 4, %data;");
        emit!(self, "mad.wide.u32 %own_out, %item, {}, %out;", 4 * SLOTS);
        emit!(self, "ld.global.u32 %key, [%own_key];");
        for value in 0..VALUES {
            let other = self.pick(&["%item", "%salt", if self.features.positions { "%thread" } else { "%key" }]);
            emit!(self, "mad.lo.u32 %v{value}, %key, {}, {other};", self.odd());
        }
        emit!(self, "mov.u32 %mode, 1;");
        emit!(self, "setp.ne.u32 %visited, 0, 0;");
        emit!(self, "mul.wide.u32 %wide, %v0, %v1;");
        emit!(self, "cvt.u16.u32 %half, %v2;");
        emit!(self, "cvt.u8.u32 %byte, %v3;");
        emit!(self, "cvt.rn.f32.u32 %single, %v4;");
        emit!(self, "cvt.rn.f64.u32 %double, %v5;");
        emit!(self, "setp.lt.s32 %flag0|%flag1, %key, 0;");
    }

    /// Stores the state, but for some parts, so that kernels differ in what is live.
    fn finish_item(&mut self) {
        let sum = self.compute("%t", "ld.global.u32", "[%own_out+16]");
        let mut parts: Vec<String> = (0..VALUES).map(|value| format!("%v{value}")).collect();
        for (mnemonic, sources) in [
            ("cvt.u32.u16", "%half"),
            ("cvt.u32.u8", "%byte"),
            ("mov.b32", "%single"),
            ("selp.b32", "1, 2, %flag0"),
            ("selp.b32", "3, 4, %flag1"),
        ] {
            parts.push(self.compute("%t", mnemonic, sources));
        }
        for part in parts {
            if self.chance(80) {
                emit!(self, "mad.lo.u32 {sum}, {sum}, 31, {part};");
            }
        }
        emit!(self, "st.global.u32 [%own_out+16], {sum};");
        match self.within(0..=2) {
            0 => emit!(self, "st.global.u64 [%own_out+24], %wide;"),
            1 => emit!(self, "st.global.f64 [%own_out+24], %double;"),
            _ => {}
        }
        if self.features.atomics && self.chance(40) {
            let ticket = self.compute("%t", "atom.global.add.u32", "[%counters+48], 1");
            let address = self.compute("%a", "mad.wide.u32", format!("{ticket}, 4, %appended"));
            emit!(self, "st.global.u32 [{address}], {sum};");
        }
    }
}
