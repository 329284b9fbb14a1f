//! Control flow and block-wide idioms that several strategies write.

use super::Result;
use reconverge_ptx::{BlockId, Cursor, Guard, Inst, Reg, Terminator, Type};
use std::fmt::Display;

/// The mask of all lanes of a warp.
pub fn full_mask(width: u32) -> u32 {
    u32::MAX >> (32 - width)
}

/// A fresh 32-bit register, set by an instruction written without its result: `value(cursor, "add.u32", "a, 1")`.
pub fn value(cursor: &mut Cursor, mnemonic: &str, sources: impl Display) -> Result<Reg> {
    typed(cursor, Type::B32, mnemonic, sources)
}

/// As [`value`], for any type.
pub fn typed(cursor: &mut Cursor, ty: Type, mnemonic: &str, sources: impl Display) -> Result<Reg> {
    let result = cursor.reg(ty);
    cursor.emit(format!("{mnemonic} {result}, {sources};"))?;
    Ok(result)
}

/// A copy of an instruction that has one result, and the fresh register that it sets. `sources` has an entry for each
/// register that it reads: another to read there, or `None` to keep it.
pub fn copy_of(cursor: &mut Cursor, inst: &Inst, sources: impl IntoIterator<Item = Option<Reg>>) -> (Inst, Reg) {
    let (mut copy, mut sources) = (inst.clone(), sources.into_iter());
    let result = cursor.reg(inst.defs().first().map_or(Type::B32, |&reg| cursor.body.type_of(reg)));
    copy.map_uses(|reg| sources.next().flatten().unwrap_or(reg));
    copy.map_defs(|_| result);
    (copy, result)
}

/// Compares unsigned numbers: `test(cursor, a, "lt", b)`.
pub fn test(cursor: &mut Cursor, a: impl Display, relation: &str, b: impl Display) -> Result<Guard> {
    typed(cursor, Type::Pred, &format!("setp.{relation}.u32"), format!("{a}, {b}")).map(Guard::when)
}

/// The thread's number in a one-dimensional grid whose blocks have this many threads.
pub fn global_thread(cursor: &mut Cursor, threads: u32) -> Result<Reg> {
    let (block, thread) = (value(cursor, "mov.u32", "%ctaid.x")?, value(cursor, "mov.u32", "%tid.x")?);
    value(cursor, "mad.lo.u32", format!("{block}, {threads}, {thread}"))
}

/// The block's number in a grid with this many axes.
pub fn global_block(cursor: &mut Cursor, axes: usize) -> Result<Reg> {
    let names = &["x", "y", "z"][..axes];
    let number = value(cursor, "mov.u32", format!("%ctaid.{}", names[axes - 1]))?;
    for axis in names.iter().rev().skip(1) {
        let index = value(cursor, "mov.u32", format!("%ctaid.{axis}"))?;
        let size = value(cursor, "mov.u32", format!("%nctaid.{axis}"))?;
        cursor.emit(format!("mad.lo.u32 {number}, {number}, {size}, {index};"))?;
    }
    Ok(number)
}

/// Loads a `u32` parameter.
pub fn number_param(cursor: &mut Cursor, name: &str) -> Result<Reg> {
    value(cursor, "ld.param.u32", format!("[{name}]"))
}

/// The global address of an element of the buffer that a parameter points to.
pub fn global_element(cursor: &mut Cursor, param: &str, index: impl Display, bytes: impl Display) -> Result<Reg> {
    let generic = typed(cursor, Type::B64, "ld.param.u64", format!("[{param}]"))?;
    let base = typed(cursor, Type::B64, "cvta.to.global.u64", generic)?;
    typed(cursor, Type::B64, "mad.wide.u32", format!("{index}, {bytes}, {base}"))
}

/// The address of an element of a shared variable.
pub fn shared_element(cursor: &mut Cursor, variable: &str, index: impl Display, bytes: u32) -> Result<Reg> {
    let base = value(cursor, "mov.u32", variable)?;
    value(cursor, "mad.lo.u32", format!("{index}, {bytes}, {base}"))
}

/// Runs `then` for the lanes where the guard holds.
pub fn when(cursor: &mut Cursor, guard: Guard, then: impl FnOnce(&mut Cursor) -> Result) -> Result {
    let (inside, after) = (cursor.block(), cursor.block());
    cursor.end(Terminator::branch(!guard, after, inside));
    then(cursor.go_to(inside))?;
    cursor.jump(after);
    cursor.go_to(after);
    Ok(())
}

/// `for (index = from; index < below; index += step)`. Gives the index, which keeps its last value.
pub fn count_up(
    cursor: &mut Cursor,
    (from, below, step): (impl Display, impl Display, impl Display),
    each: impl FnOnce(&mut Cursor, Reg) -> Result,
) -> Result<Reg> {
    let index = value(cursor, "mov.u32", from)?;
    let any = test(cursor, index, "lt", &below)?;
    when(cursor, any, |cursor| {
        let head = loop_head(cursor);
        each(cursor, index)?;
        cursor.emit(format!("add.u32 {index}, {index}, {step};"))?;
        let more = test(cursor, index, "lt", &below)?;
        Ok(cursor.emit(format!("{more} bra {head};"))?)
    })?;
    Ok(index)
}

/// Goes on in a new block, for a loop that ptxas should not unroll.
pub fn loop_head(cursor: &mut Cursor) -> BlockId {
    let head = cursor.block();
    cursor.jump(head);
    cursor.go_to(head).body[head].nounroll = true;
    head
}

/// Runs existing code from `start`, and goes on in `end`, an empty block that it leads to.
pub fn run(cursor: &mut Cursor, start: BlockId, end: BlockId) {
    cursor.jump(start);
    cursor.go_to(end);
}

/// Goes to the block whose position is `selector - first`, through a tree of compares.
pub fn dispatch(cursor: &mut Cursor, selector: Reg, first: u32, targets: &[BlockId]) -> Result {
    if let [only] = targets {
        cursor.jump(*only);
        return Ok(());
    }
    let (low, high) = targets.split_at(targets.len() / 2);
    let (middle, sides) = (first + low.len() as u32, [cursor.block(), cursor.block()]);
    let is_high = test(cursor, selector, "ge", middle)?;
    cursor.end(Terminator::branch(is_high, sides[1], sides[0]));
    dispatch(cursor.go_to(sides[0]), selector, first, low)?;
    dispatch(cursor.go_to(sides[1]), selector, middle, high)
}

/// The threads of a block, numbered from 0 whatever its shape.
#[derive(Clone, Copy)]
pub struct Team {
    /// This thread's number.
    pub thread: Reg,
    /// How many there are.
    pub size: u32,
    /// Lanes in a warp.
    pub width: u32,
}

impl Team {
    /// Numbers the threads of a block of this shape.
    pub fn new(cursor: &mut Cursor, shape: [u32; 3], width: u32) -> Result<Team> {
        let mut thread = value(cursor, "mov.u32", "%tid.x")?;
        for (axis, size, stride) in [("y", shape[1], shape[0]), ("z", shape[2], shape[0] * shape[1])] {
            if size > 1 {
                let index = value(cursor, "mov.u32", format!("%tid.{axis}"))?;
                thread = value(cursor, "mad.lo.u32", format!("{index}, {stride}, {thread}"))?;
            }
        }
        Ok(Team { thread, size: shape.iter().product(), width })
    }

    /// Shares out the numbers below `count` among the threads.
    pub fn each(
        self,
        cursor: &mut Cursor,
        count: impl Display,
        each: impl FnOnce(&mut Cursor, Reg) -> Result,
    ) -> Result {
        count_up(cursor, (self.thread, count, self.size), each).map(drop)
    }

    /// Zeroes the first words of a shared variable, and waits for the block.
    pub fn clear(self, cursor: &mut Cursor, variable: &str, words: u32) -> Result {
        let zero = |cursor: &mut Cursor, word| {
            let at = shared_element(cursor, variable, word, 4)?;
            Ok(cursor.emit(format!("st.shared.u32 [{at}], 0;"))?)
        };
        if words <= self.size {
            let mine = test(cursor, self.thread, "lt", words)?;
            when(cursor, mine, |cursor| zero(cursor, self.thread))?;
        } else {
            self.each(cursor, words, zero)?;
        }
        Ok(cursor.emit("barrier.sync 0;")?)
    }

    /// Waits for the block, replaces each shared word by the sum of those before it, and waits again. The variable
    /// must have [`Self::scanned_words`] words, and the block at least a whole warp.
    pub fn scan(self, cursor: &mut Cursor, variable: &str, words: u32) -> Result {
        let (share, lane, all) =
            (Self::scanned_words(words, self.width) / self.width, self.thread, full_mask(self.width));
        cursor.emit("barrier.sync 0;")?;
        let first_warp = test(cursor, lane, "lt", self.width)?;
        when(cursor, first_warp, |cursor| {
            let (at, own) = (shared_element(cursor, variable, lane, 4 * share)?, value(cursor, "mov.u32", 0)?);
            let each_word = |cursor: &mut Cursor, statements: &str| {
                count_up(cursor, (0, share, 1), |cursor, word| {
                    let find =
                        format!(".reg .b32 at, count; mad.lo.u32 at, {word}, 4, {at}; ld.shared.u32 count, [at];");
                    Ok(cursor.emit(format!("{{ {find} {statements} }}"))?)
                })
            };
            each_word(cursor, &format!("add.u32 {own}, {own}, count;"))?;
            let sum = value(cursor, "mov.u32", own)?;
            for distance in (0..self.width.ilog2()).map(|step| 1 << step) {
                cursor.emit(format!(
                    "{{ .reg .b32 below; .reg .pred exists;
                        shfl.sync.up.b32 below|exists, {sum}, {distance}, 0, {all};
                        @exists add.u32 {sum}, {sum}, below; }}"
                ))?;
            }
            cursor.emit(format!("sub.u32 {sum}, {sum}, {own};"))?;
            each_word(cursor, &format!("st.shared.u32 [at], {sum}; add.u32 {sum}, {sum}, count;")).map(drop)
        })?;
        Ok(cursor.emit("barrier.sync 0;")?)
    }

    /// The words that a scan of `words` touches: an odd number for each lane, which avoids bank conflicts.
    pub fn scanned_words(words: u32, width: u32) -> u32 {
        (words.div_ceil(width) | 1) * width
    }
}
