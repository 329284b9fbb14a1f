//! Sharing a launch's items out among blocks in equal runs.

use super::Result;
use super::emit::{number_param, value};
use super::identity::item_count;
use reconverge_plan::{Expr, Launch};
use reconverge_ptx::{Cursor, Reg};

/// The run of items that one block works on.
#[derive(Clone, Copy)]
pub struct Tile {
    /// The first item.
    pub first: Reg,
    /// How many there are; possibly none.
    pub size: Reg,
}

impl Tile {
    /// This block's tile, of the items counted in a parameter. Tiles start at multiples of 32.
    pub fn of_block(cursor: &mut Cursor, count: &str) -> Result<Tile> {
        let (items, blocks) = (number_param(cursor, count)?, value(cursor, "mov.u32", "%nctaid.x")?);
        let (first, size) =
            (value(cursor, "mov.u32", "%ctaid.x")?, value(cursor, "add.u32", format!("{items}, {blocks}"))?);
        cursor.emit(format!(
            "{{ .reg .b32 left;
                sub.u32 {size}, {size}, 1;
                div.u32 {size}, {size}, {blocks};
                add.u32 {size}, {size}, 31;
                and.b32 {size}, {size}, -32;
                mul.lo.u32 {first}, {first}, {size};
                min.u32 {first}, {first}, {items};
                sub.u32 left, {items}, {first};
                min.u32 {size}, {size}, left; }}"
        ))?;
        Ok(Tile { first, size })
    }

    /// Sets a register to the item at a position in the tile.
    pub fn select(self, cursor: &mut Cursor, item: Reg, position: Reg) -> Result {
        Ok(cursor.emit(format!("add.u32 {item}, {}, {position};", self.first))?)
    }
}

/// The user's launch again, with tiles of at most `most` items, a multiple of 32. Tiles shrink so that the blocks
/// come in whole waves, which also keeps a small launch spread over the machine.
pub fn launch(user: &Launch, threads: u32, most: u32) -> Launch {
    let waves = item_count(user).div_ceil(Expr::resident_blocks() * most);
    let blocks = (waves * Expr::resident_blocks()).min(item_count(user).div_ceil(threads.min(most)));
    Launch::linear(user.kernel.clone(), blocks, threads, user.args.clone())
}
