//! The code of one function.

use super::{Guard, Inst, Name, Origin, Reg, Type, Variable};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fmt;
use std::ops::{Index, IndexMut};

/// A basic block of one [`Body`]. It displays as `$B7`, which a [`Cursor`](crate::Cursor) reads back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct BlockId(pub u32);

impl BlockId {
    /// The block where a function starts.
    pub const ENTRY: BlockId = BlockId(0);

    /// The position in [`Body::blocks`].
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl fmt::Display for BlockId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "$B{}", self.0)
    }
}

/// How a block ends.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Terminator {
    /// Goes on in another block. It prints as nothing when that block comes next.
    Jump(BlockId),
    /// `@guard bra`
    Branch {
        /// The condition.
        guard: Guard,
        /// Where lanes go when the guard holds, and where they go otherwise.
        targets: [BlockId; 2],
        /// `.uni`: the compiler promises that the active lanes agree.
        uniform: bool,
    },
    /// `brx.idx`
    Switch {
        /// A 32-bit position in `targets`.
        index: Reg,
        /// Where lanes go.
        targets: Vec<BlockId>,
    },
    /// `ret`
    Return,
    /// `exit`: ends the thread, also from a called function.
    Exit,
    /// `trap`: aborts the launch.
    Trap,
}

impl Terminator {
    /// A branch that may diverge.
    pub fn branch(guard: Guard, taken: BlockId, otherwise: BlockId) -> Terminator {
        Terminator::Branch { guard, targets: [taken, otherwise], uniform: false }
    }

    /// The blocks that may come next, possibly with repeats.
    pub fn targets(&self) -> &[BlockId] {
        match self {
            Terminator::Jump(target) => std::slice::from_ref(target),
            Terminator::Branch { targets, .. } => targets,
            Terminator::Switch { targets, .. } => targets,
            Terminator::Return | Terminator::Exit | Terminator::Trap => &[],
        }
    }

    /// As [`Self::targets`], for editing.
    pub fn targets_mut(&mut self) -> &mut [BlockId] {
        match self {
            Terminator::Jump(target) => std::slice::from_mut(target),
            Terminator::Branch { targets, .. } => targets,
            Terminator::Switch { targets, .. } => targets,
            Terminator::Return | Terminator::Exit | Terminator::Trap => &mut [],
        }
    }

    /// Replaces every target.
    pub fn map_targets(&mut self, mut map: impl FnMut(BlockId) -> BlockId) {
        self.targets_mut().iter_mut().for_each(|target| *target = map(*target));
    }

    /// Sends the edges that went to `from` to `to`.
    pub fn retarget(&mut self, from: BlockId, to: BlockId) {
        self.map_targets(|target| if target == from { to } else { target });
    }

    /// The register that chooses the target.
    pub fn condition(&self) -> Option<Reg> {
        match self {
            Terminator::Branch { guard: Guard { reg, .. }, .. } | Terminator::Switch { index: reg, .. } => Some(*reg),
            _ => None,
        }
    }

    /// Replaces the register that chooses the target.
    pub fn map_condition(&mut self, map: impl FnOnce(Reg) -> Reg) {
        if let Terminator::Branch { guard: Guard { reg, .. }, .. } | Terminator::Switch { index: reg, .. } = self {
            *reg = map(*reg);
        }
    }
}

/// Straight-line code with one way in.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Block {
    /// The instructions, in order.
    pub insts: Vec<Inst>,
    /// How it ends.
    pub terminator: Terminator,
    /// Where the terminator came from.
    pub origin: Origin,
    /// `.pragma "nounroll"`: ptxas must not unroll the loop that starts here.
    pub nounroll: bool,
}

impl Block {
    /// A block with no instructions.
    pub fn new(terminator: Terminator, origin: Origin) -> Block {
        Block { insts: Vec::new(), terminator, origin, nounroll: false }
    }

    /// Replaces every register.
    pub fn map_regs(&mut self, mut map: impl FnMut(Reg) -> Reg) {
        self.insts.iter_mut().for_each(|inst| inst.map_regs(&mut map));
        self.terminator.map_condition(map);
    }
}

/// Registers, variables and blocks. Nested scopes are flattened, and names made unique, when PTX is parsed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Body {
    /// Each register's type.
    pub regs: Vec<Type>,
    /// The `.local` and `.shared` variables, and the `.param` variables of calls.
    pub variables: Vec<Variable>,
    /// The `.callprototype` and `.calltargets` directives of indirect calls: label and text.
    pub prototypes: Vec<(Name, String)>,
    /// In the order that they print; the first is the entry.
    pub blocks: Vec<Block>,
}

impl Body {
    /// A fresh register.
    pub fn new_reg(&mut self, ty: Type) -> Reg {
        self.regs.push(ty);
        Reg(self.regs.len() as u32 - 1)
    }

    /// A register's type.
    pub fn type_of(&self, reg: Reg) -> Type {
        self.regs[reg.index()]
    }

    /// Appends a block.
    pub fn add_block(&mut self, block: Block) -> BlockId {
        self.blocks.push(block);
        BlockId(self.blocks.len() as u32 - 1)
    }

    /// Every block's id, in order.
    pub fn block_ids(&self) -> impl DoubleEndedIterator<Item = BlockId> + use<> {
        (0..self.blocks.len() as u32).map(BlockId)
    }

    /// Every instruction, block by block.
    pub fn insts(&self) -> impl Iterator<Item = &Inst> {
        self.blocks.iter().flat_map(|block| &block.insts)
    }

    /// As [`Self::insts`], for editing.
    pub fn insts_mut(&mut self) -> impl Iterator<Item = &mut Inst> {
        self.blocks.iter_mut().flat_map(|block| &mut block.insts)
    }

    /// The variable of this name that the body declares.
    pub fn variable(&self, name: &str) -> Option<&Variable> {
        self.variables.iter().find(|variable| variable.name == name)
    }

    /// Appends a copy of each block. Edges among them lead to the copies; other edges stay. Gives each one's copy.
    pub fn copy_blocks(&mut self, blocks: impl IntoIterator<Item = BlockId>) -> BTreeMap<BlockId, BlockId> {
        let copies: BTreeMap<_, _> =
            blocks.into_iter().map(|block| (block, self.add_block(self[block].clone()))).collect();
        for &copy in copies.values() {
            self[copy].terminator.map_targets(|target| copies.get(&target).copied().unwrap_or(target));
        }
        copies
    }

    /// Appends another body's blocks, on registers of their own, with each `ret` a jump to `then`. Gives their entry,
    /// and what became of each register. Variables are left to the caller.
    pub fn append(&mut self, other: &Body, then: BlockId) -> (BlockId, impl Fn(Reg) -> Reg + use<>) {
        let (first_reg, first_block) = (self.regs.len() as u32, self.blocks.len() as u32);
        let renamed = move |reg: Reg| Reg(reg.0 + first_reg);
        self.regs.extend(&other.regs);
        for mut block in other.blocks.iter().cloned() {
            block.map_regs(renamed);
            block.terminator.map_targets(|target| BlockId(target.0 + first_block));
            if block.terminator == Terminator::Return {
                block.terminator = Terminator::Jump(then);
            }
            self.blocks.push(block);
        }
        (BlockId(first_block), renamed)
    }

    /// Moves a block's instructions from a position on, and its terminator, to a new block that it jumps to.
    pub fn split(&mut self, block: BlockId, at: usize) -> BlockId {
        let insts = self[block].insts.split_off(at);
        let rest = Block { insts, ..Block::new(self[block].terminator.clone(), self[block].origin.clone()) };
        let rest = self.add_block(rest);
        self[block].terminator = Terminator::Jump(rest);
        rest
    }

    /// Moves a block's instructions, and all edges into it, to a new block that jumps to it. It must not be the entry.
    pub fn split_front(&mut self, block: BlockId) -> BlockId {
        let front = BlockId(self.blocks.len() as u32);
        self.blocks.iter_mut().for_each(|other| other.terminator.retarget(block, front));
        let (insts, nounroll) = (std::mem::take(&mut self[block].insts), std::mem::take(&mut self[block].nounroll));
        self.add_block(Block { insts, nounroll, ..Block::new(Terminator::Jump(block), self[block].origin.clone()) })
    }

    /// Keeps just the blocks in `order`, renumbered to match. They must not lead to any other block.
    pub fn reorder(&mut self, order: &[BlockId]) {
        let mut position = vec![BlockId(u32::MAX); self.blocks.len()];
        order.iter().zip(0..).for_each(|(block, at)| position[block.index()] = BlockId(at));
        let mut old: Vec<Option<Block>> = self.blocks.drain(..).map(Some).collect();
        self.blocks = order.iter().filter_map(|block| old[block.index()].take()).collect();
        self.blocks.iter_mut().for_each(|block| block.terminator.map_targets(|target| position[target.index()]));
    }
}

impl Index<BlockId> for Body {
    type Output = Block;

    fn index(&self, block: BlockId) -> &Block {
        &self.blocks[block.index()]
    }
}

impl IndexMut<BlockId> for Body {
    fn index_mut(&mut self, block: BlockId) -> &mut Block {
        &mut self.blocks[block.index()]
    }
}
