//! `reconverge init`

use super::options::CompilerOption;
use crate::{Error, Result, files, workload};
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {
    /// A .cu or .ptx file
    file: PathBuf,
    /// Which kernel, if the file has several
    #[arg(long, value_name = "NAME")]
    kernel: Option<String>,
    /// A flag for the compiler, such as -DTILE=16; repeatable
    #[arg(long = "flag", value_name = "FLAG", allow_hyphen_values = true)]
    flags: Vec<String>,
    /// Where to write it, or - for standard output [default: beside FILE, as .toml]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    #[command(flatten)]
    compiler: CompilerOption,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let out = args.out.clone().unwrap_or_else(|| args.file.with_extension("toml"));
    if out.exists() {
        return Err(Error::about(&out, "it exists already; name another file with --out"));
    }
    let absolute = |path: &PathBuf| std::path::absolute(path).map_err(|error| Error::about(path, error));
    let (file, folder) = (absolute(&args.file)?, absolute(&out)?.with_file_name(""));
    let source = pathdiff::diff_paths(&file, &folder).unwrap_or(file);
    let (kernel, compiler) = (args.kernel.as_deref(), args.compiler.compiler.as_deref());
    let text = workload::template(&args.file, &source.to_string_lossy(), kernel, &args.flags, compiler)?;
    if out.as_os_str() == "-" {
        super::print(text)?;
    } else {
        files::write(&out, text)?;
        super::print(format!(
            "Wrote {0}. Fill in its sizes and inputs, then: reconverge profile {0}\n",
            out.display()
        ))?;
    }
    Ok(ExitCode::SUCCESS)
}
