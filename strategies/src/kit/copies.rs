//! Merging the copies of a heavy arm that unrolling left, so that lanes waiting at any of them can run it together.

use super::melding::meld_branch;
use super::{Kernel, Result};
use reconverge_plan::Failure;
use reconverge_ptx::analysis::{BlockSet, Cfg, Dominators};
use reconverge_ptx::{BlockId, Guard, Terminator, Type};

/// Makes two arms one, entered with a flag that says where to go on afterwards. Gives its first block. If they are
/// not alike, the kernel stays as it was.
pub fn merge_arms(kernel: &mut Kernel, starts: [BlockId; 2]) -> Result<BlockId> {
    let before = kernel.body.clone();
    let merged = behind_one_branch(kernel, starts).and_then(|head| Ok((head, meld_branch(kernel, head)?)));
    let (head, body) = merged.inspect_err(|_| kernel.body = before)?;
    kernel.body = body;
    Ok(head)
}

fn behind_one_branch(kernel: &mut Kernel, starts: [BlockId; 2]) -> Result<BlockId> {
    let cfg = Cfg::new(&kernel.body);
    let dominators = Dominators::new(&cfg);
    let own = starts.map(|start| cfg.reach([start], |block| !dominators.dominates(start, block)));
    let leaves_to = |own: &BlockSet| {
        let targets: BlockSet =
            own.iter().flat_map(|&block| cfg.successors(block)).copied().filter(|next| !own.contains(next)).collect();
        targets.first().copied().filter(|target| targets.len() == 1 && !starts.contains(target))
    };
    let (Some(first), Some(second), true) = (leaves_to(&own[0]), leaves_to(&own[1]), own[0].is_disjoint(&own[1]))
    else {
        return Err(Failure::declined("an arm has several ways out"));
    };
    let mut cursor = kernel.cursor();
    let (flag, head, join) = (Guard::when(cursor.reg(Type::Pred)), cursor.block(), cursor.block());
    cursor.go_to(head).end(Terminator::branch(flag, starts[0], starts[1]));
    cursor.go_to(join).end(Terminator::branch(flag, first, second));
    for (((start, own), after), value) in starts.into_iter().zip(&own).zip([first, second]).zip([1, 0]) {
        let enter = cursor.start();
        cursor.emit(format!("mov.pred {}, {value}; bra {head};", flag.reg))?;
        let entries = cfg.predecessors(start).iter().filter(|from| !own.contains(from));
        entries.for_each(|&from| cursor.body[from].terminator.retarget(start, enter));
        own.iter().for_each(|&block| cursor.body[block].terminator.retarget(after, join));
    }
    Ok(head)
}
