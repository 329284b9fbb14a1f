//! `reconverge list`

use crate::files::{Document, EXPERIMENTS, Folder};
use crate::results::plain_table;
use crate::workload::Workload;
use crate::{Result, experiment};
use clap::ValueEnum;
use reconverge_plan::{Knob, Machine, Registry, Strategy};
use serde::Serialize;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {
    /// Only these [default: all]
    what: Option<Kind>,
    /// Print the lists as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Kind {
    Workloads,
    Experiments,
    Strategies,
    Machines,
}

#[derive(Serialize)]
struct Item {
    name: String,
    summary: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    knobs: Vec<Item>,
}

fn item(name: &str, summary: impl Into<String>) -> Item {
    Item { name: name.into(), summary: summary.into(), knobs: Vec::new() }
}

fn items(kind: Kind, registry: &Registry) -> Result<Vec<Item>> {
    let experiment = |name| {
        let document = Document::open(name, &Folder::Embedded(EXPERIMENTS), &[EXPERIMENTS])?;
        Ok(item(name, experiment::summary(&document)?))
    };
    let knob = |knob: &Knob| item(knob.name, format!("{}: {}", knob.values, knob.help));
    let strategy = |strategy: &dyn Strategy| Item {
        knobs: strategy.knobs().iter().map(knob).collect(),
        ..item(strategy.name(), strategy.summary())
    };
    let machine = |machine: &Machine| {
        let caveat = if machine.validated { "" } else { "; not validated" };
        item(
            &machine.name,
            format!("{} ({} SMs, {} lanes{caveat})", machine.description, machine.sms, machine.warp_width),
        )
    };
    Ok(match kind {
        Kind::Workloads => Workload::built_in()?.into_iter().map(|(name, summary)| item(name, summary)).collect(),
        Kind::Experiments => EXPERIMENTS.names().map(experiment).collect::<Result<_>>()?,
        Kind::Strategies => registry.iter().map(strategy).collect(),
        Kind::Machines => Machine::built_in().iter().map(machine).collect(),
    })
}

pub fn run(args: &Args, registry: &Registry) -> Result<ExitCode> {
    let (mut lists, mut tables) = (serde_json::Map::new(), Vec::new());
    for &kind in Kind::value_variants().iter().filter(|&&kind| args.what.is_none_or(|what| what == kind)) {
        let title = kind.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default();
        let items = items(kind, registry)?;
        let line = |indent: &str, item: &Item| vec![format!("{indent}{}", item.name), item.summary.clone()];
        let lines = items.iter().flat_map(|item| {
            std::iter::once(line("  ", item)).chain(item.knobs.iter().map(|knob| line("    :", knob)))
        });
        tables.push(plain_table(&[&format!("{title}:"), ""], 0..0, lines));
        lists.insert(title, serde_json::json!(items));
    }
    super::print(if args.json { super::json(&lists)? } else { tables.join("\n") })?;
    Ok(ExitCode::SUCCESS)
}
