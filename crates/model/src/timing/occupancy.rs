//! How many blocks an SM holds at once.

use crate::program::Program;
use reconverge_plan::Machine;

/// A thread's registers come in multiples of this.
const REGISTER_UNIT: u32 = 8;
/// The driver takes this much shared memory for each block, if there is room.
const SHARED_OVERHEAD: u32 = 1024;

/// The blocks that fit; 0 if just one has too many threads or too much shared memory.
///
/// Registers are only an estimate, and ptxas spills those that a block cannot have, so they never make it 0.
pub fn resident_blocks(machine: &Machine, program: &Program, threads: u32, dynamic_shared: u32) -> u32 {
    let (threads, shared) = (threads.next_multiple_of(machine.warp_width), program.static_shared + dynamic_shared);
    let by_registers = machine.registers_per_sm / (threads * program.registers.next_multiple_of(REGISTER_UNIT));
    let by_shared = match shared {
        0 => u32::MAX,
        _ if shared > machine.shared_per_sm => 0,
        _ => (machine.shared_per_sm / (shared + SHARED_OVERHEAD)).max(1),
    };
    (machine.threads_per_sm / threads).min(machine.blocks_per_sm).min(by_registers.max(1)).min(by_shared)
}
