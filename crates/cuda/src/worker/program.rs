//! A module, compiled by the driver and loaded.

use super::card::Card;
use super::driver::{Kernel, Memory, Span, call};
use cudarc::driver::sys::{self, CUjit_option, CUresult};
use reconverge_plan::{RunError, RunErrorKind};
use reconverge_ptx::{Module, Name, Space};
use std::collections::BTreeMap;
use std::ffi::{CStr, CString};
use std::ptr;

pub struct Program {
    pub module: Module,
    kernels: BTreeMap<Name, Kernel>,
    /// Where each variable is, and a copy of its initial value. The compiler drops those that nothing uses.
    variables: BTreeMap<Name, (Span, Memory)>,
    handle: sys::CUmodule,
}

// SAFETY: the driver's handles may be used from any thread.
unsafe impl Send for Program {}

impl Program {
    pub fn load(text: &str, card: &Card) -> Result<Program, RunError> {
        let module = reconverge_ptx::parse(text, "module.ptx").map_err(|error| RunError::invalid(error.to_string()))?;
        card.bind()?;
        let (text, lowered) = lowered(text, &module, card.newest_ptx, card.info.architecture);
        let handle = compile(&text).map_err(|log| match lowered.is_empty() {
            true => RunError::invalid(format!("the driver cannot compile the PTX: {log}")),
            false => RunError::new(RunErrorKind::Unsupported, format!("{}: {log}", lowered.join("; "))),
        })?;
        let mut program = Program { module, kernels: BTreeMap::new(), variables: BTreeMap::new(), handle };
        for kernel in program.module.kernels() {
            let (name, mut function) = (c_string(&kernel.name), ptr::null_mut());
            call!(cuModuleGetFunction(&mut function, handle, name.as_ptr()))?;
            program.kernels.insert(kernel.name.clone(), Kernel(function));
        }
        for variable in program.module.variables.iter().filter(|it| matches!(it.space, Space::Global | Space::Const)) {
            let (name, mut span) = (c_string(&variable.name), Span { address: 0, bytes: 0 });
            if call!(cuModuleGetGlobal_v2(&mut span.address, &mut span.bytes, handle, name.as_ptr())).is_ok() {
                program.variables.insert(variable.name.clone(), (span, Memory::snapshot(span)?));
            }
        }
        Ok(program)
    }

    pub fn kernel(&self, name: &str) -> Result<Kernel, RunError> {
        let unknown = || RunError::invalid(reconverge_plan::unknown("kernel", name, self.kernels.keys()));
        self.kernels.get(name).copied().ok_or_else(unknown)
    }

    pub fn variable(&self, name: &str) -> Option<Span> {
        self.variables.get(name).map(|(span, _)| *span)
    }

    /// Gives every variable its initial value again.
    pub fn reset(&self) -> Result<(), RunError> {
        self.variables.values().try_for_each(|(span, initial)| initial.span().copy_to(*span))
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        _ = call!(cuModuleUnload(self.handle));
    }
}

fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', " ")).unwrap_or_default()
}

/// The loaded module, or the compiler's log.
fn compile(text: &str) -> Result<sys::CUmodule, String> {
    let (text, mut log, mut handle) = (c_string(text), vec![0u8; 4096], ptr::null_mut());
    let mut options = [CUjit_option::CU_JIT_ERROR_LOG_BUFFER, CUjit_option::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES];
    let mut values = [log.as_mut_ptr().cast(), ptr::without_provenance_mut(log.len() - 1)];
    // SAFETY: the text ends in a zero, and each option has the value that the driver documents for it.
    let status = unsafe {
        sys::cuModuleLoadDataEx(&mut handle, text.as_ptr().cast(), 2, options.as_mut_ptr(), values.as_mut_ptr())
    };
    let log = CStr::from_bytes_until_nul(&log).unwrap_or_default().to_string_lossy();
    if status == CUresult::CUDA_SUCCESS { Ok(handle) } else { Err(format!("{status:?}\n{}", log.trim_end())) }
}

/// The text with a version and a target that this driver and card accept, and what was beyond them.
///
/// Most PTX uses nothing new, and then runs unchanged. Lines keep their numbers.
fn lowered(text: &str, module: &Module, newest_ptx: (u32, u32), architecture: u32) -> (String, Vec<String>) {
    let (mut text, mut beyond) = (text.to_owned(), Vec::new());
    if module.version > newest_ptx {
        let [theirs, ours] = [module.version, newest_ptx].map(|(major, minor)| format!("{major}.{minor}"));
        text = replace_in_directive(&text, ".version", &theirs, &ours);
        beyond.push(format!("this is PTX {theirs} and the driver reads up to {ours}: update it, or use an older nvcc"));
    }
    // A target with a suffix, such as `sm_90a`, runs on no later architecture.
    let fits = |target: &str| match target.ends_with(char::is_alphabetic) {
        true => module.architecture() == architecture,
        false => module.architecture() <= architecture,
    };
    if let Some(target) = module.target.iter().find(|target| target.starts_with("sm_") && !fits(target)) {
        let ours = format!("sm_{architecture}");
        text = replace_in_directive(&text, ".target", target, &ours);
        beyond.push(format!("this PTX is for {target} and the GPU is {ours}: compile it with -arch={ours}"));
    }
    (text, beyond)
}

fn replace_in_directive(text: &str, directive: &str, old: &str, new: &str) -> String {
    let edit =
        |line: &str| if line.trim_start().starts_with(directive) { line.replacen(old, new, 1) } else { line.into() };
    text.split_inclusive('\n').map(edit).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lower(header: &str, newest_ptx: (u32, u32), architecture: u32) -> (String, Vec<String>) {
        let text = format!("// 9.5 sm_100\n{header}\n.address_size 64\n");
        lowered(&text, &reconverge_ptx::parse(&text, "k.ptx").unwrap(), newest_ptx, architecture)
    }

    #[test]
    fn newer_ptx_and_targets_are_lowered_and_both_versions_named() {
        let (text, beyond) = lower(".version 9.5\n.target sm_100", (9, 0), 90);
        assert_eq!(text, "// 9.5 sm_100\n.version 9.0\n.target sm_90\n.address_size 64\n");
        assert!(beyond[0].contains("PTX 9.5") && beyond[0].contains("up to 9.0") && beyond[1].contains("-arch=sm_90"));
    }

    #[test]
    fn an_older_target_stays_unless_it_is_tied_to_its_architecture() {
        assert!(lower(".version 8.0\n.target sm_75", (9, 0), 90).1.is_empty());
        assert!(lower(".version 8.0\n.target sm_90a", (9, 0), 90).1.is_empty());
        assert!(lower(".version 8.0\n.target sm_90a", (9, 0), 100).0.contains(".target sm_100\n"));
    }
}
