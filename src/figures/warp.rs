//! One warp's lanes over time. A workload's strategies share one time axis, as long as their shortest trace.

use super::axes::{Plot, Scale, panels};
use super::canvas::Canvas;
use super::select::{Labels, cells};
use super::{Drawing, Sheet, marks};
use crate::results::{Row, Stretch};
use serde_json::json;

const HEIGHT: f64 = 48.0;
/// Time is drawn in this many columns at most; a column is shaded by how busy its lane was.
const COLUMNS: usize = 400;

pub struct Warp<'a>(Vec<(String, String, &'a Row)>);

impl<'a> Warp<'a> {
    pub fn new(rows: &[&'a Row]) -> Warp<'a> {
        let labels = Labels::new(rows, Vec::new());
        let cells = cells(rows, |row| Some([labels.job(row), String::new(), labels.strategy(row)]));
        Warp(cells.into_iter().map(|cell| (cell.panel, cell.series, cell.rows[0])).collect())
    }
}

/// Each stretch with the instructions before it.
fn timed(trace: &[Stretch]) -> impl Iterator<Item = (f64, &Stretch)> {
    trace.iter().scan(0.0, |time, stretch| Some((std::mem::replace(time, *time + stretch.instructions), stretch)))
}

/// For each column, the share of it that the lane spent on the user's code and on overhead.
fn columns(trace: &[Stretch], lane: usize, span: f64) -> Vec<[f64; 2]> {
    let (mut columns, width) = (vec![[0.0; 2]; COLUMNS], span / COLUMNS as f64);
    for (start, stretch) in timed(trace).filter(|(_, stretch)| stretch.mask >> lane & 1 == 1) {
        let (from, to) = (start / width, (start + stretch.instructions) / width);
        for (at, column) in columns.iter_mut().enumerate().take(to.ceil() as usize).skip(from as usize) {
            column[usize::from(stretch.overhead)] += to.min(at as f64 + 1.0) - from.max(at as f64);
        }
    }
    columns
}

/// Idle, work and overhead mixed in quarters, so that neighbouring columns often come out alike.
fn shade([work, overhead]: [f64; 2]) -> plotters::style::RGBColor {
    let busy = ((work + overhead) * 4.0).round() / 4.0;
    let (full, idle) = (if overhead > work { marks::ORANGE } else { marks::DARK }, marks::PALE);
    let mix = |full: u8, idle: u8| (f64::from(full) * busy + f64::from(idle) * (1.0 - busy)) as u8;
    plotters::style::RGBColor(mix(full.0, idle.0), mix(full.1, idle.1), mix(full.2, idle.2))
}

impl Drawing for Warp<'_> {
    fn draw(&self, canvas: &mut Canvas) {
        let (keys, colours) =
            (["active", "overhead", "idle"].map(String::from), [marks::DARK, marks::ORANGE, marks::PALE]);
        canvas.legend(&keys, |canvas, key, place| marks::swatch(canvas, colours[key], place));
        let length = |row: &Row| row.trace.iter().map(|stretch| stretch.instructions).sum::<f64>();
        let titles: Vec<String> =
            self.0.iter().map(|(job, strategy, row)| super::row_title(job, strategy, row.status)).collect();
        panels(canvas, &titles, 230.0, |canvas, panel, (left, top), width| {
            let (job, _, row) = &self.0[panel];
            let lengths = self.0.iter().filter(|(other, ..)| other == job).map(|(.., row)| length(row));
            let Some(span) = lengths.filter(|&span| span > 0.0).reduce(f64::min).filter(|_| !row.trace.is_empty())
            else {
                return 0.0;
            };
            let lanes = row.counters.lanes.len().clamp(2, 65) - 1;
            let (mut time, mut down) = (Scale::span(0.0, span), Scale::span(-0.5, lanes as f64 - 0.5));
            time.ticks = Scale::fit([span], false).ticks.into_iter().filter(|&tick| tick <= span).collect();
            down.ticks = vec![0.0, lanes as f64 - 1.0];
            let plot =
                Plot::new((left + down.margin("lane", HEIGHT), top), (left + width - 8.0, top + HEIGHT), &time, &down);
            plot.frame(canvas, "lane");
            let end = length(row).min(span);
            canvas.fill(plot.at(0.0, down.low), plot.at(end, down.high), marks::PALE);
            for lane in 0..lanes {
                let shades: Vec<_> = columns(&row.trace, lane, span).into_iter().map(shade).collect();
                let mut from = 0.0;
                for alike in shades.chunk_by(|a, b| a == b) {
                    let to = from + span * alike.len() as f64 / COLUMNS as f64;
                    if alike[0] != marks::PALE {
                        canvas.fill(plot.at(from, lane as f64 - 0.5), plot.at(to, lane as f64 + 0.5), alike[0]);
                    }
                    from = to;
                }
            }
            HEIGHT + plot.x_axis(canvas, plot.x_ticks(), "instructions of the first warp, predicted")
        });
    }

    fn sheet(&self) -> Sheet {
        let lines = self.0.iter().flat_map(|(job, strategy, row)| {
            timed(&row.trace).map(move |(start, stretch)| {
                vec![
                    json!(job),
                    json!(strategy),
                    json!(start),
                    json!(format!("{:#x}", stretch.mask)),
                    json!(stretch.overhead),
                ]
            })
        });
        Sheet::new(&["workload", "strategy", "from instruction", "active lanes", "overhead"], lines)
    }
}
