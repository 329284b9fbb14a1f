//! What each instruction of a function asks of the machine, once ptxas has selected and scheduled it.

use super::predication::predicated_arms;
use super::selection::{Mix, Selection};
use super::{Demand, Resource, registers};
use foldhash::HashMap;
use reconverge_plan::Machine;
use reconverge_ptx::analysis::{Cfg, Dominators, Loops};
use reconverge_ptx::{Block, BlockId, Body, Effect, Function, Inst, Reg, Space, Terminator};

#[derive(Clone, Copy, Default)]
pub struct InstCost {
    /// The machine instructions that it stands for.
    pub weight: f32,
    /// What running it asks for. A predicated arm's is moved to the branch before it.
    pub demand: Demand,
    /// The part of a cache miss that its warp waits for.
    pub exposed: f32,
}

pub struct BodyCosts {
    /// For each block: each instruction's, and last the terminator's.
    pub blocks: Vec<Vec<InstCost>>,
    /// For each block that ptxas guards instead of branching round it: the block that decides.
    pub predicated: Vec<Option<BlockId>>,
    pub registers: u32,
}

impl BodyCosts {
    pub fn new(_function: &Function, body: &Body, cfg: &Cfg, machine: &Machine) -> BodyCosts {
        let selection = Selection::new(body);
        let mut mixes: Vec<Vec<Mix>> =
            body.blocks.iter().map(|block| block.insts.iter().map(|inst| selection.mix(inst)).collect()).collect();
        let predicated = predicated_arms(body, cfg, |block| mixes[block.index()].iter().map(Mix::weight).sum());
        for (mixes, plain) in mixes.iter_mut().zip(control_weights(body, cfg, &predicated)) {
            mixes.push(Mix { plain, ..Mix::NONE });
        }
        let mut blocks: Vec<_> =
            body.blocks.iter().zip(&mixes).map(|(block, mixes)| schedule(block, mixes, machine)).collect();
        for (arm, parent) in predicated.iter().enumerate().filter_map(|(arm, parent)| Some((arm, (*parent)?))) {
            let mut total = Demand::default();
            blocks[arm].iter_mut().for_each(|cost| total += &std::mem::take(&mut cost.demand));
            blocks[parent.index()][body[parent].insts.len()].demand += &total;
        }
        BodyCosts { blocks, predicated, registers: registers::estimate(body, cfg, &selection) }
    }
}

/// The branches, and the `BSSY` and `BSYNC` that rejoin lanes, which go with each block's terminator.
fn control_weights(body: &Body, cfg: &Cfg, predicated: &[Option<BlockId>]) -> Vec<f32> {
    let (dominators, post) = (Dominators::new(cfg), Dominators::post(body, cfg));
    let loops = Loops::new(cfg, &dominators);
    let (mut weights, mut rejoins) = (vec![0.0; body.blocks.len()], vec![false; body.blocks.len()]);
    let mut fallen_into = vec![false; body.blocks.len()];
    for &block in cfg.order().iter().filter(|block| predicated[block.index()].is_none()) {
        let targets = body[block].terminator.targets();
        if targets.iter().any(|target| predicated[target.index()] == Some(block)) {
            continue;
        }
        weights[block.index()] += match body[block].terminator {
            Terminator::Jump(target) if cfg.position(target) > cfg.position(block) => {
                f32::from(std::mem::replace(&mut fallen_into[target.index()], true))
            }
            Terminator::Switch { .. } => 3.0,
            _ => 1.0,
        };
        let join = post.parent(block).filter(|&join| targets.len() > 1 && !body[join].insts.is_empty());
        if let Some(join) = join.filter(|join| !std::mem::replace(&mut rejoins[join.index()], true)) {
            let outside = |above: &BlockId| loops.innermost(*above).is_none_or(|inner| inner.contains(join));
            weights[dominators.ancestors(block).find(outside).unwrap_or(block).index()] += 1.0;
            weights[join.index()] += 1.0;
        }
    }
    weights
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
        Effect::Warp => 3.0 * cycles.arithmetic,
        Effect::Barrier => cycles.barrier,
        Effect::Call => 2.0 * cycles.branch,
        _ if !inst.specials().is_empty() => cycles.shared,
        _ => {
            let simple = chained(mix.weight() - mix.special - mix.double) * cycles.arithmetic;
            simple + chained(mix.special) * cycles.special + chained(mix.double) * cycles.double
        }
    }) as f32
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
                let orders = matches!(inst.effect(), Effect::Barrier | Effect::Call | Effect::Atomic);
                let start = if orders { end } else { after(&inst.uses()) };
                let done = Ready {
                    cycle: start.cycle + latency(inst, mix, machine),
                    loads: start.loads + u32::from(reads_global(inst)),
                };
                ready.extend(inst.defs().into_iter().map(|reg| (reg, done)));
                end = end.max(done);
                if matches!(inst.effect(), Effect::Barrier | Effect::Call) {
                    fence = done;
                }
            }
            None => end.cycle = end.cycle.max(issued) + mix.weight().min(2.0) * machine.latency.branch as f32,
        }
        let mut demand = Demand { latency: end.cycle.max(issued) - elapsed, ..Demand::default() };
        elapsed += demand.latency;
        demand[Resource::Issue] = mix.weight();
        demand[Resource::Logic] = mix.logic + mix.either * either_to_logic;
        demand[Resource::Multiply] = mix.multiply + mix.either * (1.0 - either_to_logic);
        (demand[Resource::Special], demand[Resource::Double]) = (mix.special, mix.double);
        costs.push(InstCost { weight: mix.weight(), demand, exposed: 0.0 });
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
    let (logic, multiply, either) = (total(|mix| mix.logic), total(|mix| mix.multiply), total(|mix| mix.either));
    ((multiply + either - logic) / (2.0 * either).max(1.0)).clamp(0.0, 1.0)
}
