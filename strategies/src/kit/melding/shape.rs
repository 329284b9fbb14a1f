//! Finding the two sides of a branch, and matching their blocks.

use reconverge_ptx::analysis::{BlockSet, Cfg, Dominators};
use reconverge_ptx::{BlockId, Body, Guard, Inst, Terminator, Type};
use std::collections::HashMap;

/// The code that only one side of a branch runs, for each side. The first is the one where the guard holds.
pub struct Sides {
    pub head: BlockId,
    pub guard: Guard,
    starts: [BlockId; 2],
    pub own: [BlockSet; 2],
}

impl Sides {
    pub fn of(body: &Body, head: BlockId) -> Result<Sides, &'static str> {
        let cfg = Cfg::new(body);
        let Terminator::Branch { guard, targets: starts, .. } = body[head].terminator else {
            return Err("it is not a two-way branch");
        };
        let dominators = Dominators::new(&cfg);
        let is_private = |start: &BlockId| {
            cfg.predecessors(*start).iter().all(|&from| from == head || dominators.dominates(*start, from))
        };
        if !cfg.is_reachable(head)
            || !starts.iter().all(is_private)
            || starts.iter().any(|&start| dominators.dominates(start, head))
        {
            return Err("only one of its sides has code of its own");
        }
        let own = starts.map(|start| {
            cfg.reach([start], |block| {
                !dominators.dominates(start, block) || body[block].terminator == Terminator::Return
            })
        });
        if own.iter().any(BlockSet::is_empty) {
            Err("only one of its sides has code of its own")
        } else {
            Ok(Sides { head, guard, starts, own })
        }
    }

    pub fn blocks(&self) -> impl Iterator<Item = BlockId> {
        self.own.iter().flatten().copied()
    }

    /// The blocks in pairs, the starts first, if the sides' graphs are alike and leave to the same places. A branch
    /// of the second side is turned round where that makes them so.
    pub fn match_blocks(&self, body: &mut Body) -> Option<Vec<[BlockId; 2]>> {
        (self.own[0].len() == self.own[1].len()).then_some(())?;
        let (mut pairs, mut partner) = (vec![self.starts], HashMap::from([(self.starts[0], self.starts[1])]));
        let mut next = 0;
        while let Some(&[a, b]) = pairs.get(next) {
            next += 1;
            let fits = |x: BlockId, y: BlockId| match (self.own[0].contains(&x), self.own[1].contains(&y)) {
                (true, true) => partner.get(&x).map_or(!partner.values().any(|&taken| taken == y), |&known| known == y),
                (false, false) => x == y,
                _ => false,
            };
            match (body[a].terminator.clone(), body[b].terminator.clone()) {
                (Terminator::Jump(x), Terminator::Jump(y)) if fits(x, y) => {}
                (
                    Terminator::Branch { guard: first, targets: [x0, x1], .. },
                    Terminator::Branch { guard, targets: [y0, y1], .. },
                ) => {
                    let straight = fits(x0, y0) && fits(x1, y1);
                    let (mut guard, targets) = if straight { (guard, [y0, y1]) } else { (!guard, [y1, y0]) };
                    (fits(x0, targets[0]) && fits(x1, targets[1]) && (x0 == x1) == (y0 == y1)).then_some(())?;
                    if guard.negated != first.negated {
                        let (opposite, origin) = (body.new_reg(Type::Pred), body[b].origin.clone());
                        body[b].insts.push(Inst::new("not.pred", vec![opposite.into(), guard.reg.into()], origin));
                        guard = Guard { reg: opposite, ..first };
                    }
                    body[b].terminator = Terminator::Branch { guard, targets, uniform: false };
                }
                _ => return None,
            }
            for (&x, &y) in body[a].terminator.targets().iter().zip(body[b].terminator.targets()) {
                if self.own[0].contains(&x) && partner.insert(x, y).is_none() {
                    pairs.push([x, y]);
                }
            }
        }
        Some(pairs)
    }
}
