//! A diagnosis for a terminal.

use super::{Diagnosis, Line, Loss, Place};
use crate::results::{describe_params, model_of, percent, plain_table, significant};
use reconverge_plan::Bound;
use std::fmt;

/// The most lines in each table; the JSON has them all.
const SHOWN: usize = 10;
const SOURCE_WIDTH: usize = 72;

fn excerpt(place: &Place) -> String {
    let mut text: String =
        place.source.chars().take(SOURCE_WIDTH).map(|c| if c.is_control() { ' ' } else { c }).collect();
    if place.source.chars().count() > SOURCE_WIDTH {
        text += "...";
    }
    text
}

fn bound(bound: Bound) -> &'static str {
    match bound {
        Bound::Issue => "issuing instructions",
        Bound::Memory => "memory traffic",
        Bound::Atomics => "atomic operations",
        Bound::Latency => "latency",
        Bound::LongestThread => "its longest thread",
        Bound::Launch => "the cost of launching",
    }
}

impl Diagnosis {
    /// The headline numbers, a sentence each.
    pub fn summary(&self) -> [String; 2] {
        let (counters, time) = (&self.counters, significant(self.time_ms));
        let share = |share: Option<f64>| percent(share.unwrap_or_default());
        [
            format!(
                "Predicted on {}: {time} ms, bound by {}.",
                model_of(&self.machine, self.sms),
                bound(counters.bound.unwrap_or_default())
            ),
            format!(
                "Efficiency {} over {} warp instructions; {} of branches keep their warp whole.",
                share(counters.efficiency),
                counters.warp_instructions.unwrap_or_default(),
                share(counters.branch_efficiency)
            ),
        ]
    }

    fn losses(&self) -> String {
        let line = |loss: &Loss| {
            vec![
                percent(loss.lost),
                percent(loss.efficiency),
                loss.kind.into(),
                loss.place.label.clone(),
                excerpt(&loss.place),
            ]
        };
        let shown = self.sites.iter().take(SHOWN).enumerate().filter(|(at, loss)| *at == 0 || loss.lost >= 0.0005);
        match self.sites.is_empty() {
            true => "No branch or loop splits a warp.\n".into(),
            false => {
                plain_table(&["slots lost", "lanes active", "at", "line", ""], 0..2, shown.map(|(_, loss)| line(loss)))
            }
        }
    }

    fn memory(&self) -> Option<String> {
        let mut lines: Vec<&Line> = self.lines.iter().filter(|line| line.requests + line.shared_requests > 0).collect();
        lines.sort_by_key(|line| std::cmp::Reverse(line.sectors + line.shared_requests + line.bank_conflicts));
        let cells = |line: &&Line| {
            let sectors = (line.requests > 0).then(|| format!("{:.1}", line.sectors as f64 / line.requests as f64));
            let conflicts = (line.shared_requests > 0).then(|| line.bank_conflicts.to_string());
            let (requests, place) = ((line.requests + line.shared_requests).to_string(), &line.place);
            vec![
                requests,
                sectors.unwrap_or_default(),
                conflicts.unwrap_or_default(),
                place.label.clone(),
                excerpt(place),
            ]
        };
        let header = ["requests", "sectors each", "bank conflicts", "line", ""];
        (!lines.is_empty()).then(|| plain_table(&header, 0..3, lines.iter().take(SHOWN).map(cells)))
    }
}

impl fmt::Display for Diagnosis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}: kernel {}; {}", self.workload, self.kernel, describe_params(&self.params))?;
        write!(f, "{}\n\n{}", self.summary().join("\n"), self.losses())?;
        self.memory().iter().try_for_each(|table| write!(f, "\n{table}"))?;
        for (title, items) in [("Races", &self.races), ("Notes", &self.notes), ("What to try", &self.advice)] {
            if !items.is_empty() {
                writeln!(f, "\n{title}:")?;
                items.iter().try_for_each(|item| writeln!(f, "  {item}"))?;
            }
        }
        Ok(())
    }
}
