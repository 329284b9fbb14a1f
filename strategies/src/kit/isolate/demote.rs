//! Moving shared memory to a piece of global memory for each block, where it outlasts a launch.

use crate::kit::emit::{global_block, global_element, number_param, typed};
use crate::kit::{Kernel, Result};
use reconverge_plan::{Compare, Element, Expr, Failure, Launch};
use reconverge_ptx::{Address, Base, Cursor, Inst, Name, Operand, Reg, Space, Type, Variable};
use std::collections::BTreeMap;

/// Afterwards a shared address is an offset in the block's piece. No block is added or renumbered.
pub fn demote_shared(kernel: &mut Kernel) -> Result {
    let mut variables: Vec<&Variable> = kernel.variables(Space::Shared).collect();
    // Those with no size all start where the others end.
    variables.sort_by_key(|variable| variable.bytes() == 0);
    let (mut offsets, mut end) = (BTreeMap::new(), 0);
    for variable in variables {
        offsets.insert(variable.name.clone(), end as i64);
        end += variable.bytes().next_multiple_of(16);
    }
    let piece = move |launch: &Launch| (launch.shared.clone() + end as u32).div_ceil(128u32) * 128u32;
    let blocks = |launch: &Launch| launch.grid.iter().cloned().fold(Expr::from(1u32), |all, size| all * size);
    let len = kernel.most(|launch| piece(launch) * blocks(launch))?;
    let buffer = kernel.plan.add_scratch("shared_pieces", Element::U8, len);
    let (pieces, size) = (kernel.buffer_param(&buffer), kernel.number_param("piece", piece));
    let is_exact = kernel.plan.buffers.iter().all(|it| !matches!(it.compare, Compare::Tolerance { .. }));

    let (grid, mut cursor) = (kernel.grid_axes(), kernel.cursor());
    for block in cursor.body.block_ids() {
        for mut inst in std::mem::take(&mut cursor.go_to(block).body[block].insts) {
            inst.operands.iter_mut().for_each(|operand| resolve(operand, &offsets));
            if inst.space() == Some(Space::Shared) {
                require_plain(&inst, is_exact)?;
                let (number, size) = (global_block(&mut cursor, grid)?, number_param(&mut cursor, &size)?);
                let piece = global_element(&mut cursor, &pieces, number, size)?;
                to_global(&mut cursor, &mut inst, piece)?;
            }
            cursor.push(inst);
        }
    }
    Ok(())
}

fn resolve(operand: &mut Operand, offsets: &BTreeMap<Name, i64>) {
    let Some(&start) = operand.symbol().and_then(|name| offsets.get(name)) else { return };
    match operand {
        Operand::Symbol(_, offset) => *operand = Operand::Int(start + *offset),
        Operand::Address(address) => *address = Address { base: Base::Absolute, offset: start + address.offset },
        _ => {}
    }
}

fn require_plain(inst: &Inst, is_exact: bool) -> Result {
    let is_atomic = matches!(inst.opcode.as_str(), "atom" | "red");
    if is_atomic && inst.has("f32") && is_exact {
        Err(Failure::declined_at(&inst.origin, "in global memory, this sum would drop subnormal numbers"))
    } else if is_atomic || matches!(inst.opcode.as_str(), "ld" | "st") {
        Ok(())
    } else {
        Err(Failure::declined_at(&inst.origin, format!("`{}` needs shared memory", inst.opcode)))
    }
}

fn to_global(cursor: &mut Cursor, inst: &mut Inst, piece: Reg) -> Result {
    inst.modifiers.retain(|modifier| modifier != "cta");
    inst.modifiers.iter_mut().filter(|it| it.starts_with("shared")).for_each(|it| *it = "global".into());
    for operand in &mut inst.operands {
        let Operand::Address(Address { base, .. }) = operand else { continue };
        *base = Base::Reg(match *base {
            // A base may lie below zero, when the instruction's own offset makes up for it.
            Base::Reg(within) => {
                let within = typed(cursor, Type::B64, "cvt.s64.s32", within)?;
                typed(cursor, Type::B64, "add.s64", format!("{piece}, {within}"))?
            }
            _ => piece,
        });
    }
    Ok(())
}
