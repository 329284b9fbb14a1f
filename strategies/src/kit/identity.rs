//! Letting any thread stand in for any of the user's threads.
//!
//! The user's thread becomes an *item*: a number from which `%tid`, `%ctaid`, `%ntid`, `%nctaid` and `%laneid` are
//! worked out wherever they are read. So that number is all the identity that a moved thread has to carry.

use super::emit::{number_param, run, test, typed, value, when};
use super::{Kernel, Result};
use reconverge_plan::{Expr, Failure, Launch};
use reconverge_ptx::{BlockId, Body, Cursor, Inst, Name, Operand, Origin, Reg, Type};

/// The most items in a launch. It leaves room for counters to overshoot.
const MAX_ITEMS: u32 = 1 << 31;

/// The number of threads in one of the user's launches.
pub fn item_count(launch: &Launch) -> Expr {
    thread_count(launch).within(0, MAX_ITEMS)
}

/// The same, however many they are.
pub(super) fn thread_count(launch: &Launch) -> Expr {
    launch.grid.iter().chain(&launch.block).cloned().reduce(|all, size| all * size).unwrap_or(1u32.into())
}

/// A size of the launch, with its reciprocal: dividing by that takes 6 instructions, not 20.
#[derive(Clone)]
pub(super) struct Divisor {
    size: Name,
    reciprocal: Name,
}

impl Divisor {
    pub fn new(kernel: &mut Kernel, of: impl Fn(&Launch) -> Expr + Clone + 'static) -> Divisor {
        let size = kernel.number_param("size", of.clone());
        let reciprocal = move |launch: &Launch| Expr::from(u32::MAX).div_floor(of(launch).max(1u32));
        Divisor { size, reciprocal: kernel.number_param("reciprocal", reciprocal) }
    }

    fn size(&self, cursor: &mut Cursor) -> Result<Reg> {
        number_param(cursor, &self.size)
    }

    /// The quotient and the remainder. The reciprocal is rounded down, so the first guess may be one short.
    pub fn divide(&self, cursor: &mut Cursor, number: Reg) -> Result<[Reg; 2]> {
        let (size, reciprocal) = (self.size(cursor)?, number_param(cursor, &self.reciprocal)?);
        let guess = value(cursor, "mul.hi.u32", format!("{number}, {reciprocal}"))?;
        let taken = value(cursor, "mul.lo.u32", format!("{guess}, {size}"))?;
        let left = value(cursor, "sub.u32", format!("{number}, {taken}"))?;
        let is_short = value(cursor, "set.ge.u32.u32", format!("{left}, {size}"))?;
        let less = value(cursor, "sub.u32", format!("{left}, {size}"))?;
        Ok([
            value(cursor, "sub.u32", format!("{guess}, {is_short}"))?,
            value(cursor, "min.u32", format!("{left}, {less}"))?,
        ])
    }
}

/// Whether a special register is one that items stand in for.
pub fn is_identity(special: &str) -> bool {
    special == "%laneid" || ["%tid.", "%ntid.", "%ctaid.", "%nctaid."].iter().any(|stem| special.starts_with(stem))
}

/// Items numbered across the whole grid, block by block.
pub struct Items {
    /// Set this before the user's code runs.
    pub item: Reg,
    /// The parameter that holds the number of items.
    pub count: Name,
}

impl Items {
    /// If there are more items than `position`, runs the user's code, from its start to its exit, on the one that
    /// `select` gives.
    pub fn run_one(
        &self,
        cursor: &mut Cursor,
        position: Reg,
        (start, exit): (BlockId, BlockId),
        select: impl FnOnce(&mut Cursor) -> Result<Reg>,
    ) -> Result {
        let count = number_param(cursor, &self.count)?;
        let exists = test(cursor, position, "lt", count)?;
        when(cursor, exists, |cursor| {
            let item = select(cursor)?;
            cursor.emit(format!("mov.u32 {}, {item};", self.item))?;
            run(cursor, start, exit);
            Ok(())
        })
    }
}

/// Makes the user's code independent of the launch's shape. No block is added or renumbered.
pub fn across_grid(kernel: &mut Kernel) -> Result<Items> {
    let block = kernel.block_shape()?;
    if kernel.launches().iter().flat_map(|launch| &launch.grid).any(|axis| axis.names().contains(&"occupancy")) {
        return Err(Failure::declined("the grid depends on the kernel's occupancy, which the rewrite would change"));
    }
    let grid = [0, 1, 2].map(|axis| {
        let flat = kernel.launches().iter().all(|launch| launch.grid[axis] == 1u32.into());
        (!flat).then(|| Divisor::new(kernel, move |launch| launch.grid[axis].clone()))
    });
    let item = kernel.body.new_reg(Type::B32);
    Shape { item, block, grid: Some(grid), width: kernel.width }.substitute(&mut kernel.cursor())?;
    Ok(Items { item, count: kernel.number_param("items", item_count) })
}

/// Lets threads stand in for others of their own block. Gives the register for the item's number in the block.
pub fn within_block(kernel: &mut Kernel) -> Result<Reg> {
    let (block, item) = (kernel.block_shape()?, kernel.body.new_reg(Type::B32));
    Shape { item, block, grid: None, width: kernel.width }.substitute(&mut kernel.cursor())?;
    Ok(item)
}

/// Makes code that was written for blocks of this shape run in blocks of as many threads along x.
pub(super) fn flatten_block(body: &mut Body, block: [u32; 3], width: u32, origin: &Origin) -> Result {
    let mut cursor = Cursor::new(body, origin.clone());
    let item = cursor.reg(Type::B32);
    Shape { item, block, grid: None, width }.substitute(&mut cursor)?;
    Ok(cursor.go_to(BlockId::ENTRY).emit(format!("mov.u32 {item}, %tid.x;"))?)
}

struct Shape {
    item: Reg,
    block: [u32; 3],
    /// Each axis that may be longer than 1; `None` if items stay in their block.
    grid: Option<[Option<Divisor>; 3]>,
    width: u32,
}

impl Shape {
    fn substitute(&self, cursor: &mut Cursor) -> Result {
        let replaced = |name: &str| is_identity(name) && (self.grid.is_some() || !name.contains("ctaid"));
        substitute(cursor, |cursor, name| replaced(name).then(|| self.compute(cursor, name)).transpose())
    }

    fn compute(&self, cursor: &mut Cursor, special: &str) -> Result<Reg> {
        let (stem, axis) = special.split_once('.').unwrap_or((special, "x"));
        let axis =
            "xyz".find(axis).ok_or_else(|| Failure::declined(format!("`{special}` is not an axis of the launch")))?;
        let threads: u32 = self.block.iter().product();
        let in_block = |cursor: &mut Cursor| {
            if self.grid.is_some() { remainder(cursor, self.item, threads) } else { Ok(self.item) }
        };
        let grid = self.grid.clone().unwrap_or_default();
        match (stem, &grid[axis]) {
            ("%ntid", _) => value(cursor, "mov.u32", self.block[axis]),
            ("%laneid", _) => in_block(cursor).and_then(|thread| remainder(cursor, thread, self.width)),
            ("%tid", _) => {
                let thread = in_block(cursor)?;
                let row = quotient(cursor, thread, self.block[..axis].iter().product())?;
                let outermost = self.block[axis + 1..].iter().all(|&size| size == 1);
                if outermost { Ok(row) } else { remainder(cursor, row, self.block[axis]) }
            }
            ("%nctaid", None) => value(cursor, "mov.u32", 1),
            ("%nctaid", Some(axis)) => axis.size(cursor),
            (_, None) => value(cursor, "mov.u32", 0),
            (_, Some(own)) => {
                let mut index = quotient(cursor, self.item, threads)?;
                for inner in grid[..axis].iter().flatten() {
                    index = inner.divide(cursor, index)?[0];
                }
                let is_outermost = grid[axis + 1..].iter().all(Option::is_none);
                Ok(if is_outermost { index } else { own.divide(cursor, index)?[1] })
            }
        }
    }
}

fn quotient(cursor: &mut Cursor, of: Reg, by: u32) -> Result<Reg> {
    match by {
        1 => Ok(of),
        _ if by.is_power_of_two() => value(cursor, "shr.u32", format!("{of}, {}", by.ilog2())),
        _ => value(cursor, "div.u32", format!("{of}, {by}")),
    }
}

fn remainder(cursor: &mut Cursor, of: Reg, by: u32) -> Result<Reg> {
    match by.is_power_of_two() {
        true => value(cursor, "and.b32", format!("{of}, {}", by - 1)),
        false => value(cursor, "rem.u32", format!("{of}, {by}")),
    }
}

/// Makes all code read registers in the place of special ones, where `instead` gives one. That may write code, which
/// then runs just before the instruction.
pub(super) fn substitute(cursor: &mut Cursor, instead: impl Fn(&mut Cursor, &str) -> Result<Option<Reg>>) -> Result {
    for block in cursor.body.block_ids() {
        for mut inst in std::mem::take(&mut cursor.body[block].insts) {
            for name in Vec::from_iter(inst.specials().into_iter().cloned()) {
                let Some(mut reg) = instead(cursor.go_to(block), &name)? else { continue };
                // Old PTX reads the 32-bit indices with 16-bit instructions.
                if inst.opcode == "mov" && inst.ty().is_some_and(|ty| ty.bytes() == 2) {
                    reg = typed(cursor, Type::B16, "cvt.u16.u32", reg)?;
                }
                replace(&mut inst, &name, reg);
            }
            cursor.go_to(block).push(inst);
        }
    }
    Ok(())
}

/// Makes an instruction read a register in the place of a special one.
pub fn replace(inst: &mut Inst, special: &Name, reg: Reg) {
    for operand in &mut inst.operands {
        operand.for_each_leaf_mut(&mut |leaf| {
            if matches!(leaf, Operand::Special(name) if name == special) {
                *leaf = reg.into();
            }
        });
    }
}
