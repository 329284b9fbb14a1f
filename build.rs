//! Embeds the shipped experiments and workloads, so that adding one is adding its files.

use std::fmt::Write;
use std::path::PathBuf;
use std::{env, fs};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=experiments");
    let root = PathBuf::from(env::var("CARGO_MANIFEST_DIR")?);
    let mut code = String::new();
    for (constant, folder) in [("EXPERIMENTS", "experiments"), ("WORKLOADS", "experiments/workloads")] {
        let mut paths =
            fs::read_dir(root.join(folder))?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?;
        paths.sort();
        writeln!(code, "/// The files in `{folder}`.\npub const {constant}: Embedded = Embedded(&[")?;
        for path in paths.iter().filter(|path| path.is_file()) {
            writeln!(code, "({:?}, include_bytes!({path:?})),", path.file_name().unwrap_or_default())?;
        }
        writeln!(code, "]);")?;
    }
    Ok(fs::write(PathBuf::from(env::var("OUT_DIR")?).join("embedded.rs"), code)?)
}
