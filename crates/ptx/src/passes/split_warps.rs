//! Guards against a fault of ptxas.
//!
//! A warp may still be split where paths join after a call of a recursive function, or after a cycle with two ways in.
//! ptxas 13.0 takes it to be whole there, so its barriers, votes and shuffles do not wait for the other lanes. It
//! assumes no such thing after code that may sleep, so a guard is a `nanosleep` that never runs.

use crate::Cursor;
use crate::analysis::{BlockSet, Cfg, Dominators};
use crate::ir::{BlockId, Body, Module, Name, Origin};

const ORIGIN: Origin = Origin::Strategy(Name::new_static("ptxas-guard"));
const GUARD: &str = "{ .reg .b32 lane; .reg .pred never;
                       mov.u32 lane, %lanemask_eq; setp.eq.u32 never, lane, 0; @never nanosleep.u32 1; }";

/// Keeps ptxas from taking a split warp for a whole one. [`super::normalise`] undoes it.
pub fn guard_split_warps(module: &mut Module) {
    remove_guards(module);
    let (recursive, mut any) = (module.recursive_functions(), false);
    for function in &mut module.functions {
        let Some(body) = &mut function.body else { continue };
        let mut places = side_entrances(body);
        places.extend(recursive.contains(&function.name).then_some(BlockId::ENTRY));
        for block in places {
            let own = std::mem::take(&mut body[block].insts);
            Cursor::new(body, ORIGIN).go_to(block).emit(GUARD).expect("the guard is valid PTX");
            body[block].insts.extend(own);
            any = true;
        }
    }
    if any {
        module.require((6, 3), 70);
    }
}

pub(super) fn remove_guards(module: &mut Module) {
    let bodies = module.functions.iter_mut().filter_map(|function| function.body.as_mut());
    bodies.flat_map(|body| &mut body.blocks).for_each(|block| block.insts.retain(|inst| inst.origin != ORIGIN));
}

/// A block of each cycle that has several ways in.
fn side_entrances(body: &Body) -> BlockSet {
    let cfg = Cfg::new(body);
    let dominators = Dominators::new(&cfg);
    let edges = cfg.order().iter().flat_map(|&from| cfg.successors(from).iter().map(move |&to| (from, to)));
    let back = edges.filter(|&(from, to)| cfg.position(to) <= cfg.position(from));
    back.filter(|&(from, to)| !dominators.dominates(to, from)).map(|(_, to)| to).collect()
}
