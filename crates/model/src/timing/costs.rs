//! What each instruction of a function asks of the machine, once ptxas has selected and scheduled it.

use super::mix::Mix;
use super::predication::predicated_arms;
use super::selection::Selection;
use super::{Demand, Resource, registers};
use foldhash::HashMap;
use reconverge_plan::Machine;
use reconverge_ptx::analysis::{Cfg, Dominators, Loops};
use reconverge_ptx::{Block, BlockId, Body, Effect, Inst, Reg, Space, Terminator};

/// A warp issues in order, so this part of the work that could hide behind a chain of dependences does not.
const STALL: f32 = 0.1;

#[derive(Clone, Copy, Default)]
pub struct InstCost {
    /// The machine instructions that it stands for.
    pub weight: f32,
    /// What running it asks for. A predicated arm's is moved to the branch before it.
    pub demand: Demand,
    /// The part of a cache miss that its warp waits for.
    pub exposed: f32,
    /// The part of its weight that is instructions whose own guard is nearly always false.
    pub dormant: f32,
    /// Whether an atomic's lanes that name the same address count as one.
    pub merges_lanes: bool,
}

pub struct BodyCosts {
    /// For each block: each instruction's, and last the terminator's.
    pub blocks: Vec<Vec<InstCost>>,
    /// For each block that ptxas guards instead of branching round it: the block that decides.
    pub predicated: Vec<Option<BlockId>>,
    pub registers: u32,
}

impl BodyCosts {
    pub fn new(body: &Body, cfg: &Cfg, machine: &Machine) -> BodyCosts {
        let selection = Selection::new(body);
        let mut mixes: Vec<Vec<Mix>> =
            body.blocks.iter().map(|block| block.insts.iter().map(|inst| selection.mix(inst)).collect()).collect();
        let predicated = predicated_arms(body, cfg, |block| mixes[block.index()].iter().map(Mix::weight).sum());
        mixes.iter_mut().zip(control_mixes(body, cfg, &predicated)).for_each(|(mixes, control)| mixes.push(control));
        let mut blocks: Vec<_> =
            body.blocks.iter().zip(&mixes).map(|(block, mixes)| schedule(block, mixes, machine)).collect();
        for (costs, block) in blocks.iter_mut().zip(&body.blocks) {
            let atomics = costs.iter_mut().zip(&block.insts).filter(|(_, inst)| inst.effect() == Effect::Atomic);
            atomics.for_each(|(cost, inst)| cost.merges_lanes = selection.merges_lanes(inst));
        }
        for (arm, parent) in predicated.iter().enumerate().filter_map(|(arm, parent)| Some((arm, (*parent)?))) {
            let mut total = Demand::default();
            blocks[arm].iter_mut().for_each(|cost| total += &std::mem::take(&mut cost.demand));
            blocks[parent.index()][body[parent].insts.len()].demand += &total;
        }
        BodyCosts { blocks, predicated, registers: registers::estimate(body, cfg, &selection) }
    }
}

/// The branches, and the `BSSY` and `BSYNC` that rejoin lanes, which go with each block's terminator.
fn control_mixes(body: &Body, cfg: &Cfg, predicated: &[Option<BlockId>]) -> Vec<Mix> {
    let (dominators, post) = (Dominators::new(cfg), Dominators::post(body, cfg));
    let loops = Loops::new(cfg, &dominators);
    let (mut mixes, mut rejoins) = (vec![Mix::NONE; body.blocks.len()], vec![false; body.blocks.len()]);
    // A function starts by loading its stack pointer and a descriptor for global memory.
    mixes[0].plain = 2.0;
    let mut fallen_into = vec![false; body.blocks.len()];
    for &block in cfg.order().iter().filter(|block| predicated[block.index()].is_none()) {
        let targets = body[block].terminator.targets();
        if targets.iter().any(|target| predicated[target.index()] == Some(block)) {
            continue;
        }
        mixes[block.index()].branch += match body[block].terminator {
            Terminator::Jump(target) if cfg.position(target) > cfg.position(block) => {
                f32::from(std::mem::replace(&mut fallen_into[target.index()], true))
            }
            Terminator::Switch { .. } => 2.0,
            _ => 1.0,
        };
        let join = post.parent(block).filter(|&join| targets.len() > 1 && !body[join].insts.is_empty());
        if let Some(join) = join.filter(|join| !std::mem::replace(&mut rejoins[join.index()], true)) {
            let outside = |above: &BlockId| loops.innermost(*above).is_none_or(|inner| inner.contains(join));
            mixes[dominators.ancestors(block).find(outside).unwrap_or(block).index()].plain += 1.0;
            mixes[join.index()].rejoin += 1.0;
        }
    }
    mixes
}

fn reads_global(inst: &Inst) -> bool {
    let may_miss = matches!(inst.space(), None | Some(Space::Global | Space::Local));
    may_miss && matches!(inst.effect(), Effect::Load | Effect::Atomic) && inst.has_result()
}

/// The cycles from an instruction's start until its result can be used, if it hits in L1.
fn latency(inst: &Inst, mix: &Mix, machine: &Machine) -> f32 {
    let cycles = &machine.latency;
    // About two thirds of an expansion lie on its longest chain.
    let chained = |count: f32| f64::from(count.min(1.0) + 0.67 * (count - 1.0).max(0.0));
    (match inst.effect() {
        _ if mix.weight() == 0.0 => 0.0,
        _ if reads_global(inst) => cycles.l1,
        Effect::Load | Effect::Atomic if inst.space() != Some(Space::Param) => cycles.shared,
        Effect::Warp if ["shfl", "match", "redux"].contains(&inst.opcode.as_str()) => cycles.shared,
        Effect::Warp => cycles.special,
        Effect::Barrier => cycles.barrier,
        Effect::Call => 2.0 * cycles.branch,
        _ if !inst.specials().is_empty() => cycles.shared,
        _ => {
            let simple =
                chained(mix.plain + mix.logic + mix.multiply + mix.either + 2.0 * mix.wide) * cycles.arithmetic;
            simple
                + chained(mix.special) * cycles.special
                + chained(mix.double) * cycles.double
                + control_latency(mix, machine)
        }
    }) as f32
}

fn control_latency(mix: &Mix, machine: &Machine) -> f64 {
    f64::from(mix.branch + 0.5 * mix.rejoin) * machine.latency.branch
}

/// When a value is ready, and the loads that it waits for one after another.
#[derive(Clone, Copy, Default)]
struct Ready {
    cycle: f32,
    loads: u32,
}

impl Ready {
    fn max(self, other: Ready) -> Ready {
        Ready { cycle: self.cycle.max(other.cycle), loads: self.loads.max(other.loads) }
    }
}

/// Spreads the block's longest chain of dependences over its instructions.
fn schedule(block: &Block, mixes: &[Mix], machine: &Machine) -> Vec<InstCost> {
    let mut ready: HashMap<Reg, Ready> = HashMap::default();
    let (mut fence, mut end, mut issued, mut elapsed) = (Ready::default(), Ready::default(), 0.0, 0.0f32);
    let (mut costs, either_to_logic) = (Vec::new(), balance(mixes));
    for (at, mix) in mixes.iter().enumerate() {
        let after = |regs: &[Reg]| regs.iter().filter_map(|reg| ready.get(reg)).fold(fence, |all, &own| all.max(own));
        issued += mix.weight();
        match block.insts.get(at) {
            Some(inst) => {
                // ptxas moves little across these, or across the branch inside a division or root.
                let divides = matches!(inst.effect(), Effect::Barrier | Effect::Call) || mix.branch > 0.0;
                let orders = divides || inst.effect() == Effect::Atomic;
                let start = if orders { end } else { after(&inst.uses()) };
                let done = Ready {
                    cycle: start.cycle + latency(inst, mix, machine),
                    loads: start.loads + u32::from(reads_global(inst)),
                };
                ready.extend(inst.defs().into_iter().map(|reg| (reg, done)));
                end = end.max(done);
                if divides {
                    fence = done;
                }
            }
            None => end.cycle += control_latency(mix, machine) as f32,
        }
        let mut demand =
            Demand { latency: end.cycle.max(issued) + STALL * end.cycle.min(issued) - elapsed, ..Demand::default() };
        elapsed += demand.latency;
        // A branch costs its scheduler a second slot.
        (demand.instructions, demand[Resource::Issue]) = (mix.weight(), mix.weight() + mix.branch);
        demand[Resource::L1] = mix.passes;
        demand[Resource::Logic] = mix.logic + mix.either * either_to_logic;
        demand[Resource::Multiply] = mix.multiply + 2.0 * mix.wide + mix.either * (1.0 - either_to_logic);
        (demand[Resource::Special], demand[Resource::Double]) = (mix.special, mix.double);
        costs.push(InstCost {
            weight: mix.weight(),
            demand,
            dormant: mix.dormant / mix.weight().max(1.0),
            ..InstCost::default()
        });
    }
    // Loads that do not depend on each other are in flight together.
    let loads = block.insts.iter().filter(|inst| reads_global(inst)).count();
    for (cost, _) in costs.iter_mut().zip(&block.insts).filter(|(_, inst)| reads_global(inst)) {
        cost.exposed = end.loads as f32 / loads as f32;
    }
    costs
}

/// The part of the instructions that suit either pipe which goes to logic, so that the two come out even.
fn balance(mixes: &[Mix]) -> f32 {
    let total = |pipe: fn(&Mix) -> f32| mixes.iter().map(pipe).sum::<f32>();
    let (logic, multiply, either) =
        (total(|mix| mix.logic), total(|mix| mix.multiply + 2.0 * mix.wide), total(|mix| mix.either));
    ((multiply + either - logic) / (2.0 * either).max(1.0)).clamp(0.0, 1.0)
}
