//! Experiment files: workloads x machines x parameters x seeds, the strategies to try on each, and the figures.
//!
//! A lone workload is an experiment too, so that `run` has one path.

use crate::figures::{Figure, Kind};
use crate::files::{Document, Folder, WORKLOADS};
use crate::runner::Job;
use crate::workload::{Overrides, Workload};
use crate::{Error, Result};
use reconverge_plan::{Expr, Machine, Registry, Spec};
use serde::Deserialize;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::num::NonZeroU32;
use std::sync::Arc;
use toml::Spanned;

const VERSION: u32 = 1;
/// The most jobs, and the most strategies in a job, that one experiment may have.
const MAX_POINTS: usize = 100_000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ExperimentFile {
    version: Option<Spanned<u32>>,
    #[serde(default)]
    summary: String,
    workloads: Spanned<Vec<Spanned<String>>>,
    #[serde(default)]
    strategies: Vec<Spanned<String>>,
    #[serde(default)]
    machines: Vec<Spanned<String>>,
    #[serde(default)]
    seeds: Vec<u64>,
    profile_seed: Option<u64>,
    sms: Option<NonZeroU32>,
    #[serde(default)]
    params: BTreeMap<String, Spanned<Expr>>,
    #[serde(default)]
    sweep: BTreeMap<String, Spanned<toml::Value>>,
    #[serde(default)]
    figure: Vec<Spanned<Figure>>,
}

/// What the command line chose, which goes before what a file says.
#[derive(Default)]
pub struct Choices {
    pub specs: Vec<Spec>,
    pub machine: Option<Machine>,
    pub sms: Option<u32>,
    pub overrides: Overrides,
    pub profile_seed: Option<u64>,
    pub compiler: Option<String>,
}

pub struct Experiment {
    pub name: String,
    pub jobs: Vec<Job>,
    pub figures: Vec<Figure>,
}

/// Whether the file is an experiment, as against a workload.
pub fn is_experiment(document: &Document) -> Result<bool> {
    let keys: toml::Table = document.parse()?;
    Ok(!keys.contains_key("kernel")
        && ["workloads", "strategies", "sweep", "figure"].iter().any(|key| keys.contains_key(*key)))
}

pub fn summary(document: &Document) -> Result<String> {
    Ok(document.parse::<ExperimentFile>()?.summary)
}

/// An experiment's figures, or the usual ones if it has none.
pub fn figures(document: &Document) -> Result<Vec<Figure>> {
    let mut figures: Vec<Figure> = Vec::new();
    for entry in document.parse::<ExperimentFile>()?.figure {
        let (span, figure) = (entry.span(), entry.into_inner());
        if figure.name == "results" || figures.iter().any(|known| known.name == figure.name) {
            return Err(document.error(span, format!("the name `{}` is taken", figure.name)));
        } else if figure.kind == Kind::Sweep && figure.x.is_none() {
            return Err(document.error(span, "a sweep needs `x`: a parameter, a strategy.knob, or \"machine\""));
        }
        figures.push(figure);
    }
    Ok(if figures.is_empty() { Figure::usual() } else { figures })
}

/// Checks the names in each figure before anything runs.
fn check_figures(document: &Document, file: &ExperimentFile, workloads: &[Arc<Workload>], axes: &[Axis]) -> Result<()> {
    let parameters = workloads.iter().flat_map(|workload| workload.parameters());
    let swept = axes.iter().map(|axis| axis.name.as_str());
    let dimensions: BTreeSet<&str> = parameters.chain(swept).chain(["workload", "strategy", "machine"]).collect();
    let names: BTreeSet<&str> = workloads.iter().map(|workload| workload.name.as_str()).collect();
    for entry in &file.figure {
        let figure = entry.get_ref();
        let used = figure
            .dimensions()
            .chain(figure.at.keys().map(String::as_str))
            .map(|name| ("parameter or swept knob", name, &dimensions));
        let mut used = used.chain(figure.workloads.iter().map(|name| ("workload", name.as_str(), &names)));
        if let Some((kind, name, known)) = used.find(|(_, name, known)| !known.contains(name)) {
            return Err(document.error(entry.span(), reconverge_plan::unknown(kind, name, known)));
        }
    }
    Ok(())
}

/// The baseline, then each spec once. With none, every strategy that works alone and does not search.
fn with_baseline(specs: Vec<Spec>, registry: &Registry) -> Result<Vec<Spec>> {
    let plain = registry.iter().map(|strategy| strategy.name()).filter(|name| *name != "auto" && !name.contains(':'));
    let specs = if specs.is_empty() { plain.filter_map(|name| registry.parse(name).ok()).collect() } else { specs };
    let mut seen = HashSet::new();
    let rewrites = specs.into_iter().filter(|spec| !spec.is_baseline() && seen.insert(spec.clone()));
    Ok(std::iter::once(registry.parse("baseline")?).chain(rewrites).collect())
}

impl Choices {
    /// The job for a workload on its own.
    pub fn job(&self, workload: Workload, registry: &Registry) -> Result<Job> {
        let machine = self.machine.clone().unwrap_or_else(Machine::h100);
        let specs = with_baseline(self.specs.clone(), registry)?;
        Ok(self.job_at(&Arc::new(workload), &machine, None, Overrides::new(), specs))
    }

    fn job_at(
        &self,
        workload: &Arc<Workload>,
        machine: &Machine,
        sms: Option<u32>,
        mut overrides: Overrides,
        specs: Vec<Spec>,
    ) -> Job {
        let sms = self.sms.or(sms).or(workload.sms.map(|sms| sms.min(machine.sms)));
        overrides.extend(self.overrides.clone());
        let machine = sms.map_or_else(|| machine.clone(), |sms| machine.with_sms(sms));
        Job { workload: workload.clone(), machine, overrides, specs, profile_seed: self.profile_seed, traced: false }
    }

    /// Checks that no slice is larger than its machine, that rows will have names of their own, and that each `--set`
    /// names a parameter of some job.
    pub fn check<'a>(&self, jobs: impl Iterator<Item = &'a Job> + Clone) -> Result<()> {
        if let Some(Job { machine, .. }) = jobs.clone().find(|job| job.machine.share() > 1.0) {
            return Err(Error(format!(
                "{} has {} SMs, not {}",
                machine.name,
                machine.slice_of.unwrap_or(0),
                machine.sms
            )));
        }
        for Job { workload, specs, .. } in jobs.clone() {
            if let Some((name, _)) =
                workload.variants.iter().find(|(name, _)| specs.iter().any(|spec| spec.to_string() == *name))
            {
                return Err(Error(format!("{}: the variant `{name}` has the name of a strategy", workload.name)));
            }
        }
        let known: BTreeSet<&str> = jobs.flat_map(|job| job.workload.parameters()).collect();
        match self.overrides.keys().find(|name| !known.contains(name.as_str())) {
            Some(name) => Err(Error(format!("--set: {}", reconverge_plan::unknown("parameter", name, known)))),
            None => Ok(()),
        }
    }
}

impl Experiment {
    pub fn load(document: &Document, choices: &Choices, registry: &Registry) -> Result<Experiment> {
        let file: ExperimentFile = document.parse()?;
        if let Some(version) = file.version.as_ref().filter(|version| *version.get_ref() != VERSION) {
            return Err(document.error(version.span(), format!("this reconverge reads version {VERSION}")));
        }
        let workloads = workloads(document, &file, choices.compiler.as_deref())?;
        let axes = axes(document, &file)?;
        let (knobs, params): (Vec<&Axis>, Vec<&Axis>) = axes.iter().partition(|axis| axis.name.contains('.'));
        let known: BTreeSet<&str> = workloads.iter().flat_map(|workload| workload.parameters()).collect();
        let named = params.iter().map(|axis| (&axis.name, axis.span.clone()));
        for (name, span) in named.chain(file.params.iter().map(|(name, value)| (name, value.span()))) {
            if !known.contains(name.as_str()) {
                return Err(document.error(span, reconverge_plan::unknown("parameter", name, known)));
            }
        }
        let specs = with_baseline(specs(document, &file, &knobs, choices, registry)?, registry)?;
        let machines = machines(document, &file, choices)?;

        check_figures(document, &file, &workloads, &axes)?;
        for figure in file.figure.iter().filter(|_| choices.machine.is_none()) {
            let names = || machines.iter().map(|machine| &machine.name);
            if let Some(against) =
                figure.get_ref().against.as_ref().filter(|&against| names().all(|name| name != against))
            {
                return Err(document.error(figure.span(), reconverge_plan::unknown("machine", against, names())));
            }
        }
        let figures = figures(document)?;
        let traced = figures.iter().any(|figure| figure.kind == Kind::Warp);

        let mut jobs = Vec::new();
        for workload in &workloads {
            let points = points(document, &file, &params, workload, choices)?;
            if jobs.len() + points.len() * machines.len() > MAX_POINTS {
                return Err(document.error(file.workloads.span(), "an experiment may have at most 100,000 jobs"));
            }
            for (machine, point) in machines.iter().flat_map(|machine| points.iter().map(move |point| (machine, point)))
            {
                let job = choices.job_at(workload, machine, file.sms.map(u32::from), point.clone(), specs.clone());
                jobs.push(Job { profile_seed: job.profile_seed.or(file.profile_seed), traced, ..job });
            }
        }
        Ok(Experiment { name: document.name.clone(), jobs, figures })
    }
}

fn workloads(document: &Document, file: &ExperimentFile, compiler: Option<&str>) -> Result<Vec<Arc<Workload>>> {
    let mut workloads: Vec<Arc<Workload>> = Vec::new();
    for entry in file.workloads.get_ref() {
        let names = if entry.get_ref() == "*" { WORKLOADS.names().collect() } else { vec![entry.get_ref().as_str()] };
        for name in names {
            let own = Document::open(name, &document.folder, &[WORKLOADS]);
            let workload =
                Workload::from_document(own.map_err(|error| document.error(entry.span(), error))?, compiler)?;
            if workloads.iter().any(|known| known.name == workload.name) {
                return Err(document.error(entry.span(), format!("two workloads are called `{}`", workload.name)));
            }
            workloads.push(Arc::new(workload));
        }
    }
    if workloads.is_empty() {
        Err(document.error(file.workloads.span(), "name at least one workload"))
    } else {
        Ok(workloads)
    }
}

fn machines(document: &Document, file: &ExperimentFile, choices: &Choices) -> Result<Vec<Machine>> {
    if choices.machine.is_some() || file.machines.is_empty() {
        return Ok(vec![choices.machine.clone().unwrap_or_else(Machine::h100)]);
    }
    let load = |name: &Spanned<String>| {
        let beside = Some(document.folder.path(name.get_ref()))
            .filter(|path| matches!(document.folder, Folder::Disk(_)) && path.is_file());
        let path = beside.map_or_else(|| name.get_ref().clone(), |path| path.to_string_lossy().into());
        Machine::load(&path).map_err(|problem| document.error(name.span(), problem))
    };
    file.machines.iter().map(load).collect()
}

/// A parameter, or a `strategy.knob`, and the values that it takes.
struct Axis {
    name: String,
    span: std::ops::Range<usize>,
    values: Vec<String>,
}

fn axes(document: &Document, file: &ExperimentFile) -> Result<Vec<Axis>> {
    let mut axes = Vec::new();
    for (name, value) in &file.sweep {
        // `queue.idle = [...]` without quotes is a table.
        let lists = match value.get_ref() {
            toml::Value::Table(knobs) => knobs.iter().map(|(knob, list)| (format!("{name}.{knob}"), list)).collect(),
            list => vec![(name.clone(), list)],
        };
        for (name, list) in lists {
            let list = list.as_array().filter(|list| !list.is_empty());
            let list = list.ok_or_else(|| document.error(value.span(), "give a list of values"))?;
            let values =
                list.iter().map(|value| value.as_str().map_or_else(|| value.to_string(), str::to_owned)).collect();
            axes.push(Axis { name, span: value.span(), values });
        }
    }
    Ok(axes)
}

/// Each of `items` with each of an axis's values.
fn cross<T: Clone>(
    document: &Document,
    items: &[T],
    axis: &Axis,
    set: impl Fn(&mut T, &str) -> std::result::Result<(), String>,
) -> Result<Vec<T>> {
    if items.len() * axis.values.len() > MAX_POINTS {
        return Err(document.error(axis.span.clone(), "a sweep may have at most 100,000 points"));
    }
    let pairs = items.iter().flat_map(|item| axis.values.iter().map(move |value| (item.clone(), value)));
    let each = pairs.map(|(mut item, value)| set(&mut item, value).map(|()| item));
    each.collect::<std::result::Result<_, _>>().map_err(|problem| document.error(axis.span.clone(), problem))
}

fn specs(
    document: &Document,
    file: &ExperimentFile,
    knobs: &[&Axis],
    choices: &Choices,
    registry: &Registry,
) -> Result<Vec<Spec>> {
    let parse =
        |text: &Spanned<String>| registry.parse(text.get_ref()).map_err(|problem| document.error(text.span(), problem));
    let mut specs = match choices.specs.is_empty() {
        true => with_baseline(file.strategies.iter().map(parse).collect::<Result<_>>()?, registry)?,
        false => choices.specs.clone(),
    };
    for axis in knobs {
        let (strategy, knob) = axis.name.rsplit_once('.').unwrap_or_default();
        if choices.specs.is_empty()
            && !specs.iter().flat_map(|spec| &spec.stages).any(|stage| stage.strategy == strategy)
        {
            return Err(document.error(axis.span.clone(), format!("`{strategy}` is not among the strategies")));
        }
        // A spec without this strategy comes out several times alike, and is kept once.
        specs = cross(document, &specs, axis, |spec, value| {
            for stage in spec.stages.iter_mut().filter(|stage| stage.strategy == strategy) {
                stage.options = stage.options.with(knob, value);
            }
            registry.parse(&spec.to_string()).map(drop)
        })?;
    }
    Ok(specs)
}

/// The overrides for each of a workload's jobs. An axis that it lacks, or that `--set` fixes, does not multiply them.
fn points(
    document: &Document,
    file: &ExperimentFile,
    params: &[&Axis],
    workload: &Workload,
    choices: &Choices,
) -> Result<Vec<Overrides>> {
    let fixed = file.params.iter().filter(|(name, _)| workload.parameters().any(|own| own == *name));
    let mut points = vec![fixed.map(|(name, value)| (name.clone(), value.get_ref().clone())).collect::<Overrides>()];
    let seeds = Axis { name: "seed".into(), span: 0..0, values: file.seeds.iter().map(u64::to_string).collect() };
    for axis in params.iter().copied().chain([&seeds]).filter(|axis| !axis.values.is_empty()) {
        if workload.parameters().any(|name| name == axis.name) && !choices.overrides.contains_key(&axis.name) {
            points = cross(document, &points, axis, |point, value| {
                point.insert(axis.name.clone(), value.parse()?);
                Ok(())
            })?;
        }
    }
    Ok(points)
}
