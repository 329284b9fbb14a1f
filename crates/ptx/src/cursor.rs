//! Editing a body by writing PTX into it.

use crate::ir::{Block, BlockId, Body, Inst, Operand, Origin, Reg, Terminator, Type};
use crate::syntax::{ParseError, Scope, parse_snippet};

/// A place in a body where PTX text is appended.
///
/// The text may declare registers, variables and labels, which later text from the same cursor can name; braces
/// keep them local. A [`Reg`], [`Guard`](crate::Guard) or [`BlockId`] formatted into the text stands for itself.
///
/// ```
/// use reconverge_ptx::{Body, Cursor, Origin, Type};
///
/// let mut body = Body::default();
/// let mut cursor = Cursor::new(&mut body, Origin::Strategy("example".into()));
/// let sum = cursor.reg(Type::B32);
/// cursor.emit(format!(
///     ".reg .pred more;
///      mov.u32 {sum}, 0;
///      again: add.u32 {sum}, {sum}, 3;
///      setp.lt.u32 more, {sum}, 10;
///      @more bra again;
///      ret;"
/// ))?;
/// assert_eq!(body.insts().count(), 3);
/// # Ok::<(), reconverge_ptx::ParseError>(())
/// ```
pub struct Cursor<'a> {
    /// The body being edited.
    pub body: &'a mut Body,
    /// The origin of all that is added.
    pub origin: Origin,
    block: Option<BlockId>,
    names: Scope,
}

impl<'a> Cursor<'a> {
    /// A cursor that is nowhere yet, or at the entry of a body that has no blocks.
    pub fn new(body: &'a mut Body, origin: Origin) -> Self {
        let mut cursor = Cursor { body, origin, block: None, names: Scope::default() };
        if cursor.body.blocks.is_empty() {
            cursor.start();
        }
        cursor
    }

    /// A fresh register.
    pub fn reg(&mut self, ty: Type) -> Reg {
        self.body.new_reg(ty)
    }

    /// A fresh, empty block that returns. The cursor stays where it is.
    pub fn block(&mut self) -> BlockId {
        self.body.add_block(Block::new(Terminator::Return, self.origin.clone()))
    }

    /// Moves to a fresh block that nothing leads to yet.
    pub fn start(&mut self) -> BlockId {
        let block = self.block();
        self.go_to(block);
        block
    }

    /// Moves to the end of a block. A label or a branch in the next text replaces the block's terminator.
    pub fn go_to(&mut self, block: BlockId) -> &mut Self {
        self.block = Some(block);
        self
    }

    /// The block that the next instruction goes into.
    pub fn here(&mut self) -> BlockId {
        self.block.unwrap_or_else(|| self.start())
    }

    /// Makes a name in later text stand for a register or a literal.
    pub fn bind(&mut self, name: &str, value: impl Into<Operand>) {
        self.names.values.insert(name.into(), value.into());
    }

    /// Appends PTX statements.
    pub fn emit(&mut self, text: impl AsRef<str>) -> Result<(), ParseError> {
        self.block = parse_snippet(text.as_ref(), self.body, &mut self.names, self.block, &self.origin)?;
        Ok(())
    }

    /// Appends an instruction as it is.
    pub fn push(&mut self, inst: Inst) {
        let block = self.here();
        self.body[block].insts.push(inst);
    }

    /// Ends the current block.
    pub fn end(&mut self, terminator: Terminator) {
        let block = self.here();
        self.body[block].terminator = terminator;
        self.body[block].origin = self.origin.clone();
        self.block = None;
    }

    /// Ends the current block with a jump.
    pub fn jump(&mut self, target: BlockId) {
        self.end(Terminator::Jump(target));
    }
}
