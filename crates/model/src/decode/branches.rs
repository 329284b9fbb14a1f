//! Terminators, and the latches where lanes gather before they go round a loop again.

use super::builder::Builder;
use crate::program::{End, Pc};
use reconverge_ptx::{BlockId, Terminator};

impl Builder<'_> {
    pub(super) fn terminator(&mut self, terminator: &Terminator) {
        let block = self.site.block;
        let targets: Vec<Pc> = terminator.targets().iter().map(|&target| self.label(block, target)).collect();
        let condition = terminator.condition().map(|reg| self.register(reg).low);
        let end = match terminator {
            Terminator::Jump(_) => End::Jump(targets[0]),
            Terminator::Branch { guard, .. } if guard.negated => End::Branch([targets[1], targets[0]]),
            Terminator::Branch { .. } => End::Branch([targets[0], targets[1]]),
            Terminator::Switch { .. } => {
                let first = self.program.switch_edges;
                self.program.switch_edges += targets.len();
                End::Switch(targets.into(), first)
            }
            Terminator::Return if self.site.routine > 0 => End::Return,
            Terminator::Return | Terminator::Exit => End::Exit,
            Terminator::Trap => End::Trap,
        };
        self.end(end, condition.as_slice());
        // Lanes that have nothing left to do end at once.
        let has_work = |&join: &BlockId| !self.body[join].insts.is_empty() || !self.cfg.successors(join).is_empty();
        if let Some(join) = self.post.parent(block).filter(has_work).filter(|_| condition.is_some()) {
            self.joins_at(join.0);
        }
    }

    /// Notes the label where a stack rejoins the lanes of the segment that has just ended.
    pub(super) fn joins_at(&mut self, label: Pc) {
        self.drafts.last_mut().into_iter().for_each(|draft| draft.join = Some(label));
    }

    fn latch_label(&self, header: BlockId) -> Pc {
        (self.body.blocks.len() + header.index()) as Pc
    }

    /// Where an edge leads: to its target, or for a back edge to the target's latch.
    ///
    /// nvcc gives nested loops one header when nothing stands between them. The inner back edge then shows by a
    /// post-dominator further down the outer loop. Its lanes go straight back, while the rest wait there.
    fn label(&self, from: BlockId, to: BlockId) -> Pc {
        let branch = match self.cfg.predecessors(from) {
            &[before] if self.cfg.successors(from).len() == 1 => before,
            _ => from,
        };
        let is_inner = || self.post.parent(branch).is_some_and(|join| join != to && self.returns_to(join, to));
        if self.labels[to.index()].is_some() && !is_inner() { self.latch_label(to) } else { to.0 }
    }

    /// Whether a block leads back to a header without first going round a loop outside it.
    fn returns_to(&self, block: BlockId, header: BlockId) -> bool {
        let later = self.cfg.predecessors(header).iter().filter(|from| self.labels[from.index()].is_none());
        self.cfg.reach_back(later.copied(), |other| self.labels[other.index()].is_some()).contains(&block)
    }

    pub(super) fn latch(&mut self, header: BlockId) {
        let label = self.latch_label(header);
        let start = self.labels[header.index()].unwrap_or(0) as usize - self.program.segments.len();
        let last = self.drafts.len() - 1;
        // If only the cycle's last segment goes back, lanes have gathered already, unless it also ends an inner loop.
        let mut others = self.drafts[last].end.targets_mut().iter().filter(|&&target| target != label);
        let goes_round = others.any(|&target| self.labels[target as usize].is_some());
        if goes_round || self.drafts[start..last].iter_mut().any(|draft| draft.end.targets_mut().contains(&label)) {
            self.labels[label as usize] = Some(self.pc());
            self.end(End::Jump(header.0), &[]);
        } else {
            self.labels[label as usize] = self.labels[header.index()];
        }
    }
}
