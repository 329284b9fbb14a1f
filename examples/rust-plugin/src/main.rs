//! A strategy in Rust: replaces the costliest `if` without an `else` by guarded instructions.

use reconverge::plan::{Context, Failure, Knob, Plan, Rewritten, Strategy, Values};
use reconverge::ptx::{Effect, Inst, Terminator};

struct Guard;

impl Strategy for Guard {
    fn name(&self) -> &str {
        "guard"
    }

    fn summary(&self) -> &str {
        "Guards the instructions of a short `if`"
    }

    fn knobs(&self) -> &[Knob] {
        &[Knob { name: "most", values: Values::Range(1, 1000), help: "The longest body to guard; 32 unless set" }]
    }

    fn rewrite(&self, mut plan: Plan, context: &Context) -> Result<Rewritten, Failure> {
        let most = context.options.number("most").unwrap_or(32) as usize;
        // Sites come with the greatest loss first.
        for site in plan.sites(context.profile) {
            let Some(body) = plan.module.function_mut(&site.function).and_then(|f| f.body.as_mut()) else { continue };
            let Terminator::Branch { guard, targets: [join, arm], .. } = body[site.block].terminator else { continue };
            let guardable = |inst: &Inst| {
                let simple = matches!(inst.effect(), Effect::Pure | Effect::Load | Effect::Store);
                simple && inst.guard.is_none() && !inst.defs().contains(&guard.reg)
            };
            let insts = body[arm].insts.clone();
            if body[arm].terminator == Terminator::Jump(join) && insts.len() <= most && insts.iter().all(guardable) {
                body[site.block].insts.extend(insts.into_iter().map(|inst| Inst { guard: Some(!guard), ..inst }));
                body[site.block].terminator = Terminator::Jump(join);
                return Ok(Rewritten::new(plan, format!("guarded the branch at {}", site.origin)));
            }
        }
        Err(Failure::declined("no divergent branch skips only a few simple instructions"))
    }
}

fn main() -> std::process::ExitCode {
    reconverge::main(reconverge::strategies::registry().with(Guard))
}
