//! The one representation of PTX: modules of functions, each a graph of basic blocks over typed registers.
//!
//! Registers may have several definitions, as in PTX, which keeps editing simple. SSA is a view derived from
//! a body by [`crate::analysis::Ssa`].

mod body;
mod inst;
mod module;
mod operand;
mod origin;
mod types;

pub use body::{Block, BlockId, Body, Terminator};
pub use inst::{Call, Effect, Guard, Inst};
pub use module::{Directive, Function, FunctionKind, Initialiser, Linkage, Module, Variable, demangle};
pub use operand::{Address, Base, Operand, Reg};
pub use origin::Origin;
pub use types::{Space, Type};

/// A name that is cheap to clone and compares with `&str`.
pub type Name = smol_str::SmolStr;
