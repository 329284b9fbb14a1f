//! A strategy in Rust: replaces the busiest `if` without an `else` by guarded instructions.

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
        let body = plan.module.function_mut(&plan.kernel).and_then(|kernel| kernel.body.as_mut());
        let body = body.ok_or(Failure::declined("the kernel has no code"))?;
        let mut blocks: Vec<_> = body.block_ids().collect();
        blocks.sort_by_key(|&block| context.profile.block(&plan.kernel, block).map(|counts| counts.warps));
        for block in blocks.into_iter().rev() {
            let Terminator::Branch { guard, targets: [join, arm], .. } = body[block].terminator else { continue };
            let guardable = |inst: &Inst| {
                let simple = matches!(inst.effect(), Effect::Pure | Effect::Load | Effect::Store);
                simple && inst.guard.is_none() && !inst.defs().contains(&guard.reg)
            };
            let insts = body[arm].insts.clone();
            if body[arm].terminator == Terminator::Jump(join) && insts.len() <= most && insts.iter().all(guardable) {
                body[block].insts.extend(insts.into_iter().map(|inst| Inst { guard: Some(!guard), ..inst }));
                body[block].terminator = Terminator::Jump(join);
                let note = format!("guarded the branch at {}", body[block].origin);
                return Ok(Rewritten::new(plan, note));
            }
        }
        Err(Failure::declined("no branch skips only a few simple instructions"))
    }
}

fn main() -> std::process::ExitCode {
    reconverge::main(reconverge::strategies::registry().with(Guard))
}
