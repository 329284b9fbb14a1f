//! A plan's kernel taken apart for editing, with its profile.

use super::ties::{Change, require_free};
use super::{Result, identity, table};
use reconverge_plan::{Arg, BlockCounts, Expr, Failure, Launch, Plan, Profile, Site, SiteKind, Step, launches};
use reconverge_ptx::analysis::{Cfg, Flow, Liveness};
use reconverge_ptx::passes::{lay_out, remove_dead_code, simplify};
use reconverge_ptx::{BlockId, Body, Cursor, Directive, Function, Name, Origin, Space, Terminator, Type, Variable};
use std::collections::{BTreeMap, HashSet};
use std::rc::Rc;

type ArgOf = Rc<dyn Fn(&Launch) -> Arg>;

/// The kernel being rewritten. Edit [`Self::body`], then call [`Self::finish`].
#[derive(Clone)]
pub struct Kernel {
    /// The plan that it came from.
    pub plan: Plan,
    /// Its code, in normal form at first.
    pub body: Body,
    /// The profile of each block that the body had at first.
    pub counts: Vec<BlockCounts>,
    /// The user's branches and loops that lose lanes, the worst first.
    pub sites: Vec<Site>,
    /// The calls that were not inlined, as sites with no arms that lose what their functions do.
    pub calls: Vec<Site>,
    /// Lanes in a warp.
    pub width: u32,
    /// The origin of what the strategy adds.
    pub origin: Origin,
    /// The kernel's name and parameters.
    pub signature: Function,
    /// Where the user's code starts. The entry is empty, for code that decides what a thread runs.
    pub start: BlockId,
    /// How many threads the profile covers.
    pub threads: f64,
    /// What has been done to prepare it.
    pub(super) notes: Vec<String>,
    /// The kernel that a further strategy should rewrite, if another launch will have more left to gain than this one.
    pub next: Option<String>,
    pub(super) strategy: String,
    shape: Option<[u32; 3]>,
    /// The code that fills a lookup table in shared memory, once it has been lifted out of the body.
    pub(super) table: Option<Body>,
    companions: Vec<Companion>,
    extra_args: Vec<ArgOf>,
}

#[derive(Clone)]
struct Companion {
    name: Name,
    directives: Vec<Directive>,
    body: Body,
}

impl Kernel {
    /// Takes the plan's kernel apart. `profile` must be the plan's.
    pub fn new(plan: Plan, profile: &Profile, strategy: &str) -> Result<Kernel> {
        let missing = || Failure::declined("the kernel never runs");
        let mut signature = plan.module.function(&plan.kernel).ok_or_else(missing)?.clone();
        let body = signature.body.take().ok_or_else(missing)?;
        let counts = profile.functions.get(&signature.name).ok_or_else(missing)?.clone();
        if profile.warp_width > 32 {
            return Err(Failure::declined("PTX's votes and shuffles span at most 32 lanes"));
        }
        let mut sites = plan.sites(profile);
        let calls = super::counts::lossy_calls(&plan, &body, &counts, &sites);
        sites.retain(|site| site.function == signature.name && !site.origin.is_overhead());

        let (width, origin, threads) = (profile.warp_width, Origin::Strategy(strategy.into()), counts[0].lanes as f64);
        let start = *body[BlockId::ENTRY].terminator.targets().first().ok_or_else(missing)?;
        let kernel = Kernel {
            plan,
            body,
            counts,
            sites,
            calls,
            width,
            origin,
            signature,
            start,
            threads,
            notes: Vec::new(),
            next: None,
            strategy: strategy.into(),
            shape: None,
            table: None,
            companions: Vec::new(),
            extra_args: Vec::new(),
        };
        Ok(kernel.in_the_name_of(strategy))
    }

    /// The same kernel, for a strategy that has not changed it yet.
    pub(super) fn in_the_name_of(mut self, strategy: &str) -> Kernel {
        let name = format!("{}_{}", self.plan.kernel, strategy.replace('-', "_"));
        (self.signature.name, self.origin) = (self.plan.module.unused_name(&name), Origin::Strategy(strategy.into()));
        Kernel { strategy: strategy.into(), ..self }
    }

    /// Declines unless threads can run in any block at any time. A lookup table in shared memory is first lifted
    /// out of the body, and every block then fills it before anything else.
    pub fn free_threads(&mut self) -> Result {
        let Err(tie) = require_free(self, self.body.block_ids(), Change::MoveInGrid) else { return Ok(()) };
        let shape = self.block_shape().ok().filter(|shape| shape.iter().product::<u32>() % 32 == 0);
        let Some((shape, (mut table, rest))) = shape.zip(table::split(&self.plan, &self.body)) else { return Err(tie) };
        identity::flatten_block(&mut table, shape, self.width, &self.origin)?;
        let whole = std::mem::replace(&mut self.body, rest);
        self.table = Some(table);
        if require_free(self, self.body.block_ids(), Change::MoveInGrid).is_err() {
            (self.body, self.table) = (whole, None);
            return Err(tie);
        }
        let flow = Flow::new(&self.body);
        self.sites.retain(|site| match &site.kind {
            SiteKind::Loop => flow.loops.headed_by(site.block).is_some(),
            SiteKind::Branch { compares, .. } => compares.iter().all(|&block| flow.cfg.successors(block).len() > 1),
        });
        Ok(())
    }

    /// How many threads a block that takes items gets: as many as wanted, unless it has a table to fill.
    pub fn team_size(&mut self, wanted: u32) -> Result<u32> {
        Ok(if self.table.is_some() { self.block_shape()?.iter().product() } else { wanted.next_multiple_of(32) })
    }

    /// The timed launches of the kernel.
    pub fn launches(&self) -> Vec<&Launch> {
        launches(&self.plan.steps).into_iter().filter(|launch| launch.kernel == self.plan.kernel).collect()
    }

    /// How many of the grid's axes any launch uses: 1, 2 or 3.
    pub fn grid_axes(&self) -> usize {
        let is_used = |&axis: &usize| self.launches().iter().any(|launch| launch.grid[axis] != 1u32.into());
        (1..3).rfind(is_used).map_or(1, |axis| axis + 1)
    }

    /// The shape of a block. The rewritten plan will refuse any other, so the rewrite may rely on it.
    pub fn block_shape(&mut self) -> Result<[u32; 3]> {
        if let Some(shape) = self.shape {
            return Ok(shape);
        }
        let shape_of = |launch: &&Launch| {
            let [x, y, z] =
                launch.block.each_ref().map(|axis| axis.count(&mut &self.plan.params).ok().map(|size| size as u32));
            Some([x?, y?, z?])
        };
        let shapes: Option<Vec<[u32; 3]>> = self.launches().iter().map(shape_of).collect();
        let shape =
            shapes.filter(|shapes| shapes.iter().all(|shape| *shape == shapes[0])).and_then(|mut shapes| shapes.pop());
        let shape = shape.ok_or_else(|| Failure::declined("the kernel's launches have no single, fixed block size"))?;
        self.plan.replace_launches(&self.plan.kernel.clone(), |mut launch| {
            launch.block = std::array::from_fn(|axis| launch.block[axis].clone().within(shape[axis], shape[axis]));
            vec![launch.into()]
        });
        Ok(*self.shape.insert(shape))
    }

    /// The largest value of an expression over the launches, as a length for scratch buffers.
    pub fn most(&self, of: impl Fn(&Launch) -> Expr) -> Result<Expr> {
        // A step repeated a thousand times must not give an expression a thousand times as long.
        let distinct: BTreeMap<String, Expr> =
            self.launches().into_iter().map(of).map(|size| (size.to_string(), size)).collect();
        let most = distinct.into_values().reduce(Expr::max).filter(Expr::is_static);
        most.ok_or_else(|| {
            Failure::declined("the grid's size is not known until the plan runs, so scratch cannot be sized")
        })
    }

    /// The one block that returns.
    pub fn exit(&self) -> Result<BlockId> {
        let exit = self.body.block_ids().find(|&block| self.body[block].terminator == Terminator::Return);
        exit.ok_or_else(|| Failure::declined("the kernel never returns"))
    }

    /// The most 32-bit words that are live where any block starts: a guide to the registers that a thread needs.
    pub fn live_words(&self) -> u32 {
        let liveness = Liveness::new(&self.body, &Cfg::new(&self.body));
        let words = |block| liveness.live_in(block).iter().map(|&reg| self.body.type_of(reg).bytes() / 4).sum();
        self.body.block_ids().map(words).max().unwrap_or(0)
    }

    /// A cursor that writes in the strategy's name.
    pub fn cursor(&mut self) -> Cursor<'_> {
        Cursor::new(&mut self.body, self.origin.clone())
    }

    /// Adds a `u32` parameter, and gives its name.
    pub fn number_param(&mut self, name: &str, value: impl Fn(&Launch) -> Expr + 'static) -> Name {
        self.param(name, Type::U32, Rc::new(move |launch| Arg::u32(value(launch))))
    }

    /// Adds a parameter that points to a buffer, and gives its name.
    pub fn buffer_param(&mut self, buffer: &str) -> Name {
        let arg = Arg::Buffer(buffer.into());
        self.param("buffer", Type::U64, Rc::new(move |_| arg.clone()))
    }

    fn param(&mut self, name: &str, ty: Type, arg: ArgOf) -> Name {
        let name = Name::from(format!("{}_{name}_{}", self.signature.name, self.signature.params.len()));
        self.signature.params.push(Variable::scalar(name.clone(), Space::Param, ty));
        self.extra_args.push(arg);
        name
    }

    /// Declares shared memory, and gives its name.
    pub fn shared(&mut self, name: &str, bytes: u32) -> Name {
        let name = Name::from(format!("{}_{name}_{}", self.signature.name, self.body.variables.len()));
        let bytes = vec![Some(bytes.into())];
        self.body.variables.push(Variable {
            align: Some(16),
            dimensions: bytes,
            ..Variable::scalar(name.clone(), Space::Shared, Type::B8)
        });
        name
    }

    /// The kernel's and the module's variables in a space.
    pub fn variables(&self, space: Space) -> impl Iterator<Item = &Variable> {
        self.body.variables.iter().chain(&self.plan.module.variables).filter(move |variable| variable.space == space)
    }

    /// Their names.
    pub fn variables_in(&self, space: Space) -> Vec<&Name> {
        self.variables(space).map(|variable| &variable.name).collect()
    }

    /// The bytes of shared memory that the kernel can still declare.
    pub fn spare_shared(&self) -> u32 {
        let fixed: u64 = self.variables(Space::Shared).map(|it| it.bytes() + u64::from(it.alignment())).sum();
        let dynamic =
            self.launches().iter().map(|launch| launch.shared.count(&mut &self.plan.params).unwrap_or(0)).max();
        (48 * 1024u64).saturating_sub(fixed + dynamic.unwrap_or(0)) as u32
    }

    /// Promises ptxas that blocks have this many threads, in place of the user's launch bounds.
    pub fn bound_block(&mut self, threads: u32) {
        let is_bound = |name: &str| matches!(name, "maxntid" | "reqntid" | "minnctapersm" | "maxnctapersm" | "maxnreg");
        self.signature.directives.retain(|directive| !is_bound(&directive.name));
        self.signature.directives.push(bound(threads));
    }

    /// Makes another kernel with the same parameters, for blocks of `threads`, by editing a copy of the body. Gives
    /// its name.
    pub fn companion(
        &mut self,
        suffix: &str,
        threads: u32,
        edit: impl FnOnce(&mut Kernel) -> Result,
    ) -> Result<String> {
        let own = self.body.clone();
        edit(self)?;
        let name = self.plan.module.unused_name(&format!("{}_{suffix}", self.signature.name));
        let body = std::mem::replace(&mut self.body, own);
        self.companions.push(Companion { name: name.clone(), directives: vec![bound(threads)], body });
        Ok(name.into())
    }

    /// A strategy's note, after those on how the kernel was prepared.
    pub fn notes(&self, own: String) -> Vec<String> {
        self.notes.iter().cloned().chain([own]).collect()
    }

    /// Puts the kernel back, launched as before.
    pub fn finish_in_place(self) -> Plan {
        self.finish(|launch| vec![launch.into()])
    }

    /// A rewrite can need more registers than a large block leaves each thread, unless ptxas knows the block's size.
    fn bound_large_blocks(&mut self) {
        let threads = |launch: &&Launch| {
            let size: u64 =
                launch.block.iter().map(|axis| axis.count(&mut &self.plan.params).unwrap_or(1024)).product();
            let may_grow = self.shape.is_none() && launch.block.iter().any(|axis| !axis.names().is_empty());
            if may_grow && size > 256 { 1024 } else { size.min(1024) as u32 }
        };
        let most = self.launches().iter().map(threads).max().unwrap_or(0);
        if most > 256 && ["maxntid", "reqntid", "maxnreg"].iter().all(|name| self.signature.directive(name).is_none()) {
            self.signature.directives.push(bound(most));
        }
    }

    /// Puts the kernel back. `steps` replaces each launch, which it gets with the new name and arguments.
    pub fn finish(mut self, steps: impl Fn(Launch) -> Vec<Step>) -> Plan {
        self.bound_large_blocks();
        let Kernel { mut plan, body, signature, table, origin, companions, extra_args, next, .. } = self;
        let old = std::mem::replace(&mut plan.kernel, signature.name.to_string());
        plan.replace_launches(&old, |launch| {
            let args = launch.args.iter().cloned().chain(extra_args.iter().map(|arg| arg(&launch))).collect();
            let mut steps = steps(Launch { kernel: signature.name.to_string(), args, ..launch.clone() });
            for step in steps.iter_mut().filter(|_| table.is_some()) {
                if let Step::Launch(new) = step {
                    new.shared = launch.shared.clone();
                }
            }
            steps
        });
        let own = Companion { name: signature.name.clone(), directives: signature.directives.clone(), body };
        for Companion { name, directives, mut body } in companions.into_iter().chain([own]) {
            simplify(&mut body);
            remove_dead_code(&mut body);
            table.iter().for_each(|table| table::fill_first(&mut body, table, &origin));
            simplify(&mut body);
            lay_out(&mut body);
            let used: HashSet<Name> = body.insts().flat_map(|inst| inst.symbols()).cloned().collect();
            body.variables.retain(|variable| used.contains(&variable.name));
            plan.module.functions.push(Function { name, directives, body: Some(body), ..signature.clone() });
        }
        plan.kernel = next.unwrap_or(plan.kernel);
        // Votes with a mask need these.
        plan.module.require((6, 3), 70);
        plan
    }
}

fn bound(threads: u32) -> Directive {
    Directive { name: "maxntid".into(), values: vec![threads.into(), 1, 1] }
}
