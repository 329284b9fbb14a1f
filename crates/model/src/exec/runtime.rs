//! Operations that read the state of the launch, and the functions that CUDA's runtime provides.

use super::{Context, Files, Handler, Op, handler};
use crate::lanes::{Lane, Row, first, lanes};
use crate::memory::window;

/// A value that differs between warps, or changes as they run.
#[derive(Clone, Copy)]
pub enum Query {
    /// The immediate is the axis.
    ThreadId,
    /// The immediate is the axis.
    BlockId,
    WarpId,
    SmId,
    ActiveMask,
    Cycles,
    Nanoseconds,
    /// The address in local memory of the immediate, an offset in the frame.
    FrameAddress,
}

macro_rules! uniform {
    (|$op:pat_param, $context:ident| $value:expr) => {
        handler(
            #[inline(always)]
            |op, files, $context| {
                let $op = op;
                write_uniform(op, files, $value)
            },
        )
    };
}

#[inline(always)]
fn write_uniform<T: Lane>(op: &Op, files: Files, value: T) {
    (0..T::WORDS).for_each(|word| files.write(op.results[word], &Row::splat(value.words()[word])));
}

impl Query {
    pub fn handler(self) -> Handler {
        match self {
            Query::ThreadId => handler(
                #[inline(always)]
                |op, files, context| {
                    files.write(op.results[0], &context.launch.thread_ids[context.warp.index][op.immediate as usize]);
                },
            ),
            Query::BlockId => uniform!(|op, context| context.block.id[op.immediate as usize]),
            Query::WarpId => {
                uniform!(|_, context| (context.block.slot * context.launch.thread_ids.len() + context.warp.index) as u32)
            }
            Query::SmId => uniform!(|_, context| context.core.index),
            Query::ActiveMask => uniform!(|_, context| context.mask),
            Query::Cycles => uniform!(|_, context| context.cycles() as u64),
            Query::Nanoseconds => uniform!(|_, context| (context.cycles() / context.launch.machine.clock_ghz) as u64),
            Query::FrameAddress => uniform!(|op, context| (4 * context.frame).wrapping_add(op.immediate)),
        }
    }

    pub fn words(self) -> usize {
        if matches!(self, Query::Cycles | Query::Nanoseconds) { 2 } else { 1 }
    }
}

/// Counts the active lanes for which the first operand, a guard, is false.
pub fn count_guard() -> Handler {
    handler(
        #[inline(always)]
        |op, files, context| {
            let off = context.mask & !files.peek(op.sources[0]).mask();
            context.core.counters.sites[op.site as usize].guarded_off += u64::from(off.count_ones());
        },
    )
}

/// `membar` and `fence`. A thread's accesses are in order already, so only the search for races needs to know.
pub fn fence() -> Handler {
    handler(|_, _, context| context.block.shadow.iter_mut().for_each(|shadow| shadow.fence(context.warp.index)))
}

/// `nanosleep`
pub fn sleep() -> Handler {
    handler(|op, files, context| {
        let nanoseconds = files.peek(op.sources[0]).first(context.mask).min(1_000_000);
        context.demand.latency += nanoseconds as f32 * context.launch.machine.clock_ghz as f32;
    })
}

/// `__assertfail`, whose first argument is the condition's text.
pub fn assert_fail() -> Handler {
    handler(|op, files, context| {
        let lane = first(context.mask);
        let condition = context.text(argument(op, files, 0, lane), lane);
        context.fail(op.site, lane, &format!("fails the assertion `{condition}`"));
    })
}

/// `vprintf`, with the format and the address of the values.
pub fn print() -> Handler {
    handler(|op, files, context| {
        let mut counts = Row::ZERO;
        for lane in lanes(context.mask) {
            let [format, values] = [0, 1].map(|at| argument(op, files, at, lane));
            let (text, count) = super::printf::format(context, lane, &context.text(format, lane), values);
            context.core.printed += &text;
            counts[lane] = count;
        }
        files.write(op.results[0], &counts);
    })
}

fn argument(op: &Op, files: Files, at: usize, lane: usize) -> u64 {
    u64::from_words(files.peek(op.sources[2 * at])[lane], files.peek(op.sources[2 * at + 1])[lane])
}

impl Context<'_> {
    fn cycles(&self) -> f64 {
        self.core.now + f64::from(self.demand.latency)
    }

    /// The byte that a lane sees at a generic address.
    pub(super) fn byte(&self, address: u64, lane: usize) -> Option<u8> {
        let [offset, window] = address.words();
        let at = offset as usize;
        match window {
            window::SHARED => self.block.shared.get(at).copied(),
            window::LOCAL => self.warp.local.get(at / 4).map(|row| row[lane].to_le_bytes()[at % 4]),
            _ => {
                let committed = self.global.regions.get(window::region(window)?)?.bytes.get(at)?;
                Some(self.core.pending.byte(window, offset).unwrap_or(*committed))
            }
        }
    }

    /// The C string that a lane sees at a generic address.
    pub(super) fn text(&self, address: u64, lane: usize) -> String {
        let bytes = (0..1 << 16).map_while(|at| self.byte(address.wrapping_add(at), lane).filter(|&byte| byte != 0));
        String::from_utf8_lossy(&bytes.collect::<Vec<u8>>()).into_owned()
    }
}
