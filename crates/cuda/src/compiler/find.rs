//! Where nvcc may be.

use super::CompileError;
use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

const ADVICE: &str = "a .cu file needs nvcc, and there is none on PATH, in a CUDA install or among Python's packages.
Install the CUDA toolkit, or just the compiler, which needs no GPU:
    pip install nvidia-cuda-nvcc nvidia-nvvm nvidia-cuda-crt nvidia-cuda-runtime nvidia-cuda-cccl
Or name a command in RECONVERGE_NVCC, or give a .ptx file in place of the .cu file.";

/// The program and the leading arguments of a command that the user named.
pub fn named(command: &str) -> Result<(PathBuf, Vec<String>), CompileError> {
    let words =
        if Path::new(command).is_file() { vec![command.into()] } else { shlex::split(command).unwrap_or_default() };
    let found = words.split_first().and_then(|(program, leading)| Some((which::which(program).ok()?, leading.into())));
    found.ok_or_else(|| CompileError::NotFound(format!("the compiler command `{command}` names no program")))
}

/// The first nvcc on `PATH`, in a CUDA install, or in NVIDIA's PyPI packages.
pub fn installed() -> Result<PathBuf, CompileError> {
    let named_roots = ["CUDA_HOME", "CUDA_PATH", "CUDA_ROOT", "CONDA_PREFIX"].into_iter().filter_map(env::var_os);
    let roots = named_roots.map(PathBuf::from).chain(["/usr/local/cuda".into(), "/opt/cuda".into()]);
    let within = |root: PathBuf| which::which(root.join("bin/nvcc")).ok();
    let found = which::which("nvcc").ok().or_else(|| roots.into_iter().find_map(within));
    found.or_else(|| python_roots().into_iter().find_map(within)).ok_or_else(|| CompileError::NotFound(ADVICE.into()))
}

/// Each `nvidia/cu13` and the like on Python's path, the newest first.
fn python_roots() -> Vec<PathBuf> {
    let output = Command::new("python3").args(["-c", "import sys; print(*sys.path, sep='\\n')"]).output();
    let path = output.map(|output| String::from_utf8_lossy(&output.stdout).into_owned()).unwrap_or_default();
    // Python lists the current folder too, as an empty line: that is no place to pick up a compiler from.
    let folders = path.lines().map(Path::new).filter(|folder| folder.is_absolute());
    let packages = |folder: &Path| {
        let entries = folder.join("nvidia").read_dir().into_iter().flatten().flatten();
        let mut roots: Vec<PathBuf> = entries.map(|entry| entry.path()).collect();
        roots.sort();
        roots.into_iter().rev()
    };
    folders.flat_map(packages).collect()
}
