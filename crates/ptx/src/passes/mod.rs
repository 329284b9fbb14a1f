//! Transformations that keep a kernel's meaning.

mod contraction;
mod dead_code;
mod guard_registers;
mod if_convert;
mod inline;
mod simplify;
mod split_warps;
mod webs;

pub use contraction::settle_contraction;
pub use dead_code::remove_dead_code;
pub use if_convert::Hammock;
pub use inline::inline_calls;
pub use simplify::{join_blocks, lay_out, simplify, unify_exits};
pub use split_warps::guard_split_warps;
pub use webs::split_webs;

use crate::ir::{BlockId, Module};
use simplify::nest_shared_headers;

/// Puts a kernel in the form that strategies see.
///
/// - Calls are inlined, unless they recurse, are indirect, or would make the kernel huge.
/// - Just one block returns, and it is empty. The entry is empty too, and nothing leads to it.
/// - Every block is reachable, and no other is a mere jump or could be joined to its predecessor.
/// - Nested loops that the compiler gave one header have an empty header each again.
/// - A register holds one value, or the values that meet in its phis; most have a single definition.
pub fn normalise(module: &mut Module, kernel: &str) {
    split_warps::remove_guards(module);
    inline_calls(module, kernel);
    if let Some(body) = module.function_mut(kernel).and_then(|function| function.body.as_mut()) {
        unify_exits(body);
        simplify(body);
        nest_shared_headers(body);
        let start = body.split(BlockId::ENTRY, 0);
        let rest = body.block_ids().filter(|&block| block != BlockId::ENTRY && block != start);
        body.reorder(&[BlockId::ENTRY, start].into_iter().chain(rest).collect::<Vec<_>>());
        split_webs(body);
    }
}
