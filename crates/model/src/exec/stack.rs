//! Reconvergence as before Volta: paths run last in, first out, and rejoin only at their branch's post-dominator.
//!
//! Nothing else merges them and none ever yields, so a lock that lanes of one warp compete for is a deadlock.

use super::paths::Path;
use crate::lanes::Mask;

/// Lanes that are to meet, and those of them that wait there.
struct Join {
    path: Path,
    arrived: Mask,
}

/// The innermost is last.
#[derive(Default)]
pub struct Joins(Vec<Join>);

impl Joins {
    fn innermost(&self, lanes: Mask) -> Option<usize> {
        self.0.iter().rposition(|join| join.path.mask & lanes != 0)
    }

    /// Notes that lanes which may part are to meet again here.
    pub fn expect(&mut self, path: Path) {
        if self.innermost(path.mask).is_none_or(|at| self.0[at].path.rank != path.rank) {
            self.0.push(Join { path, arrived: 0 });
        }
    }

    /// Takes lanes that have moved, and gives the path that can run, unless they now wait.
    pub fn arrive(&mut self, mut path: Path) -> Option<Path> {
        while let Some(at) = self.innermost(path.mask).filter(|&at| self.0[at].path.rank == path.rank) {
            self.0[at].arrived |= path.mask;
            if self.0[at].arrived != self.0[at].path.mask {
                return None;
            }
            path = self.0.remove(at).path;
        }
        Some(path)
    }

    /// Takes lanes that have ended, and gives the path that waited only for them.
    pub fn retire(&mut self, lanes: Mask) -> Option<Path> {
        self.0.iter_mut().for_each(|join| join.path.mask &= !lanes);
        self.0.retain(|join| join.path.mask != 0);
        let complete = self.0.iter().rposition(|join| join.arrived == join.path.mask)?;
        let path = self.0.remove(complete).path;
        self.arrive(path)
    }
}
