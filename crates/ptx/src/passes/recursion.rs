//! Recursive functions, and a fault of ptxas around them.
//!
//! When only some lanes call a recursive function, the warp may still be split where the paths join. ptxas 13.0 takes
//! it to be whole there, and drops `bar.warp.sync` and the waiting of votes and shuffles. It assumes no such thing of
//! a function that may sleep, so a guard is a `nanosleep` that never runs.

use crate::Cursor;
use crate::ir::{BlockId, Function, Inst, Module, Name, Origin};
use petgraph::algo::kosaraju_scc;
use petgraph::graph::DiGraph;
use std::collections::{HashMap, HashSet};

const GUARD: Origin = Origin::Strategy(Name::new_static("recursion"));

/// Keeps warp-level code right on a GPU after a divergent call of a recursive function. [`super::normalise`] undoes it.
pub fn guard_recursion(module: &mut Module) {
    remove_guards(module);
    let recursive = recursive_functions(module);
    if !recursive.is_empty() {
        module.require((6, 3), 70);
    }
    let functions = module.functions.iter_mut().filter(|function| recursive.contains(&function.name));
    for body in functions.filter_map(|function| function.body.as_mut()) {
        let own = std::mem::take(&mut body[BlockId::ENTRY].insts);
        let guard = ".reg .b32 lane; .reg .pred never;
                     mov.u32 lane, %lanemask_eq; setp.eq.u32 never, lane, 0; @never nanosleep.u32 1;";
        Cursor::new(body, GUARD).go_to(BlockId::ENTRY).emit(guard).expect("the guard is valid PTX");
        body[BlockId::ENTRY].insts.extend(own);
    }
}

pub(super) fn remove_guards(module: &mut Module) {
    let bodies = module.functions.iter_mut().filter_map(|function| function.body.as_mut());
    bodies.flat_map(|body| &mut body.blocks).for_each(|block| block.insts.retain(|inst| inst.origin != GUARD));
}

/// The functions that name themselves, directly or through others.
pub(super) fn recursive_functions(module: &Module) -> HashSet<Name> {
    let mut graph = DiGraph::<&Function, ()>::new();
    let nodes: HashMap<&Name, _> = module.functions.iter().map(|it| (&it.name, graph.add_node(it))).collect();
    for function in &module.functions {
        let named = function.insts().flat_map(Inst::symbols).filter_map(|name| nodes.get(name));
        named.for_each(|&callee| _ = graph.add_edge(nodes[&function.name], callee, ()));
    }
    let cycles = kosaraju_scc(&graph).into_iter().filter(|it| it.len() > 1 || graph.contains_edge(it[0], it[0]));
    cycles.flatten().map(|node| graph[node].name.clone()).collect()
}
