//! One HTML file with no scripts and no links out: figures, rows, and each workload's source with its losses.

mod graph;

use crate::diagnosis::{Diagnosis, Line, Sources};
use crate::results::{Row, describe_params, percent, significant};
use crate::workload::Workload;
use base64::prelude::{BASE64_STANDARD, Engine};
use maud::{DOCTYPE, Markup, PreEscaped, html};
use reconverge_plan::{Plan, Profile};
use std::collections::HashMap;

/// Of a longer file, only the lines near those that ran are shown.
const WHOLE_FILE_LINES: usize = 150;
const CONTEXT_LINES: usize = 4;

/// One workload's part of the report.
pub struct Section {
    name: String,
    markup: Markup,
}

impl Section {
    pub fn new(workload: &Workload, plan: &Plan, profile: &Profile, diagnosis: &Diagnosis) -> Section {
        let lists = [("Races", &diagnosis.races), ("What to try", &diagnosis.advice), ("Notes", &diagnosis.notes)];
        let markup = html! {
            p { "Kernel " code { (diagnosis.kernel) } "; " (describe_params(&diagnosis.params)) ". " (diagnosis.summary().join(" ")) }
            @for (title, items) in lists.iter().filter(|(_, items)| !items.is_empty()) {
                h3 { (title) }
                ul { @for item in *items { li { (with_code(item)) } } }
            }
            @for (file, text) in &Sources::of(workload).0 { (listing(file, text, diagnosis)) }
            @if let Some(graph) = graph::graph(plan, profile) {
                details { summary { "Control-flow graph" } (graph) }
            }
        };
        Section { name: workload.name.clone(), markup }
    }
}

/// What stands between backquotes is set as code.
fn with_code(text: &str) -> Markup {
    html! { @for (at, part) in text.split('`').enumerate() { @if at % 2 == 1 { code { (part) } } @else { (part) } } }
}

fn listing(file: &str, text: &[String], diagnosis: &Diagnosis) -> Markup {
    let own = diagnosis.lines.iter().filter(|line| line.place.file == file);
    let counts: HashMap<usize, &Line> = own.map(|line| (line.place.line as usize, line)).collect();
    let mut losses: HashMap<usize, f64> = HashMap::new();
    for loss in diagnosis.sites.iter().filter(|loss| loss.place.file == file) {
        *losses.entry(loss.place.line as usize).or_default() += loss.lost;
    }
    let near = |number: usize| {
        (number.saturating_sub(CONTEXT_LINES)..=number + CONTEXT_LINES).any(|at| counts.contains_key(&at))
    };
    let mut shown: Vec<usize> =
        (1..=text.len()).filter(|&number| text.len() <= WHOLE_FILE_LINES || near(number)).collect();
    shown.extend(counts.keys().filter(|&&number| number > text.len()));
    shown.sort_unstable();
    let total = diagnosis.counters.warp_instructions.unwrap_or_default().max(1) as f64;
    html! { @if !counts.is_empty() {
        details open[!losses.is_empty() || diagnosis.sites.is_empty()] {
            summary { (file.rsplit(['/', '\\']).next().unwrap_or(file)) }
            .scroll { table.source {
                tr { @for head in ["slots lost", "instructions", "efficiency", "sectors", "conflicts", "line"] { th.number { (head) } } th {} }
                @for number in shown {
                    @let (line, lost) = (counts.get(&number), losses.get(&number).filter(|&&lost| lost >= 0.0005));
                    tr style=[lost.map(|lost| format!("background: rgba(232, 140, 30, {:.2})", 0.08 + 0.5 * lost))] {
                        td.number { @if let Some(&lost) = lost { b { (percent(lost)) } } }
                        td.number { @if let Some(line) = line { (percent(line.warp_instructions / total)) } }
                        td.number { @if let Some(line) = line { (percent(line.efficiency)) } }
                        td.number { @if let Some(line) = line.filter(|line| line.requests > 0) {
                            (format!("{:.1}", line.sectors as f64 / line.requests as f64))
                        } }
                        td.number { @if let Some(line) = line.filter(|line| line.shared_requests > 0) { (line.bank_conflicts) } }
                        td.number.line { (number) }
                        td.code { (text.get(number.wrapping_sub(1)).map_or("", String::as_str)) }
                    }
                }
            } }
        }
    } }
}

fn results(rows: &[Row]) -> Markup {
    let jobs = rows.chunk_by(|a, b| a.job() == b.job());
    html! { .scroll { table {
        tr {
            th { "workload" } th { "strategy" } th { "status" }
            th.number { (rows[0].timing) " ms" } th.number { "speed-up" } th.number { "efficiency" } th {}
        }
        @for job in jobs { @for (at, row) in job.iter().enumerate() {
            tr.first[at == 0] {
                td { @if at == 0 { (row.workload) " " (row.machine) " " (describe_params(&row.settings)) } }
                td { (row.strategy) }
                td class=(row.status.name()) { (row.status.name()) }
                td.number { (row.time_ms.map(significant).unwrap_or_default()) }
                td.number { @if let Some(speedup) = row.speedup { (format!("{speedup:.2}x")) } }
                td.number { (row.counters.efficiency.map(percent).unwrap_or_default()) }
                td.remarks { @for remark in row.reason.iter().chain(&row.notes) { div { (with_code(remark)) } } }
            }
        } }
    } } }
}

/// `figures` are names and SVG of our own drawing.
pub fn page(title: &str, figures: &[(String, String)], rows: &[Row], sections: &[Section]) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { "reconverge: " (title) }
                style { (PreEscaped(include_str!("style.css"))) }
                // The figures' text was measured in this font.
                @if !figures.is_empty() {
                    @let font = BASE64_STANDARD.encode(ttf_noto_sans::REGULAR);
                    style { "@font-face { font-family: 'Noto Sans'; src: url(data:font/ttf;base64," (font) "); }" }
                }
            }
            body {
                h1 { (title) }
                @if sections.len() > 1 {
                    nav { @for (at, section) in sections.iter().enumerate() { a href={ "#workload-" (at) } { (section.name) } " " } }
                }
                @for (name, svg) in figures { figure { figcaption { (name) } (PreEscaped(svg)) } }
                @if !rows.is_empty() {
                    details open[rows.len() <= 40] { summary { "All " (rows.len()) " rows" } (results(rows)) }
                }
                @for (at, section) in sections.iter().enumerate() {
                    h2 id={ "workload-" (at) } { (section.name) }
                    (section.markup)
                }
            }
        }
    };
    page.into_string()
}
