//! A kernel's control-flow graph as SVG: the blocks that ran in one column, forward edges as arcs on the left and
//! back edges on the right, so that no size of graph makes labels collide.

use crate::results::percent;
use maud::{Markup, html};
use reconverge_plan::{Plan, Profile};
use reconverge_ptx::BlockId;
use reconverge_ptx::analysis::Cfg;
use std::collections::HashMap;

const STEP: usize = 28;
const BOX: [usize; 2] = [460, 20];
/// The room for arcs on each side.
const SIDE: usize = 130;
/// A larger graph shows the blocks that issued most.
const MAX_BLOCKS: usize = 400;

pub fn graph(plan: &Plan, profile: &Profile) -> Option<Markup> {
    let body = plan.module.function(&plan.kernel)?.body.as_ref()?;
    let counts = profile.functions.get(plan.kernel.as_str())?;
    let cfg = Cfg::new(body);
    let mut blocks: Vec<BlockId> =
        cfg.order().iter().copied().filter(|block| counts[block.index()].warps > 0).collect();
    let ran = blocks.len();
    blocks.sort_by(|a, b| counts[b.index()].issued().total_cmp(&counts[a.index()].issued()));
    blocks.truncate(MAX_BLOCKS);
    blocks.sort_by_key(|&block| cfg.position(block));
    let places: HashMap<BlockId, usize> = blocks.iter().copied().zip(0..).collect();

    let edge = |from: usize, to: usize| {
        let (middle, bulge) = (|at: usize| at * STEP + BOX[1] / 2, (24 + 14 * from.abs_diff(to).isqrt()).min(SIDE));
        let (start, end) = (middle(from) + 4, middle(to) - 4);
        match to.checked_sub(from) {
            Some(1) => format!("M{} {}V{}", SIDE + BOX[0] / 2, from * STEP + BOX[1], to * STEP),
            Some(2..) => format!("M{SIDE} {start}C{0} {start} {0} {end} {SIDE} {end}", SIDE - bulge),
            _ => format!("M{0} {start}C{1} {start} {1} {end} {0} {end}", SIDE + BOX[0], SIDE + BOX[0] + bulge),
        }
    };
    let (width, height, total) = (BOX[0] + 2 * SIDE, blocks.len() * STEP, profile.warp_instructions().max(1.0));
    Some(html! {
        p {
            "Each block that ran is shaded as far as its lanes were active. Edges on the left go down, and those on the right "
            "back up. An orange edge leaves a branch that split warps."
            @if ran > blocks.len() { " Only the " (blocks.len()) " busiest of " (ran) " blocks are shown." }
        }
        svg.graph viewBox={ "0 -1 " (width) " " (height) } width=(width) role="img" aria-label="Control-flow graph" {
            @for (at, &block) in blocks.iter().enumerate() {
                @let own = &counts[block.index()];
                @let active = own.active_share(profile.warp_width);
                @for to in cfg.successors(block).iter().filter_map(|to| places.get(to)) {
                    path.split[own.splits > 0] d=(edge(at, *to)) {}
                }
                rect.active x=(SIDE) y=(at * STEP) width=((active * BOX[0] as f64).round()) height=(BOX[1]) {}
                rect x=(SIDE) y=(at * STEP) width=(BOX[0]) height=(BOX[1]) {}
                @let label = body[block].origin.to_string();
                text x=(SIDE + 6) y=(at * STEP + 14) { (tail(&label)) title { (label) } }
                text x=(SIDE + BOX[0] - 6) y=(at * STEP + 14) text-anchor="end" {
                    (percent(active)) " active, " (percent(own.issued() / total)) " of instructions"
                }
            }
        }
    })
}

/// The end of a long label, which holds the line number.
fn tail(label: &str) -> String {
    label.char_indices().rev().nth(28).map_or(label.into(), |(start, _)| format!("…{}", &label[start..]))
}
