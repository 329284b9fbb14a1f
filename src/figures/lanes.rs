//! Histograms: the share of warp instructions that ran with each number of active lanes.

use super::axes::{Plot, Scale, panels};
use super::canvas::Canvas;
use super::select::{Cell, Labels, cells};
use super::{Drawing, Sheet, marks};
use crate::results::{Row, Status};
use serde_json::json;

const HEIGHT: f64 = 50.0;
const TITLE: &str = "instructions (%)";

struct Histogram {
    job: String,
    strategy: String,
    status: Status,
    /// In percent, for one active lane, two, and so on.
    shares: Vec<f64>,
}

pub struct Lanes(Vec<Histogram>);

impl Lanes {
    pub fn new(rows: &[&Row]) -> Lanes {
        let labels = Labels::new(rows, Vec::new());
        let histogram = |cell: Cell| {
            let share = |lanes: usize| {
                let counts = |row: &Row| {
                    Some(*row.counters.lanes.get(lanes)? as f64 / row.counters.lanes.iter().sum::<u64>().max(1) as f64)
                };
                cell.mean(counts).map(|share| 100.0 * share)
            };
            Histogram {
                shares: (1..).map_while(share).collect(),
                status: cell.status(),
                job: cell.panel,
                strategy: cell.series,
            }
        };
        let cells = cells(rows, |row| Some([labels.job(row), String::new(), labels.strategy(row)]));
        Lanes(cells.into_iter().map(histogram).collect())
    }
}

impl Drawing for Lanes {
    fn draw(&self, canvas: &mut Canvas) {
        let titles: Vec<String> =
            self.0.iter().map(|own| super::row_title(&own.job, &own.strategy, own.status)).collect();
        panels(canvas, &titles, 118.0, |canvas, panel, (left, top), width| {
            let own = &self.0[panel];
            if own.shares.is_empty() {
                return 0.0;
            }
            let (scale, lanes) = (Scale::fit(own.shares.iter().copied(), false), own.shares.len());
            let corner = (left + scale.margin(TITLE, HEIGHT + 8.0).max(28.0), top);
            let plot = Plot::new(
                corner,
                (left + width - 6.0, top + HEIGHT + 8.0),
                &Scale::span(0.0, lanes as f64 + 1.0),
                &scale,
            );
            plot.frame(canvas, TITLE);
            for (&share, x) in own.shares.iter().zip((1..).map(f64::from)) {
                canvas.fill(plot.at(x - 0.42, 0.0), plot.at(x + 0.42, share), marks::DARK);
            }
            let ticks = (0..=4).map(|quarter| (lanes * quarter / 4).max(1)).map(|tick| (tick as f64, tick.to_string()));
            HEIGHT + 8.0 + plot.x_axis(canvas, ticks, "active lanes, predicted")
        });
    }

    fn sheet(&self) -> Sheet {
        let lines = self.0.iter().flat_map(|own| {
            own.shares
                .iter()
                .zip(1..)
                .map(|(share, lanes)| vec![json!(own.job), json!(own.strategy), json!(lanes), json!(share)])
        });
        Sheet::new(&["workload", "strategy", "active lanes", "warp instructions (%)"], lines)
    }
}
