//! PTX for programs that rewrite it: [`parse`], the IR, its [`analysis`], a [`Cursor`] for edits, and printing
//! through [`Display`](std::fmt::Display).

#![warn(missing_docs)]

pub mod analysis;
mod cursor;
mod ir;
pub mod passes;
mod syntax;
mod verify;

pub use cursor::Cursor;
pub use ir::*;
pub use passes::normalise;
pub use syntax::{ParseError, parse};
pub use verify::{VerifyError, verify};
