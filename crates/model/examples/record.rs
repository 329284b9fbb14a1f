//! Records a GPU's outputs for the instruction forms and the yardstick, which the tests compare the model with.
//!
//! `cargo run --release -p reconverge-model --example record -- FOLDER` writes `h100.txt`, for `tests/`, and
//! `full.txt`, which has every value. With `--diff FULL` it needs no GPU, and shows where the model differs from that.

#[path = "../tests/support/mod.rs"]
mod support;

use reconverge_cuda::Gpu;
use std::path::Path;
use support::recording::{THREADS, digest, listing, read, values};
use support::{forms, yardstick};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    reconverge_cuda::serve_if_worker();
    let (forms, operands) = (forms::all(), forms::operands());
    let job = forms::job(&forms, &operands);
    match std::env::args().skip(1).collect::<Vec<_>>().as_slice() {
        [flag] if flag == "--ptx" => print!("{}", job.plan.module),
        [flag, full] if flag == "--diff" => {
            let text = std::fs::read_to_string(full)?;
            let recorded = read(&text);
            for (form, own) in forms.iter().zip(forms::results(&forms, &job.run().outputs)) {
                let Some(gpu) = recorded.get(form.text.as_str()).map(|listing| values(listing)) else { continue };
                let wrong: Vec<usize> =
                    (0..own.len()).filter(|&at| own[at] != gpu[at] && !form.is_approximate).collect();
                for &at in wrong.iter().step_by(wrong.len() / 3 + 1) {
                    let (case, count) = (form.describe(&operands, at / 2), wrong.len());
                    println!(
                        "{} ({count}): {case}: {} is {:#x}, not {:#x}",
                        form.text,
                        ['d', 'e'][at % 2],
                        own[at],
                        gpu[at]
                    );
                }
            }
        }
        [folder] => {
            let gpu = Gpu::open()?;
            let (mut short, mut full) = (format!("# {}, by `--example record`\n", gpu.info()), String::new());
            for (form, results) in forms.iter().zip(forms::results(&forms, &job.try_on(&gpu)?.outputs)) {
                let kept =
                    if form.is_approximate { listing(results.iter().copied().step_by(2)) } else { digest(&results) };
                short += &format!("{}\t{kept}\n", form.text);
                full += &format!("{}\t{}\n", form.text, listing(results.into_iter()));
            }
            std::fs::write(Path::new(folder).join("full.txt"), full)?;
            for (kernel, _) in yardstick::KERNELS {
                let run = yardstick::job(kernel, "plain", THREADS).try_on(&gpu)?;
                short += &format!(
                    "{kernel}\t{}\n",
                    listing(run.outputs["out"].as_slice::<u32>().iter().map(|&word| word.into()))
                );
            }
            std::fs::write(Path::new(folder).join("h100.txt"), short)?;
        }
        _ => return Err("usage: record FOLDER | --diff FULL | --ptx".into()),
    }
    Ok(())
}
