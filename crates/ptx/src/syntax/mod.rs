//! PTX text to IR and back.

mod body;
mod declaration;
mod lines;
mod module;
mod operand;
mod print;
mod scope;
mod tokens;

pub(crate) use body::parse_snippet;
pub use module::parse;
pub(crate) use scope::Scope;
pub use tokens::ParseError;
