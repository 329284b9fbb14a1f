//! Each measured speed-up against the model's prediction for it.

use super::axes::{Plot, Scale};
use super::canvas::{Canvas, INK};
use super::select::{Labels, distinct};
use super::{Drawing, Sheet, marks};
use crate::results::Row;
use serde_json::json;

struct Pair {
    job: String,
    strategy: String,
    measured: f64,
    predicted: f64,
}

pub struct Scatter(Vec<Pair>);

impl Scatter {
    pub fn new(rows: &[&Row]) -> Scatter {
        let rows: Vec<&Row> = rows.iter().copied().filter(|row| row.device.is_some() && !row.is_baseline()).collect();
        let labels = Labels::new(&rows, Vec::new());
        let pair = |row: &&Row| {
            let (measured, predicted) = row.speedup.zip(row.predicted_speedup)?;
            Some(Pair { job: labels.job(row), strategy: labels.strategy(row), measured, predicted })
        };
        Scatter(rows.iter().filter_map(pair).collect())
    }
}

impl Drawing for Scatter {
    fn draw(&self, canvas: &mut Canvas) {
        const TITLE: &str = "predicted speed-up";
        let series = distinct(self.0.iter().map(|pair| &pair.strategy));
        let looks = marks::looks(&series);
        canvas.legend(&series, |canvas, number, place| marks::marker(canvas, looks[number], place));
        let scale = Scale::fit(self.0.iter().flat_map(|pair| [pair.measured, pair.predicted]).chain([1.0]), true);
        let left = scale.margin(TITLE, 200.0);
        let side = (canvas.width - left - 8.0).min(300.0);
        let left = left + (canvas.width - left - 8.0 - side) / 2.0;
        let plot = Plot::new((left, canvas.top), (left + side, canvas.top + side), &scale, &scale);
        plot.frame(canvas, TITLE);
        canvas.dashed(&[plot.at(scale.low, scale.low), plot.at(scale.high, scale.high)], INK, 0.4);
        for pair in &self.0 {
            let number = series.iter().position(|name| *name == pair.strategy).unwrap_or_default();
            marks::marker(canvas, looks[number], plot.at(pair.measured, pair.predicted));
        }
        canvas.top = plot.bottom + plot.x_axis(canvas, plot.x_ticks(), "measured speed-up");
    }

    fn sheet(&self) -> Sheet {
        let line =
            |pair: &Pair| vec![json!(pair.job), json!(pair.strategy), json!(pair.measured), json!(pair.predicted)];
        Sheet::new(&["workload", "strategy", "measured speed-up", "predicted speed-up"], self.0.iter().map(line))
    }
}
