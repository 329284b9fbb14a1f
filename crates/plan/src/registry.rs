//! The strategies on offer, and applying them to a plan.

use crate::{Bench, Context, Failure, Machine, Options, Plan, Rewritten, RunErrorKind, Spec, Stage, Strategy, Values};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

/// Strategies by name.
#[derive(Clone, Default)]
pub struct Registry {
    strategies: Vec<Arc<dyn Strategy>>,
}

impl Registry {
    /// Adds a strategy, in place of any with the same name.
    pub fn with(mut self, strategy: impl Strategy + 'static) -> Registry {
        self.strategies.retain(|known| known.name() != strategy.name());
        self.strategies.push(Arc::new(strategy));
        self
    }

    /// Every strategy, in the order that they were added.
    pub fn iter(&self) -> impl Iterator<Item = &dyn Strategy> {
        self.strategies.iter().map(|strategy| &**strategy)
    }

    /// The strategy with this name.
    pub fn get(&self, name: &str) -> Result<&dyn Strategy, String> {
        let found = self.iter().find(|strategy| strategy.name() == name);
        found.ok_or_else(|| crate::unknown("strategy", name, self.iter().map(Strategy::name)))
    }

    /// Reads `name:knob=value,knob=value+name`, and checks it against the strategies' knobs.
    ///
    /// A strategy whose whole name stands before the `+`, colon included, takes precedence: so `exec:PATH` is one.
    pub fn parse(&self, text: &str) -> Result<Spec, String> {
        Ok(Spec { stages: text.split('+').map(|stage| self.parse_stage(stage.trim())).collect::<Result<_, _>>()? })
    }

    fn parse_stage(&self, text: &str) -> Result<Stage, String> {
        let (name, settings) = text.split_once(':').filter(|_| self.get(text).is_err()).unwrap_or((text, ""));
        let strategy = self.get(name.trim())?;
        let mut options = Options::default();
        for setting in settings.split([',', ':']).filter(|setting| !setting.trim().is_empty()) {
            let (name, value) =
                setting.split_once('=').ok_or_else(|| format!("in `{text}`: write `{setting}` as KNOB=VALUE"))?;
            let (name, value, knobs) = (name.trim(), value.trim(), strategy.knobs());
            let unknown =
                || format!("in `{text}`: {}", crate::unknown("knob", name, knobs.iter().map(|knob| knob.name)));
            let knob = knobs.iter().find(|knob| knob.name == name).ok_or_else(unknown)?;
            let valid = match knob.values {
                Values::Range(least, most) => value.parse().is_ok_and(|value: u32| (least..=most).contains(&value)),
                Values::OneOf(words) => words.contains(&value),
                Values::Text(_) => !value.is_empty(),
            };
            if !valid {
                return Err(format!("in `{text}`: `{name}` takes {}, not `{value}`", knob.values));
            } else if options.0.insert(name.into(), value.into()).is_some() {
                return Err(format!("in `{text}`: `{name}` is given twice"));
            }
        }
        Ok(Stage { strategy: strategy.name().into(), options })
    }

    /// Applies each stage in turn: normalises the kernel, profiles it, rewrites it and verifies the result.
    pub fn apply(&self, spec: &Spec, plan: &Plan, machine: &Machine, bench: &dyn Bench) -> Result<Rewritten, Failure> {
        let mut result = Rewritten { plan: plan.clone(), notes: Vec::new() };
        for stage in spec.stages.iter().filter(|stage| stage.strategy != "baseline") {
            let strategy = self.get(&stage.strategy).map_err(Failure::Broken)?;
            let normal = result.plan.normalised();
            let profile = bench.profile(&normal).map_err(|error| match error.kind {
                RunErrorKind::Unsupported => {
                    Failure::Declined { reason: format!("no profile: {}", error.message), origin: error.origin }
                }
                _ => error.into(),
            })?;
            let context = Context {
                machine,
                profile: &profile,
                original: &result.plan,
                options: &stage.options,
                bench,
                registry: self,
            };
            let blame = |problem: &str| Failure::Broken(format!("`{}` {problem}", stage.strategy));
            let Rewritten { mut plan, notes } =
                catch_unwind(AssertUnwindSafe(|| strategy.rewrite(normal.clone(), &context)))
                    .unwrap_or_else(|_| Err(blame("panicked")))?;
            plan.prune();
            plan.verify_rewrite_of(&result.plan)
                .map_err(|problem| blame(&format!("wrote a broken plan: {problem}")))?;
            if plan != normal {
                // ptxas compiles for no other width.
                if machine.warp_width == 32 {
                    reconverge_ptx::passes::guard_split_warps(&mut plan.module);
                }
                result.plan = plan;
            }
            result.notes.extend(notes);
        }
        Ok(result)
    }
}

impl Plan {
    /// The same plan with its kernel in normal form; see [`reconverge_ptx::normalise`].
    pub fn normalised(&self) -> Plan {
        let mut plan = self.clone();
        reconverge_ptx::normalise(&mut plan.module, &plan.kernel);
        plan.prune();
        plan
    }

    /// Checks the code, and that what belongs to the user is as it was in `original`.
    fn verify_rewrite_of(&self, original: &Plan) -> Result<(), String> {
        reconverge_ptx::verify(&self.module).map_err(|error| error.to_string())?;
        if self.module.function(&self.kernel).is_none() {
            Err(format!("no step launches its kernel `{}`", self.kernel))
        } else if self.setup != original.setup {
            Err("it changed the untimed set-up".into())
        } else if original
            .params
            .iter()
            .any(|(name, value)| self.params.get(name).map(|v| v.to_string()) != Some(value.to_string()))
        {
            Err("it changed a parameter".into())
        } else if let Some(buffer) = original
            .buffers
            .iter()
            .find(|&buffer| buffer.role != crate::Role::Scratch && self.buffer(&buffer.name) != Some(buffer))
        {
            Err(format!("it changed the buffer `{}`", buffer.name))
        } else {
            Ok(())
        }
    }
}
