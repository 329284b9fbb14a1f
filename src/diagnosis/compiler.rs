//! Where the PTX has other branches and loops than the source suggests.

use super::Line;
use reconverge_plan::{Plan, Profile};
use reconverge_ptx::analysis::{Cfg, Dominators, Loops};
use std::collections::{BTreeMap, BTreeSet};

/// The most lines that one note lists.
const LISTED: usize = 6;

pub fn notes(plan: &Plan, profile: &Profile, lines: &[Line]) -> Vec<String> {
    let mut branches: BTreeMap<String, usize> = BTreeMap::new();
    let (mut loop_lines, mut copied_exits, mut selects) = (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
    for body in profile.functions.keys().filter_map(|name| plan.module.function(name)?.body.as_ref()) {
        for block in body.blocks.iter().filter(|block| block.terminator.targets().len() > 1) {
            *branches.entry(block.origin.to_string()).or_default() += 1;
        }
        selects.extend(body.insts().filter(|inst| inst.opcode == "selp").map(|inst| inst.origin.to_string()));
        let cfg = Cfg::new(body);
        for found in Loops::new(&cfg, &Dominators::new(&cfg)).iter() {
            loop_lines.extend(found.latches.iter().map(|&latch| body[latch].origin.to_string()));
            let mut exits: Vec<_> = found.exits.iter().map(|&(from, _)| &body[from].origin).collect();
            exits.sort();
            copied_exits.extend(
                exits.chunk_by(|a, b| a == b).filter(|copies| copies.len() >= 4).map(|copies| copies[0].to_string()),
            );
        }
    }
    let count = |line: &Line| branches.get(&line.place.label).copied().unwrap_or(0);
    let has_word = |line: &Line, word| {
        let code = line.place.source.split("//").next().unwrap_or_default();
        code.split(|c: char| !c.is_alphanumeric() && c != '_').any(|found| found == word)
    };
    // An unrolled loop has its own test, the test of its remainder, and guards before both; or copies of its `break`.
    let unrolled = |line: &&Line| {
        let label = &line.place.label;
        (loop_lines.contains(label) && has_word(line, "for") && count(line) >= 4) || copied_exits.contains(label)
    };
    let selected = |line: &&Line| {
        let chooses = has_word(line, "if") || (line.place.source.contains('?') && selects.contains(&line.place.label));
        chooses && count(line) == 0
    };
    let note = |found: Vec<&Line>, what: &str| {
        let labels: Vec<&str> = found.iter().take(LISTED).map(|line| line.place.label.as_str()).collect();
        let more = if found.len() > LISTED { " and others" } else { "" };
        (!found.is_empty()).then(|| format!("{}{more}: {what}", labels.join(", ")))
    };
    let notes = [
        note(
            lines.iter().filter(unrolled).collect(),
            "the compiler unrolled the loop, so one run covers several trips",
        ),
        note(lines.iter().filter(selected).collect(), "no branch here: the compiler removed it or made it a select"),
    ];
    notes.into_iter().flatten().collect()
}
