//! The compiler, against a real nvcc where the test is ignored by default.

use reconverge_cuda::{CompileError, Compiler};
use std::fs;

const KERNEL: &str =
    "#include <stdio.h>\n#include \"value.cuh\"\n__global__ void k(int* out) { *out = VALUE; }\nint main() {}\n";

#[test]
fn a_command_that_does_not_exist_is_named() {
    let error = Compiler::find(Some("no-such-nvcc --flag")).unwrap_err();
    assert_eq!(error, CompileError::NotFound("the compiler command `no-such-nvcc --flag` names no program".into()));
}

#[test]
#[ignore = "needs nvcc"]
fn the_cache_follows_headers_and_flags() {
    let folder = tempfile::Builder::new().prefix("with space, comma").tempdir().unwrap();
    let (source, header, cache) = ["k.cu", "value.cuh", "cache"].map(|name| folder.path().join(name)).into();
    let compiler = Compiler::find(None).unwrap().with_cache(&cache);
    fs::write(&source, KERNEL).unwrap();
    fs::write(&header, "#define VALUE 12345").unwrap();
    let first = compiler.compile(&source, &[]).unwrap();
    assert!(first.contains("12345") && first.contains(".target sm_90") && first.contains(".loc"));

    let entry = fs::read_dir(&cache).unwrap().next().unwrap().unwrap().path();
    fs::write(entry, "from the cache").unwrap();
    assert_eq!(compiler.compile(&source, &[]).unwrap(), "from the cache");
    assert!(compiler.compile(&source, &["-arch=sm_80".into()]).unwrap().contains(".target sm_80"));
    fs::write(&header, "#define VALUE 54321").unwrap();
    assert!(compiler.compile(&source, &[]).unwrap().contains("54321"));

    assert!(compiler.disassemble(&compiler.assemble(&first).unwrap()).unwrap().contains("STG.E"));
}

#[test]
#[ignore = "needs nvcc"]
fn errors_name_their_cause() {
    let (folder, compiler) = (tempfile::tempdir().unwrap(), Compiler::find(None).unwrap());
    let error = |name: &str| {
        fs::write(folder.path().join(name), "\n__global__ void k() { missing(); }").unwrap();
        compiler.compile(&folder.path().join(name), &[]).unwrap_err().to_string()
    };
    assert!(error("k.cu").contains("k.cu(2): error"));
    assert!(error("price$.cu").contains("a path with $"));
    assert!(compiler.assemble(".version 8.0\n.target sm_90\nnonsense").unwrap_err().to_string().contains("line 3"));
}

#[test]
#[ignore = "needs ptxas"]
fn the_timing_kernels_assemble() {
    let text =
        include_str!("../src/worker/timing.ptx").replace(".version 6.0", ".version 8.0").replace("sm_50", "sm_90");
    let compiler = Compiler::find(None).unwrap();
    assert!(compiler.disassemble(&compiler.assemble(&text).unwrap()).unwrap().contains("LDG.E.128"));
}
