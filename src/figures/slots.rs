//! Every lane slot as useful work, overhead or idle, against the slots that the baseline takes.

use super::axes::{Plot, Scale};
use super::canvas::{Canvas, GRID, INK, LINE, widest, wrap};
use super::select::{Labels, cells};
use super::{Drawing, Sheet, marks};
use crate::results::{Row, Status};
use plotters::style::text_anchor::HPos;
use serde_json::json;
use std::collections::HashMap;

const PARTS: [&str; 3] = ["useful", "overhead", "idle"];
const TITLE: &str = "predicted lane slots (% of the baseline's)";

struct Stack {
    job: String,
    strategy: String,
    status: Status,
    /// In percent of the baseline's slots.
    parts: Option<[f64; 3]>,
}

pub struct Slots(Vec<Stack>);

impl Slots {
    /// `all` has the baselines, which `rows` may lack.
    pub fn new(rows: &[&Row], all: &[Row]) -> Slots {
        let labels = Labels::new(rows, Vec::new());
        let baselines: HashMap<String, &Row> =
            all.iter().filter(|row| row.is_baseline()).map(|row| (row.job(), row)).collect();
        let scale = |row: &Row| {
            let baseline = baselines.get(&row.job())?.counters.warp_instructions?;
            Some(100.0 * row.counters.warp_instructions? as f64 / baseline.max(1) as f64)
        };
        let mut cells = cells(rows, |row| Some([labels.job(row), String::new(), labels.strategy(row)]));
        let order = super::select::distinct(cells.iter().map(|cell| &cell.panel));
        cells.sort_by_cached_key(|cell| order.iter().position(|job| *job == cell.panel));
        let stack = |cell: super::select::Cell| {
            let part = |share: fn(&Row) -> Option<f64>| cell.mean(|row| Some(share(row)? * scale(row)?));
            let parts = || {
                Some([
                    part(|row| row.counters.useful)?,
                    part(|row| row.counters.overhead)?,
                    part(|row| row.counters.idle)?,
                ])
            };
            let (status, parts) = (cell.status(), parts());
            Stack {
                parts: parts.filter(|_| status != Status::Mismatch),
                status,
                job: cell.panel,
                strategy: cell.series,
            }
        };
        Slots(cells.into_iter().map(stack).collect())
    }
}

impl Drawing for Slots {
    fn draw(&self, canvas: &mut Canvas) {
        let colours = [marks::DARK, marks::ORANGE, marks::PALE];
        canvas.legend(&PARTS.map(String::from), |canvas, part, place| marks::swatch(canvas, colours[part], place));
        let job_width = widest(self.0.iter().map(|stack| &stack.job)).min(canvas.width * 0.25);
        let strategy_width = widest(self.0.iter().map(|stack| &stack.strategy)).min(canvas.width * 0.25);
        let height = |text: &str, width| LINE * wrap(text, width).len() as f64;
        let own_height = |stack: &Stack| height(&stack.strategy, strategy_width) + 0.8;
        let jobs: Vec<&[Stack]> = self.0.chunk_by(|a, b| a.job == b.job).collect();
        let job_height =
            |job: &&[Stack]| job.iter().map(own_height).sum::<f64>().max(height(&job[0].job, job_width)) + 3.0;

        let totals = self.0.iter().filter_map(|stack| Some(stack.parts?.iter().sum()));
        let (left, bottom) = (job_width + strategy_width + 12.0, canvas.top + jobs.iter().map(job_height).sum::<f64>());
        let scale = Scale::fit(totals.chain([100.0]), false);
        let plot = Plot::new((left, canvas.top), (canvas.width - 4.0, bottom), &scale, &Scale::span(0.0, 1.0));
        scale.ticks.iter().for_each(|&tick| canvas.line(&[plot.at(tick, 0.0), plot.at(tick, 1.0)], GRID, 0.3));
        for job in &jobs {
            canvas.paragraph(&job[0].job, (2.0, canvas.top), HPos::Left, job_width);
            let mut y = canvas.top;
            for stack in *job {
                canvas.paragraph(&stack.strategy, (left - 3.0, y), HPos::Right, strategy_width);
                let mut sum = 0.0;
                for (part, colour) in stack.parts.into_iter().flatten().zip(colours) {
                    let corners = ((plot.at(sum, 0.0).0, y + 0.8), (plot.at(sum + part, 0.0).0, y + LINE - 0.8));
                    canvas.fill(corners.0, corners.1, colour);
                    canvas.outline(corners.0, corners.1, INK);
                    sum += part;
                }
                if stack.status != Status::Ok {
                    canvas.text(marks::sign(stack.status), (plot.at(sum, 0.0).0 + 1.5, y + LINE / 2.0), HPos::Left);
                }
                y += own_height(stack);
            }
            canvas.top += job_height(job);
        }
        plot.frame(canvas, "");
        canvas.top += plot.x_axis(canvas, plot.x_ticks(), TITLE) + 2.0;
        marks::explain_signs(canvas, self.0.iter().map(|stack| stack.status), "");
    }

    fn sheet(&self) -> Sheet {
        let line = |stack: &Stack| {
            let parts = [0, 1, 2].map(|at| json!(stack.parts.map(|parts| parts[at])));
            [json!(stack.job), json!(stack.strategy), json!(stack.status)].into_iter().chain(parts).collect()
        };
        Sheet::new(
            &["workload", "strategy", "status", "useful (%)", "overhead (%)", "idle (%)"],
            self.0.iter().map(line),
        )
    }
}
