//! CSV in which users' text stays text.

use super::Row;
use serde_json::Value;

/// Rows as CSV. Parameters and the ends of intervals get a column each.
pub fn to_csv(rows: &[Row]) -> Vec<u8> {
    let records: Vec<serde_json::Map<String, Value>> = rows.iter().map(cells).collect();
    let mut columns: Vec<&String> = Vec::new();
    for name in records.iter().flat_map(|record| record.keys()) {
        if !columns.contains(&name) {
            columns.push(name);
        }
    }
    let lines = records
        .iter()
        .map(|record| columns.iter().map(|&name| record.get(name).cloned().unwrap_or_default()).collect());
    csv_text(&columns, lines)
}

fn cells(row: &Row) -> serde_json::Map<String, Value> {
    let mut cells = serde_json::Map::new();
    let Ok(Value::Object(fields)) = serde_json::to_value(row) else { return cells };
    for (name, value) in fields {
        match (name.as_str(), value) {
            ("settings" | "lanes" | "trace", _) => {}
            ("notes", _) => cells.extend([(name, row.notes.join(" | ").into())]),
            ("interval_ms" | "speedup_interval", ends) => {
                cells.extend([(format!("{name}_low"), ends[0].clone()), (format!("{name}_high"), ends[1].clone())]);
            }
            (_, Value::Object(params)) => {
                cells.extend(params.into_iter().map(|(key, value)| (format!("{name}.{key}"), value)))
            }
            (_, value) => cells.extend([(name, value)]),
        }
    }
    cells
}

/// Text that a spreadsheet would take for a formula gets an apostrophe in front.
pub fn csv_text(header: &[impl AsRef<str>], lines: impl IntoIterator<Item = Vec<Value>>) -> Vec<u8> {
    let text = |value: Value| match value {
        Value::Null => String::new(),
        Value::String(text) if text.starts_with(['=', '+', '-', '@', '\t', '\r']) => format!("'{text}"),
        Value::String(text) => text,
        other => other.to_string(),
    };
    let header: Vec<Value> = header.iter().map(|name| name.as_ref().into()).collect();
    let mut writer = csv::Writer::from_writer(Vec::new());
    for line in std::iter::once(header).chain(lines) {
        writer.write_record(line.into_iter().map(text)).expect("every line has the header's length");
    }
    writer.into_inner().expect("writing to memory cannot fail")
}
