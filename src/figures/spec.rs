//! A figure as an experiment file asks for it; docs/experiments.md explains each key.

use crate::results::Row;
use reconverge_plan::Params;
use serde::{Deserialize, Serialize};

/// In `strategies`, stands for the fastest `ok` row of each job that is no variant.
pub const BEST: &str = "best";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    #[default]
    Bars,
    Slots,
    Sweep,
    Heatmap,
    Scatter,
    Lanes,
    Warp,
}

/// A number of a row.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Quantity {
    #[default]
    Speedup,
    TimeMs,
    Efficiency,
    BranchEfficiency,
    WarpInstructions,
    SectorsPerRequest,
    BankConflicts,
    Occupancy,
    TransferMs,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Figure {
    pub name: String,
    #[serde(default)]
    pub kind: Kind,
    #[serde(default)]
    pub value: Quantity,
    pub x: Option<String>,
    pub y: Option<String>,
    pub series: Option<String>,
    /// The machine whose baseline all speed-ups are over.
    pub against: Option<String>,
    pub x_label: Option<String>,
    #[serde(default)]
    pub log_x: bool,
    pub log_y: Option<bool>,
    #[serde(default)]
    pub workloads: Vec<String>,
    #[serde(default)]
    pub strategies: Vec<String>,
    #[serde(default)]
    pub at: Params,
}

impl Figure {
    /// What is drawn when no file asks for anything.
    pub fn usual() -> Vec<Figure> {
        let figure = |name: &str, kind, value| Figure { name: name.into(), kind, value, ..Figure::default() };
        let before_and_after = vec!["baseline".into(), BEST.into()];
        vec![
            figure("speedup", Kind::Bars, Quantity::Speedup),
            figure("efficiency", Kind::Bars, Quantity::Efficiency),
            figure("prediction", Kind::Scatter, Quantity::Speedup),
            Figure { strategies: before_and_after, ..figure("slots", Kind::Slots, Quantity::Efficiency) },
        ]
    }

    /// The dimensions that it names.
    pub fn dimensions(&self) -> impl Iterator<Item = &str> {
        [&self.x, &self.y, &self.series].into_iter().flatten().map(String::as_str)
    }
}

impl Quantity {
    /// The number, and its confidence interval if it has one. Shares are in percent.
    pub fn of(self, row: &Row) -> Option<(f64, Option<[f64; 2]>)> {
        let counters = &row.counters;
        let plain = match self {
            Quantity::Speedup => return Some((row.speedup?, row.speedup_interval)),
            Quantity::TimeMs => return Some((row.time_ms?, row.interval_ms)),
            Quantity::Efficiency => 100.0 * counters.efficiency?,
            Quantity::BranchEfficiency => 100.0 * counters.branch_efficiency?,
            Quantity::WarpInstructions => counters.warp_instructions? as f64,
            Quantity::SectorsPerRequest => counters.sectors_per_request?,
            Quantity::BankConflicts => counters.bank_conflicts? as f64,
            Quantity::Occupancy => 100.0 * row.occupancy?,
            Quantity::TransferMs => row.transfer_ms?,
        };
        Some((plain, None))
    }

    /// Says whether it is predicted or measured, unless the rows are of both kinds.
    pub fn title(self, rows: &[&Row]) -> String {
        let (name, is_timed) = match self {
            Quantity::Speedup => ("speed-up", true),
            Quantity::TimeMs => ("time (ms)", true),
            Quantity::Occupancy => ("occupancy (%)", true),
            Quantity::Efficiency => ("efficiency (%)", false),
            Quantity::BranchEfficiency => ("branch efficiency (%)", false),
            Quantity::WarpInstructions => ("warp instructions", false),
            Quantity::SectorsPerRequest => ("sectors per request", false),
            Quantity::BankConflicts => ("bank conflicts", false),
            Quantity::TransferMs => ("transfer time (ms)", false),
        };
        match rows.first() {
            _ if !is_timed => format!("predicted {name}"),
            Some(first) if rows.iter().all(|row| row.timing == first.timing) => format!("{} {name}", first.timing),
            _ => name.into(),
        }
    }
}
