//! Branches and loops. Every loop has a counter, so every kernel ends.

use super::operations::Source;
use super::writer::{Writer, emit};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

/// No statement runs more often than about this for one item, which keeps a kernel quick on the model.
const MOST_REPEATS: u32 = 64;

/// Writes the inside of a branch or loop.
pub type Inside<'a> = &'a dyn Fn(&mut Writer);

impl Writer {
    /// A few statements, nested at most this deep.
    pub fn statements(&mut self, depth: u32) {
        for _ in 0..self.within(1..=3) {
            self.statement(depth);
        }
    }

    pub fn statement(&mut self, depth: u32) {
        let inner = |writer: &mut Writer| writer.statements(depth.saturating_sub(1));
        let (source, count) = (self.source(), self.within(2..=6));
        match self.within(0..=if depth == 0 { 4 } else { 13 }) {
            0 => self.leave(),
            1..=4 => (0..count / 2).for_each(|_| self.operation()),
            5 | 6 => {
                let condition = self.any_condition();
                self.branch(&condition, &inner, None);
            }
            7 => {
                let condition = self.any_condition();
                self.branch(&condition, &inner, Some(&inner));
            }
            8 => self.short_circuit(&inner),
            9 => self.switch(source, count, &inner),
            10 => self.twins(source, &inner),
            11 if self.features.irreducible => self.two_entry_loop(&inner),
            11 => self.loops_with_one_header(count, &inner),
            _ => self.uneven_loop(source, count, &inner),
        }
    }

    /// Enough work for a strategy to care about.
    pub fn heavy(&mut self) {
        let count = self.within(8..=30);
        self.operations(count);
        if self.features.lazy_local {
            self.lazy_local();
        }
        if self.chance(50) {
            self.statement(1);
        }
    }

    /// Some threads break, continue or return, perhaps from several loops at once.
    pub fn leave(&mut self) {
        let (source, percent, stay) = (self.source(), self.pick(&[3, 10, 30]), self.fresh("STAY"));
        let back = self.pick(&[1, 1, 2, 2, 3, 4, 5, 6]);
        let Some(target) = self.exits.get(self.exits.len().saturating_sub(back)).cloned() else { return };
        let leaves = self.condition(source, percent);
        if self.chance(50) {
            return emit!(self, "@{leaves} bra {target};");
        }
        emit!(self, "@!{leaves} bra {stay};");
        self.operation();
        emit!(self, "bra {target};");
        self.place(&stay);
    }

    pub fn branch(&mut self, condition: &str, then: Inside, otherwise: Option<Inside>) {
        let (other, join) = (self.fresh("ELSE"), self.fresh("JOIN"));
        emit!(self, "@!{condition} bra {};", if otherwise.is_some() { &other } else { &join });
        then(self);
        if let Some(otherwise) = otherwise {
            emit!(self, "bra {join};");
            self.place(&other);
            otherwise(self);
        }
        self.place(&join);
    }

    /// `if (a && b)` or `if (a || b)`, with an `else`: one arm has two ways in.
    pub fn short_circuit(&mut self, arm: Inside) {
        let (then, other, join) = (self.fresh("THEN"), self.fresh("ELSE"), self.fresh("JOIN"));
        let first = self.any_condition();
        emit!(self, "@{first} bra {};", self.pick(&[&then, &other]));
        self.operation();
        let second = self.any_condition();
        emit!(self, "@{second} bra {other};");
        self.place(&then);
        arm(self);
        emit!(self, "bra {join};");
        self.place(&other);
        arm(self);
        self.place(&join);
    }

    /// An `if` and an `else` with the same structure, other constants, and a few statements of their own.
    pub fn twins(&mut self, source: Source, arm: Inside) {
        let (condition, shape) = (self.condition(source, 50), self.shape.clone());
        let twin = |writer: &mut Writer| {
            writer.shape = shape.clone();
            for _ in 0..2 {
                let own = ChaCha8Rng::from_rng(&mut writer.detail);
                let shared = std::mem::replace(&mut writer.shape, own);
                if writer.chance(30) {
                    writer.operation();
                }
                writer.shape = shared;
                arm(writer);
            }
        };
        self.branch(&condition, &twin, Some(&twin));
    }

    /// A tree of compares, as nvcc writes a `switch`, or now and then a jump table. Some cases fall through.
    pub fn switch(&mut self, source: Source, cases: u32, arm: Inside) {
        let (byte, join) = (self.byte(source), self.fresh("JOIN"));
        let index = self.compute("%t", "rem.u32", format!("{byte}, {cases}"));
        let labels: Vec<String> = (0..cases).map(|_| self.fresh("CASE")).collect();
        if self.chance(15) {
            let table = self.fresh("TABLE");
            emit!(self, "{table}: .branchtargets {};", labels.join(", "));
            emit!(self, "brx.idx {index}, {table};");
        } else if self.chance(35) {
            self.compare_chain(&index, &labels);
        } else {
            self.compare_tree(&index, 0, &labels);
        }
        for label in &labels {
            self.place(label);
            if self.chance(90) {
                arm(self);
            }
            if self.chance(85) {
                emit!(self, "bra {join};");
            }
        }
        self.place(&join);
    }

    /// Tests for each of some scattered values in turn, negative ones too; the last case is the default.
    fn compare_chain(&mut self, index: &str, labels: &[String]) {
        let (step, first) = (self.pick(&[1, 1, 3, 1000]), self.pick(&[0, 0, -2, 40]));
        let value = self.compute("%t", "mad.lo.s32", format!("{index}, {step}, {first}"));
        for (label, case) in labels[..labels.len() - 1].iter().zip(0..) {
            let is_case = self.compute("%p", "setp.eq.s32", format!("{value}, {}", first + step * case));
            emit!(self, "@{is_case} bra {label};");
        }
        emit!(self, "bra {};", labels[labels.len() - 1]);
    }

    fn compare_tree(&mut self, index: &str, first: usize, labels: &[String]) {
        if let [only] = labels {
            return emit!(self, "bra {only};");
        }
        let (half, upper) = (labels.len() / 2, self.fresh("UPPER"));
        let is_upper = self.compute("%p", "setp.ge.u32", format!("{index}, {}", first + half));
        emit!(self, "@{is_upper} bra {upper};");
        self.compare_tree(index, first, &labels[..half]);
        self.place(&upper);
        self.compare_tree(index, first + half, &labels[half..]);
    }

    /// A loop of up to `most` trips, and usually far fewer, in one of the forms that compilers write.
    pub fn uneven_loop(&mut self, source: Source, most: u32, body: Inside) {
        let (most, byte) = (self.affordable(most), self.byte(source));
        let square = self.compute("%t", "mul.lo.u32", format!("{byte}, {byte}"));
        let trips = self.compute("%t", "mul.hi.u32", format!("{square}, {}", (most + 1) << 16));
        if most < 4 || self.chance(70) {
            return self.counted_loop(&trips, most, body);
        }
        let (shape, detail) = (self.shape.clone(), self.detail.clone());
        let copy = |writer: &mut Writer| {
            (writer.shape, writer.detail) = (shape.clone(), detail.clone());
            body(writer);
        };
        let pairs = self.compute("%t", "shr.u32", format!("{trips}, 1"));
        self.counted_loop(&pairs, most, &|writer| (0..2).for_each(|_| copy(writer)));
        let rest = self.compute("%t", "and.b32", format!("{trips}, 1"));
        self.counted_loop(&rest, most, &copy);
    }

    /// A loop that ends by chance, so that nothing says ahead of time how long it runs.
    pub fn open_loop(&mut self, most: u32, body: Inside) {
        let (most, percent) = (self.affordable(most), self.within(5..=25));
        self.counted_loop(&most.to_string(), most, &|writer| {
            let end = writer.exits[writer.exits.len() - 2].clone();
            body(writer);
            let done = writer.condition(Source::State, percent);
            emit!(writer, "@{done} bra {end};");
        });
    }

    pub fn affordable(&self, trips: u32) -> u32 {
        trips.min(MOST_REPEATS / self.repeats).max(1)
    }

    /// `trips` is at most `most`. The test is at the top, or at the bottom behind a guard.
    pub fn counted_loop(&mut self, trips: &str, most: u32, body: Inside) {
        let (top, next, end) = (self.fresh("LOOP"), self.fresh("NEXT"), self.fresh("END"));
        let (counter, at_bottom) = (self.compute("%t", "mov.u32", "0"), self.chance(70));
        if !at_bottom {
            self.place(&top);
        }
        let done = self.compute("%p", "setp.ge.u32", format!("{counter}, {trips}"));
        emit!(self, "@{done} bra {end};");
        if at_bottom {
            self.place(&top);
        }
        self.exits.extend([end.clone(), next.clone()]);
        self.repeated(most, body);
        self.exits.truncate(self.exits.len() - 2);
        self.place(&next);
        emit!(self, "add.u32 {counter}, {counter}, 1;");
        if at_bottom {
            let more = self.compute("%p", "setp.lt.u32", format!("{counter}, {trips}"));
            emit!(self, "@{more} bra {top};");
        } else {
            emit!(self, "bra {top};");
        }
        self.place(&end);
        match self.within(0..=4) {
            0 => self.absorb(&counter),
            1 => emit!(self, "mov.u32 %mode, {counter};"),
            _ => {}
        }
    }

    /// An inner and an outer loop that start at the same instruction, as compilers leave them.
    pub fn loops_with_one_header(&mut self, most: u32, half: Inside) {
        let (top, most, trips) = (self.fresh("LOOP"), self.affordable(most), self.compute("%t", "mov.u32", "0"));
        self.place(&top);
        emit!(self, "add.u32 {trips}, {trips}, 1;");
        for percent in [60, 85] {
            self.repeated(most, half);
            let wants = self.condition(Source::State, percent);
            let again = self.compute("%p", "setp.lt.and.u32", format!("{trips}, {most}, {wants}"));
            emit!(self, "@{again} bra {top};");
        }
    }

    /// An irreducible loop: threads enter at either of its halves.
    fn two_entry_loop(&mut self, half: Inside) {
        let (first, second, most) = (self.fresh("FIRST"), self.fresh("SECOND"), self.affordable(4));
        let (byte, jumps_in) = (self.byte(Source::Key), self.any_condition());
        let left = self.compute("%t", "rem.u32", format!("{byte}, {most}"));
        emit!(self, "@{jumps_in} bra {second};");
        for label in [&first, &second] {
            self.place(label);
            self.repeated(most, half);
        }
        emit!(self, "sub.s32 {left}, {left}, 1;");
        let more = self.compute("%p", "setp.ge.s32", format!("{left}, 0"));
        emit!(self, "@{more} bra {first};");
    }

    pub fn repeated(&mut self, most: u32, body: Inside) {
        self.repeats *= most;
        body(self);
        self.repeats /= most;
    }
}
