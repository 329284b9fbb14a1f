//! Persistent warps that refill idle lanes, after Aila and Laine, "Understanding the Efficiency of Ray Traversal on
//! GPUs" (2009).
//!
//! Just enough warps to fill the machine are launched. Each draws items from a counter in chunks, and breaks off its
//! uneven loop whenever enough lanes have left it, to finish their items and give them new ones.

use crate::kit::cycle::{BURST, Cycle};
use crate::kit::emit::{full_mask, global_element, number_param, test, typed, value, when};
use crate::kit::identity::{self, Items, item_count};
use crate::kit::{ITEMS, Kernel, Result, SITE, regather, with_one_copy};
use reconverge_plan::{
    Context, Element, Expr, Failure, Knob, Launch, Options, Plan, Rewritten, Site, SiteKind, Step, Strategy, Values,
};
use reconverge_ptx::analysis::{Flow, Loop};
use reconverge_ptx::{BlockId, Cursor, Effect, Guard, Reg, Space, Type};

const IDLE: Knob = Knob {
    name: "idle",
    values: Values::Range(1, 32),
    help: "How many lanes must be idle before they are refilled; by default, worked out from the profile",
};
const CHUNK: Knob = Knob {
    name: "chunk",
    values: Values::Range(1, 1 << 16),
    help: "Items that a warp draws from the counter at once; by default, more for cheaper items",
};
const WARPS: Knob = Knob {
    name: "warps",
    values: Values::Range(1, 64),
    help: "The most warps on an SM: fewer shorten the tail, more hide latency; by default 32, or 64 if the loop loads",
};
const ENDS: Knob = Knob {
    name: "ends",
    values: Values::OneOf(&["apart", "kept"]),
    help: "Whether the code before and after the loop runs in launches of its own; by default, if it is heavy",
};
const WARPS_PER_BLOCK: u32 = 4;
/// The instructions from which an end repays the traffic of a launch of its own: usually, and at the very best.
const HEAVY_END: f64 = 200.0;
const LIGHT_END: f64 = 40.0;

pub struct Queue;

impl Strategy for Queue {
    fn name(&self) -> &str {
        "queue"
    }

    fn summary(&self) -> &str {
        "Persistent warps give new items to lanes that have left an uneven loop"
    }

    fn knobs(&self) -> &[Knob] {
        &[SITE, ITEMS, IDLE, BURST, CHUNK, WARPS, ENDS]
    }

    fn rewrite(&self, plan: Plan, context: &Context) -> Result<Rewritten> {
        with_one_copy(plan, context, rewrite)
    }

    fn proposals(&self, plan: &Plan, context: &Context) -> Vec<Options> {
        with_one_copy(plan.clone(), context, proposals).unwrap_or_default()
    }
}

fn rewrite(plan: Plan, context: &Context) -> Result<Rewritten> {
    let (mut kernel, options) = (Kernel::with_free_threads(plan, context, Queue.name())?, context.options);
    if options.text(ENDS.name) != Some("kept") {
        let (site, cycle) = choose(&kernel, options)?;
        let least = if options.text(ENDS.name).is_some() { LIGHT_END } else { HEAVY_END };
        let site = Site { block: cycle.header, ..site };
        let ends = kernel.heavy_ends(&site, least);
        kernel = kernel.without_ends(context, &site, ends)?;
    }
    let (site, mut cycle) = choose(&kernel, options)?;
    let pace = cycle.pace(&kernel, &kernel.counted_blocks().collect(), options, &IDLE);
    let item_cost = kernel.work(kernel.counted_blocks()) / kernel.threads;
    let chunk = options.number(CHUNK.name).unwrap_or(kernel.width * if item_cost > 1000.0 { 1 } else { 4 });
    let warps = options.number(WARPS.name).unwrap_or(if loads(&kernel, &cycle) { 64 } else { 32 });

    cycle.merge_copies(&mut kernel);
    let items = identity::across_grid(&mut kernel)?;
    let counter = kernel.plan.add_scratch("queue_next", Element::U32, 1u32);
    let (counter_param, width) = (kernel.buffer_param(&counter), kernel.width);
    let mut cursor = kernel.cursor();
    cursor.go_to(BlockId::ENTRY);
    let (next, end) = (value(&mut cursor, "mov.u32", 0)?, value(&mut cursor, "mov.u32", 0)?);
    let supply = Supply { items, counter: &counter_param, next, end, chunk, width };
    regather::with_refill(&mut kernel, &cycle, pace, &mut |cursor, idle| supply.refill(cursor, idle))?;

    let threads = kernel.team_size(WARPS_PER_BLOCK * width)?;
    kernel.bound_block(threads);
    let notes = kernel
        .notes(format!("{}: lanes are refilled when {} are idle, on {warps} warps an SM", site.origin, pace.wait));
    let plan = kernel.finish(|user| {
        let most = Expr::Name("sms".into()) * warps.div_ceil(threads / width);
        let blocks = Expr::resident_blocks().min(most).min(item_count(&user).div_ceil(threads));
        vec![
            Step::Fill { buffer: counter.clone(), byte: 0 },
            Launch::linear(user.kernel, blocks, threads, user.args).into(),
        ]
    });
    Ok(Rewritten { plan, notes })
}

fn proposals(plan: Plan, context: &Context) -> Result<Vec<Options>> {
    let kernel = Kernel::with_one_item_a_thread(plan, context, Queue.name())?;
    let flow = Flow::new(&kernel.body);
    let mut proposals = kernel.site_proposals(|site| cycle_of(&kernel, &flow, site).is_ok());
    if let Some((best, (site, cycle))) =
        proposals.first().cloned().and_then(|best| choose(&kernel, &best).ok().map(|chosen| (best, chosen)))
    {
        let ends = |least| kernel.heavy_ends(&Site { block: cycle.header, ..site.clone() }, least);
        proposals.extend((ends(HEAVY_END) != ends(LIGHT_END)).then(|| best.with(ENDS.name, "apart")));
        proposals.extend(ends(HEAVY_END).iter().any(|end| !end.is_empty()).then(|| best.with(ENDS.name, "kept")));
        proposals.push(best.with(WARPS.name, if loads(&kernel, &cycle) { 32 } else { 48 }));
        let pace = cycle.pace(&kernel, &kernel.counted_blocks().collect(), &best, &IDLE);
        proposals.extend(pace.proposals(&best, &IDLE, kernel.width).into_iter().skip(1));
    }
    Ok(proposals)
}

/// An uneven loop comes first, unless a branch loses far more.
fn choose(kernel: &Kernel, options: &Options) -> Result<(Site, Cycle)> {
    let mut sites = kernel.sites(options)?;
    let promise = |site: &Site| site.lost * if site.kind == SiteKind::Loop { 4.0 } else { 1.0 };
    sites.sort_by(|a, b| promise(b).total_cmp(&promise(a)));
    let flow = Flow::new(&kernel.body);
    let chosen = sites.into_iter().find_map(|site| cycle_of(kernel, &flow, &site).ok().map(|cycle| (site, cycle)));
    chosen.ok_or_else(|| Failure::declined("no loop runs with idle lanes"))
}

/// The site's loop; for a branch, the loop around it, or else the heaviest loop that it guards.
fn cycle_of(kernel: &Kernel, flow: &Flow, site: &Site) -> Result<Cycle> {
    let found = match site.kind {
        SiteKind::Loop => flow.loops.headed_by(site.block),
        SiteKind::Branch { within: Some(_), .. } => return Cycle::around_branch(kernel, flow, site),
        SiteKind::Branch { within: None, .. } => {
            let region = flow.divergent_region(site.block);
            let issued = |found: &&Loop| kernel.issued(found.blocks.iter().copied());
            let heaviest = flow
                .loops
                .iter()
                .filter(|found| region.contains(&found.header))
                .max_by(|a, b| issued(a).total_cmp(&issued(b)));
            heaviest.filter(|found| issued(found) > kernel.issued(region) / 2.0)
        }
    };
    found
        .map(|found| Cycle::of_loop(kernel, flow, found))
        .ok_or_else(|| Failure::declined_at(&site.origin, "there is no loop here"))
}

fn loads(kernel: &Kernel, cycle: &Cycle) -> bool {
    let mut insts = cycle.blocks.iter().flat_map(|&block| &kernel.body[block].insts);
    insts.any(|inst| {
        matches!(inst.effect(), Effect::Load | Effect::Atomic)
            && !matches!(inst.space(), Some(Space::Param | Space::Const))
    })
}

/// The items from `next` up to `end` that a warp has drawn and not yet given to a lane.
struct Supply<'a> {
    items: Items,
    counter: &'a str,
    next: Reg,
    end: Reg,
    chunk: u32,
    width: u32,
}

impl Supply<'_> {
    fn refill(&self, cursor: &mut Cursor, idle: Guard) -> Result<(Guard, Guard)> {
        let (Supply { next, end, chunk, .. }, all, item) = (self, full_mask(self.width), self.items.item);
        let wanting = value(cursor, "vote.sync.ballot.b32", format!("{}, {all}", idle.reg))?;
        let used_up = test(cursor, next, "eq", end)?;
        when(cursor, used_up, |cursor| {
            let counter = global_element(cursor, self.counter, 0, 4)?;
            Ok(cursor.emit(format!(
                "{{ .reg .b32 lane; .reg .pred first;
                    mov.u32 lane, %laneid;
                    setp.eq.u32 first, lane, 0;
                    @first atom.global.add.u32 {next}, [{counter}], {chunk};
                    shfl.sync.idx.b32 {next}, {next}, 0, 31, {all};
                    add.u32 {end}, {next}, {chunk}; }}"
            ))?)
        })?;
        let (count, offered) = (number_param(cursor, &self.items.count)?, cursor.reg(Type::Pred));
        cursor.emit(format!(
            "{{ .reg .b32 below, mine, taken;
                mov.u32 below, %lanemask_lt;
                and.b32 below, below, {wanting};
                popc.b32 below, below;
                add.u32 mine, {next}, below;
                setp.lt.and.u32 {offered}, mine, {end}, {idle};
                selp.b32 {item}, mine, {item}, {offered};
                popc.b32 taken, {wanting};
                add.u32 {next}, {next}, taken;
                min.u32 {next}, {next}, {end}; }}",
            idle = idle.reg
        ))?;
        let mut offer = |relation| {
            typed(cursor, Type::Pred, &format!("setp.{relation}.and.u32"), format!("{item}, {count}, {offered}"))
        };
        Ok((Guard::when(offer("lt")?), Guard::when(offer("ge")?)))
    }
}
