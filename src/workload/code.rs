//! From a `.cu` or `.ptx` file to a checked module.

use crate::files::Folder;
use crate::{Error, Result};
use reconverge_cuda::Compiler;
use reconverge_ptx::Module;

/// One source file, compiled and parsed.
pub struct Code {
    /// With its multiplies and adds settled: the baseline and all rewrites start here.
    pub module: Module,
    /// As the compiler wrote it.
    pub untouched: Module,
    pub ptx: String,
    /// The CUDA text; empty for a PTX file.
    pub cuda: String,
}

impl Code {
    /// `compiler` is a command to use in place of the nvcc that would be found.
    pub fn load(folder: &Folder, source: &str, flags: &[String], compiler: Option<&str>) -> Result<Code> {
        let (path, text) = (folder.path(source), folder.read_text(source)?);
        let ptx_name = path.with_extension("ptx").display().to_string();
        let (ptx, cuda) = match folder {
            _ if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("ptx")) => {
                (text, String::new())
            }
            Folder::Embedded(_) => (folder.read_text(&ptx_name)?, text),
            Folder::Disk(_) => {
                let flags: Vec<String> = flags.iter().map(|flag| with_folder(flag, folder)).collect();
                let compiled = Compiler::find(compiler).and_then(|compiler| compiler.compile(&path, &flags));
                (compiled.map_err(Error::new)?, text)
            }
        };
        let untouched = reconverge_ptx::parse(&ptx, &ptx_name).map_err(Error::new)?;
        reconverge_ptx::verify(&untouched).map_err(|error| Error::about(&path, error))?;
        let mut module = untouched.clone();
        reconverge_ptx::passes::settle_contraction(&mut module);
        Ok(Code { module, untouched, ptx, cuda })
    }
}

/// `-Ifolder` is relative to the workload file, like its other paths.
fn with_folder(flag: &str, folder: &Folder) -> String {
    match flag.strip_prefix("-I").filter(|include| !include.is_empty()) {
        Some(include) => format!("-I{}", folder.path(include).display()),
        None => flag.into(),
    }
}
