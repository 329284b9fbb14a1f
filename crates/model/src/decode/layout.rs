//! Where variables lie in shared memory, in a frame's local memory and in the parameter bank.

use crate::program::{Program, Span};
use foldhash::HashMap;
use reconverge_plan::RunError;
use reconverge_ptx::{Body, Function, FunctionKind, Module, Name, Space, Variable, demangle};

/// Frames start at a multiple of this many bytes of local memory.
pub const FRAME_ALIGNMENT: u32 = 32;
/// CUDA's own limit for one thread.
const MOST_LOCAL_BYTES: u64 = 512 << 10;
const MOST_SHARED_BYTES: u64 = 1 << 24;
/// What the driver sets aside in each block, and cooperative groups use for tiles of several warps.
pub const RESERVED_SHARED_BYTES: u64 = 1024;

/// Takes room for a variable at the end of a space, and gives its offset.
fn reserve(end: &mut u64, variable: &Variable, least_alignment: u32, most: u64) -> Result<u32, RunError> {
    let start = end.next_multiple_of(variable.alignment().max(least_alignment).into());
    *end = start.saturating_add(variable.bytes());
    if *end > most {
        let (name, space) = (demangle(&variable.name), variable.space);
        return Err(RunError::invalid(format!("with `{name}`, the .{space} variables take more than {most} bytes")));
    }
    Ok(start as u32)
}

/// Lays out the shared memory of a kernel and its callees, and the kernel's parameters.
pub fn share(module: &Module, functions: &[(&Function, &Body)], program: &mut Program) -> Result<(), RunError> {
    let used = module.reachable(functions.iter().map(|(function, _)| function.name.as_str()));
    let outer = module.variables.iter().filter(|variable| used.contains(&variable.name));
    let variables = outer.chain(functions.iter().flat_map(|(_, body)| &body.variables));
    let shared = variables.filter(|variable| variable.space == Space::Shared);
    let (dynamic, fixed): (Vec<_>, Vec<_>) = shared.partition(|variable| variable.dimensions.contains(&None));
    let mut end = 0;
    let mut specials = functions.iter().flat_map(|(_, body)| body.insts()).flat_map(|inst| inst.specials());
    if let Some(name) = specials.find(|name| *name == "%reserved_smem_offset_1") {
        program.shared.push((name.clone(), 0));
        end = RESERVED_SHARED_BYTES;
    }
    for variable in fixed {
        program.shared.push((variable.name.clone(), reserve(&mut end, variable, 1, MOST_SHARED_BYTES)?));
    }
    for variable in &dynamic {
        reserve(&mut end, variable, 16, MOST_SHARED_BYTES)?;
    }
    program.static_shared = end as u32;
    program.shared.extend(dynamic.iter().map(|variable| (variable.name.clone(), end as u32)));

    let mut end = 0;
    for parameter in functions.iter().take(1).flat_map(|(kernel, _)| &kernel.params) {
        program.parameters.push(reserve(&mut end, parameter, 4, 1 << 16)? as usize);
    }
    Ok(())
}

/// One function's local memory. It also holds the `.param` variables of calls, and a device function's own.
#[derive(Default)]
pub struct Frame {
    pub variables: HashMap<Name, Span>,
    pub parameters: Vec<Span>,
    pub results: Vec<Span>,
    end: u64,
}

impl Frame {
    pub fn new(function: &Function, body: &Body) -> Result<Frame, RunError> {
        let mut frame = Frame::default();
        if function.kind == FunctionKind::Device {
            frame.parameters = function.params.iter().map(|variable| frame.add(variable)).collect::<Result<_, _>>()?;
            frame.results = function.results.iter().map(|variable| frame.add(variable)).collect::<Result<_, _>>()?;
        }
        // Arrays come last, so that an overrun is caught.
        for space in [Space::Param, Space::Local] {
            for variable in body.variables.iter().filter(|variable| variable.space == space) {
                frame.add(variable)?;
            }
        }
        Ok(frame)
    }

    fn add(&mut self, variable: &Variable) -> Result<Span, RunError> {
        let start = reserve(&mut self.end, variable, 4, MOST_LOCAL_BYTES)? / 4;
        let span = Span { start, words: variable.bytes().div_ceil(4) as u32 };
        self.variables.insert(variable.name.clone(), span);
        Ok(span)
    }

    /// Room for an argument or result that is not a variable.
    pub fn spill(&mut self) -> Span {
        self.end = self.end.next_multiple_of(8) + 8;
        Span { start: self.rows() - 2, words: 2 }
    }

    pub fn rows(&self) -> u32 {
        self.end.div_ceil(4) as u32
    }
}
