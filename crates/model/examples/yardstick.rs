//! Prints the model's predictions for the yardstick beside what an H100 measured.
//!
//! `cargo run --release -p reconverge-model --example yardstick [KERNEL...]`

#[path = "../tests/support/mod.rs"]
mod support;

use support::yardstick::{self, THREADS};

fn main() {
    let wanted: Vec<String> = std::env::args().skip(1).collect();
    let (mut plain_ms, mut plain_output, mut errors, mut gaps) = (0.0, None, Vec::new(), Vec::new());
    println!(
        "{:34}{:>16}{:>14}{:>14}{:>14}{:>8}{:>8}",
        "predicted / measured", "ms", "speed-up", "active", "efficiency", "insts", "regs"
    );
    for row in yardstick::measured().into_iter().filter(|row| wanted.is_empty() || wanted.contains(&row.kernel)) {
        let run = yardstick::job(&row.kernel, &row.variant, THREADS).run();
        let (profile, registers) = (run.profile.unwrap(), run.resources.unwrap().registers);
        gaps.push(100.0 * (profile.efficiency() - row.efficiency).abs());
        if row.variant == "plain" {
            (plain_ms, plain_output) = (profile.time_ms, Some(run.outputs["out"].clone()));
        } else {
            errors.push((plain_ms / profile.time_ms / row.speedup - 1.0).abs());
        }
        assert!(plain_output.as_ref() == Some(&run.outputs["out"]), "{} differs from the plain kernel", row.variant);
        println!(
            "{:14}{:20}{:8.3} /{:6.3}{:7.2} /{:5.2}{:7.1} /{:5.1}{:7.1} /{:5.1}{:8.2}{registers:4} /{:2}  {:?}",
            row.kernel,
            row.variant,
            profile.time_ms,
            row.ms,
            plain_ms / profile.time_ms,
            row.speedup,
            100.0 * profile.active_efficiency(),
            100.0 * row.active_efficiency,
            100.0 * profile.efficiency(),
            100.0 * row.efficiency,
            profile.warp_instructions() * f64::from((1 << 22) / THREADS) / row.warp_instructions,
            row.registers,
            profile.launches.last().unwrap().bound,
        );
    }
    let (mean, worst) = (gaps.iter().sum::<f64>() / gaps.len() as f64, gaps.iter().copied().fold(0.0, f64::max));
    println!("error of the efficiency: {mean:.1} points on average, {worst:.1} at most");
    println!("mean error of the speed-up: {:.1}%", 100.0 * errors.iter().sum::<f64>() / errors.len() as f64);
}
