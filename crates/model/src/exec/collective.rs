//! Votes, shuffles and the other instructions that wait for lanes of their warp.
//!
//! As on Volta and later, lanes may arrive by different paths and at different instructions, as long as those are
//! of the same kind and name the same members. Lanes that have ended are not waited for.

use super::paths::Path;
use super::warp::{Flow, Threads};
use super::{Context, Files, Slot};
use crate::lanes::{LANES, Mask, Row, lanes, truth};
use crate::program::Segment;
use crate::timing::Resource;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Collective {
    Sync,
    Ballot,
    All,
    Any,
    Uniform,
    Shuffle(Shuffle),
    MatchAny,
    MatchAll,
    Reduce(Reduction),
    Elect,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shuffle {
    Up,
    Down,
    Butterfly,
    Index,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reduction {
    Add,
    Min { signed: bool },
    Max { signed: bool },
    And,
    Or,
    Xor,
}

/// The members, the value, and either its high word or a shuffle's lane and clamp.
type Operands = [Row; 4];

/// The paths that wait for more lanes, and their operands.
#[derive(Default)]
pub struct Waiters {
    paths: Vec<(Collective, Path)>,
    operands: Option<Box<Operands>>,
}

impl Waiters {
    /// A path that waits, and the lanes that it lacks.
    pub fn first_missing(&self, live: Mask) -> Option<(Path, Mask)> {
        let (&(_, path), [members, ..]) = (self.paths.first()?, self.operands.as_deref()?);
        Some((path, members.first(path.mask) & live & !path.mask))
    }
}

impl Threads {
    #[inline(always)]
    pub(super) fn collective(
        &mut self,
        path: Path,
        kind: Collective,
        segment: &Segment,
        files: Files,
        context: &mut Context,
    ) -> Flow {
        let operand = |at: usize| files.peek(segment.operands[at]);
        let (operands, absent) = ([operand(0), operand(1), operand(2), operand(3)], self.live & !path.mask);
        if absent == 0 || operands[0].find(|members| members & absent != 0) & path.mask == 0 {
            let [value, flag] = kind.apply(operands, path.mask);
            files.write(Slot::RESULTS[0], &value);
            if matches!(kind, Collective::Shuffle(_) | Collective::MatchAll | Collective::Elect) {
                files.write(Slot::RESULTS[1], &flag);
            }
            if kind == Collective::MatchAny {
                // The hardware deals with one value at a time.
                let values =
                    lanes(path.mask).filter(|&lane| value[lane].trailing_zeros() as usize == lane).count() as f32;
                context.demand[Resource::Special] += values;
                context.demand.latency += 11.0 * values;
            }
            context.warp_synchronised();
            return Flow::Go(path.onward());
        }
        let kept = self.waiters.operands.get_or_insert_with(|| Box::new([Row::ZERO; 4]));
        kept.iter_mut().zip(operands).for_each(|(kept, row)| kept.blend(row, files.peek(Slot::ACTIVE)));
        self.waiters.paths.push((kind, path.onward()));
        self.resolve_collectives(context);
        Flow::Left
    }

    /// Releases the waiting lanes whose members have all arrived or ended.
    pub(super) fn resolve_collectives(&mut self, context: &mut Context) {
        while let Some((kind, mask, results)) = self.complete_collective() {
            for at in 0..self.waiters.paths.len() {
                let (own, path) = self.waiters.paths[at];
                if own == kind && path.mask & mask != 0 {
                    self.deliver(path.frame(), path.mask & mask, &results);
                    self.paths.add(Path { mask: path.mask & mask, ..path });
                    self.waiters.paths[at].1.mask &= !mask;
                }
            }
            self.waiters.paths.retain(|(_, path)| path.mask != 0);
            context.warp_synchronised();
        }
    }

    fn complete_collective(&self) -> Option<(Collective, Mask, [Row; 2])> {
        self.waiters.paths.iter().find_map(|&(kind, _)| {
            let operands = self.waiters.operands.as_deref()?.each_ref();
            let alike = self.waiters.paths.iter().filter(|(own, _)| *own == kind);
            let arrived = alike.fold(0, |mask, (_, path)| mask | path.mask);
            let (_, mask) = operands[0].groups(arrived).find(|(members, mask)| members & self.live & !mask == 0)?;
            Some((kind, mask, kind.apply(operands, mask)))
        })
    }
}

impl Collective {
    /// The result and the predicate of each lane that is present.
    #[inline(always)]
    fn apply(self, [members, value, second, third]: [&Row; 4], present: Mask) -> [Row; 2] {
        let peers = |lane: usize| members[lane] & present;
        let votes = value.mask();
        let result = match self {
            Collective::Sync => Row::ZERO,
            Collective::Ballot => Row::from_fn(|lane| votes & peers(lane)),
            Collective::All => Row::from_fn(|lane| truth(!votes & peers(lane) == 0)),
            Collective::Any => Row::from_fn(|lane| truth(votes & peers(lane) != 0)),
            Collective::Uniform => Row::from_fn(|lane| truth((votes & peers(lane) == 0) | (!votes & peers(lane) == 0))),
            Collective::Shuffle(mode) => return mode.apply(value, second, third, present),
            Collective::MatchAny | Collective::MatchAll => {
                let mut same = Row::ZERO;
                for (_, low) in value.groups(present) {
                    for (_, mask) in second.groups(low) {
                        same.blend(&Row::from_fn(|lane| mask & members[lane]), &Row::of_mask(mask));
                    }
                }
                if self == Collective::MatchAny {
                    return [same, Row::ZERO];
                }
                let all = Row::from_fn(|lane| truth(same[lane] == peers(lane)));
                return [Row::from_fn(|lane| same[lane] & all[lane]), all];
            }
            Collective::Reduce(reduction) => {
                let mut result = Row::ZERO;
                for (members, mask) in members.groups(present) {
                    let total = lanes(members & present).map(|lane| value[lane]).reduce(|a, b| reduction.apply(a, b));
                    result.blend(&Row::splat(total.unwrap_or(0)), &Row::of_mask(mask));
                }
                result
            }
            Collective::Elect => {
                let leader = Row::from_fn(|lane| peers(lane).trailing_zeros());
                return [leader, Row::from_fn(|lane| truth(leader[lane] == lane as u32))];
            }
        };
        [result, Row::ZERO]
    }
}

impl Shuffle {
    #[inline(always)]
    fn apply(self, value: &Row, which: &Row, bounds: &Row, present: Mask) -> [Row; 2] {
        let (mut sources, mut valid) = (Row::ZERO, Row::ZERO);
        for lane in 0..LANES {
            let (own, which) = (lane as i32, (which[lane] & 31) as i32);
            let (clamp, segment) = ((bounds[lane] & 31) as i32, (bounds[lane] >> 8 & 31) as i32);
            let limit = (own & segment) | (clamp & !segment);
            let source = match self {
                Shuffle::Up => own - which,
                Shuffle::Down => own + which,
                Shuffle::Butterfly => own ^ which,
                Shuffle::Index => (own & segment) | (which & !segment),
            };
            let within = if self == Shuffle::Up { source >= limit } else { source <= limit };
            (sources[lane], valid[lane]) = (if within { source } else { own } as u32, truth(within));
        }
        let offered = Row::from_fn(|lane| value[lane] & truth(present & (1 << lane) != 0));
        [Row::from_fn(|lane| offered[sources[lane] as usize % LANES]), valid]
    }
}

impl Reduction {
    #[inline(always)]
    fn apply(self, a: u32, b: u32) -> u32 {
        match self {
            Reduction::Add => a.wrapping_add(b),
            Reduction::Min { signed: true } => (a as i32).min(b as i32) as u32,
            Reduction::Max { signed: true } => (a as i32).max(b as i32) as u32,
            Reduction::Min { signed: false } => a.min(b),
            Reduction::Max { signed: false } => a.max(b),
            Reduction::And => a & b,
            Reduction::Or => a | b,
            Reduction::Xor => a ^ b,
        }
    }
}
