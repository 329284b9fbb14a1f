//! Lines: a number against a parameter, a knob or the machine, with a panel for each workload.

use super::axes::{Plot, Scale, panels, short};
use super::canvas::{Canvas, Point};
use super::select::{Cell, Labels, cells, distinct, join};
use super::spec::{Figure, Quantity};
use super::{Drawing, Sheet, marks};
use crate::results::{Row, Status};
use plotters::style::text_anchor::HPos;

const HEIGHT: f64 = 92.0;
/// Above a plot, each series that lacks points has a line of signs.
const SIGN_LINE: f64 = 6.0;

pub struct Sweep<'a> {
    figure: &'a Figure,
    title: String,
    cells: Vec<Cell<'a>>,
    /// The values along x, with their positions. Words are evenly spaced.
    ticks: Vec<(f64, String)>,
}

impl<'a> Sweep<'a> {
    pub fn new(figure: &'a Figure, rows: &[&'a Row]) -> Sweep<'a> {
        let labels = Labels::new(rows, figure.dimensions().collect());
        let (x, series) =
            (figure.x.as_deref().unwrap_or_default(), figure.series.as_deref().filter(|&by| by != "strategy"));
        let shown = |row: &Row| figure.value != Quantity::Speedup || !row.is_baseline();
        let strategies: Vec<String> = rows.iter().filter(|row| shown(row)).map(|row| labels.strategy(row)).collect();
        let several = strategies.iter().any(|strategy| *strategy != strategies[0]);
        let place = |row: &Row| {
            let own = series.and_then(|by| labels.along(row, by).map(|value| super::named(by, &value)));
            let strategy = (several || own.is_none()).then(|| labels.strategy(row));
            Some([labels.job(row), labels.along(row, x).filter(|_| shown(row))?, join([own, strategy])])
        };
        let cells = cells(rows, place);
        let values = distinct(cells.iter().map(|cell| &cell.x));
        let numbers: Option<Vec<f64>> =
            values.iter().map(|value| value.parse().ok().filter(|at: &f64| at.is_finite())).collect();
        let mut ticks: Vec<(f64, String)> = numbers
            .unwrap_or_else(|| (1..=values.len()).map(|at| at as f64).collect())
            .into_iter()
            .zip(values)
            .collect();
        ticks.sort_by(|a, b| a.0.total_cmp(&b.0));
        Sweep { figure, title: figure.value.title(rows), cells, ticks }
    }

    fn x_scale(&self) -> Scale {
        let (first, last) =
            (self.ticks.first().map_or(0.0, |tick| tick.0), self.ticks.last().map_or(0.0, |tick| tick.0));
        let room = if first < last { 0.05 * (last - first) } else { 1.0 };
        if self.figure.log_x && first > 0.0 {
            Scale::fit([first, last], true)
        } else {
            Scale::span(first - room, last + room)
        }
    }

    /// Signs for the points that it lacks go at the height `signs`.
    fn draw_series(&self, canvas: &Canvas, plot: &Plot, number: usize, cells: &[&Cell], signs: f64) {
        let along = self.ticks.iter().filter_map(|(x, label)| Some((*x, *cells.iter().find(|cell| cell.x == *label)?)));
        let along: Vec<_> = along.map(|(x, cell)| (x, cell.value(self.figure.value), cell.status())).collect();
        for unbroken in along.split(|(_, value, _)| value.is_none()) {
            let path: Vec<Point> =
                unbroken.iter().filter_map(|(x, value, _)| Some(plot.at(*x, value.as_ref()?.0))).collect();
            canvas.line(&path, marks::colour(number), 0.9);
        }
        for (x, value, status) in along {
            if let Some((value, range)) = value {
                if range[0] < range[1] {
                    plot.whisker(canvas, x, range);
                }
                marks::marker(canvas, number, plot.at(x, value));
            }
            if status != Status::Ok {
                let place = (plot.at(x, 0.0).0, signs);
                canvas.text(marks::sign(status), place, HPos::Center);
            }
        }
    }
}

impl Drawing for Sweep<'_> {
    fn draw(&self, canvas: &mut Canvas) {
        let (figure, series) = (self.figure, distinct(self.cells.iter().map(|cell| &cell.series)));
        let looks = marks::looks(&series);
        canvas.legend(&series, |canvas, number, (x, y)| {
            canvas.line(&[(x - 5.0, y), (x + 5.0, y)], marks::colour(looks[number]), 0.9);
            marks::marker(canvas, looks[number], (x, y));
        });
        let (titles, is_speedup) =
            (distinct(self.cells.iter().map(|cell| &cell.panel)), figure.value == Quantity::Speedup);
        panels(canvas, &titles, 160.0, |canvas, panel, (left, top), width| {
            let own: Vec<&Cell> = self.cells.iter().filter(|cell| cell.panel == titles[panel]).collect();
            let ends = own.iter().filter_map(|cell| cell.value(figure.value)).flat_map(|(_, range)| range);
            let scale = Scale::fit(ends.chain(is_speedup.then_some(1.0)), figure.log_y.unwrap_or(is_speedup));
            let with_signs = distinct(own.iter().filter(|cell| cell.status() != Status::Ok).map(|cell| &cell.series));
            let strip = SIGN_LINE * with_signs.len() as f64;
            let corner = (left + scale.margin(&self.title, HEIGHT), top + strip);
            let plot = Plot::new(corner, (left + width - 8.0, top + strip + HEIGHT), &self.x_scale(), &scale);
            plot.frame(canvas, &self.title);
            if is_speedup {
                plot.level(canvas, 1.0);
            }
            for (number, name) in series.iter().enumerate() {
                let line: Vec<&Cell> = own.iter().copied().filter(|cell| cell.series == *name).collect();
                let signs =
                    with_signs.iter().position(|other| other == name).map(|at| top + SIGN_LINE * (at as f64 + 0.2));
                signs.iter().for_each(|&y| marks::marker(canvas, looks[number], (plot.left - 4.0, y)));
                self.draw_series(canvas, &plot, looks[number], &line, signs.unwrap_or(top));
            }
            let ticks = self.ticks.iter().map(|(x, label)| (*x, label.parse().map_or(label.clone(), short)));
            strip
                + HEIGHT
                + plot.x_axis(canvas, ticks, figure.x_label.as_ref().or(figure.x.as_ref()).map_or("", String::as_str))
        });
        marks::explain_signs(canvas, self.cells.iter().map(Cell::status), "");
    }

    fn sheet(&self) -> Sheet {
        let header = ["workload", self.figure.x.as_deref().unwrap_or_default(), "series"];
        Sheet::of_cells(header, &self.title, &self.cells, self.figure.value)
    }
}
