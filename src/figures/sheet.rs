//! A figure's data, as CSV and as a LaTeX table.

use super::select::Cell;
use super::spec::Quantity;
use crate::results::{csv_text, significant};
use serde_json::{Value, json};

#[derive(Clone, Default)]
pub struct Sheet {
    pub header: Vec<String>,
    pub lines: Vec<Vec<Value>>,
}

impl Sheet {
    pub fn new(header: &[&str], lines: impl IntoIterator<Item = Vec<Value>>) -> Sheet {
        Sheet { header: header.iter().map(|&name| name.into()).collect(), lines: lines.into_iter().collect() }
    }

    /// A line for each cell, with its range and status.
    pub fn of_cells([panel, x, series]: [&str; 3], title: &str, cells: &[Cell], quantity: Quantity) -> Sheet {
        let line = |cell: &Cell| {
            let (value, range) = cell.value(quantity).unzip();
            let [low, high] = [0, 1].map(|end| json!(range.map(|range| range[end])));
            let x = cell.x.parse().map_or(json!(cell.x), Value::Number);
            vec![json!(cell.panel), x, json!(cell.series), json!(cell.status()), json!(value), low, high]
        };
        let mut sheet = Sheet::new(&[panel, x, series, "status", title, "low", "high"], cells.iter().map(line));
        if cells.iter().all(|cell| cell.panel.is_empty()) {
            sheet.header.remove(0);
            sheet.lines.iter_mut().for_each(|line| drop(line.remove(0)));
        }
        sheet
    }

    pub fn csv(&self) -> Vec<u8> {
        csv_text(&self.header, self.lines.iter().cloned())
    }

    /// A `tabular` that needs no package.
    pub fn latex(&self) -> String {
        let cell = |value: &Value| match value {
            Value::Null => "--".into(),
            Value::Number(number) if number.is_f64() => significant(number.as_f64().unwrap_or_default()),
            Value::String(text) => escape(text),
            other => other.to_string(),
        };
        let line = |cells: Vec<String>| cells.join(" & ") + " \\\\\n";
        let align = |column: usize| if self.lines.iter().any(|line| line[column].is_number()) { 'r' } else { 'l' };
        format!(
            "\\begin{{tabular}}{{{}}}\n\\hline\n{}\\hline\n{}\\hline\n\\end{{tabular}}\n",
            (0..self.header.len()).map(align).collect::<String>(),
            line(self.header.iter().map(|name| escape(name)).collect()),
            self.lines.iter().map(|cells| line(cells.iter().map(cell).collect())).collect::<String>(),
        )
    }
}

fn escape(text: &str) -> String {
    let each = |c: char| match c {
        '#' | '$' | '%' | '&' | '_' | '{' | '}' => format!("\\{c}"),
        '\\' => "\\textbackslash{}".into(),
        '~' => "\\textasciitilde{}".into(),
        '^' => "\\textasciicircum{}".into(),
        '<' => "\\textless{}".into(),
        '>' => "\\textgreater{}".into(),
        '|' => "\\textbar{}".into(),
        // At the start of a line these would be read as part of the `\\` before it.
        '[' | '*' => format!("{{{c}}}"),
        c if c.is_control() => " ".into(),
        c => c.into(),
    };
    text.chars().map(each).collect()
}
