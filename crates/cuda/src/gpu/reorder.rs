//! Another legal schedule, on hardware that offers no choice of one.
//!
//! A GPU starts blocks, and the warps of a block, roughly in the order of their numbers. So each block takes the
//! number of its mirror image in the grid, and the first warps of a block sleep while the last ones start. The order
//! of lanes within a warp stays as it is.

use reconverge_ptx::{BlockId, Body, Cursor, FunctionKind, Module, Operand, Origin, ParseError, Type};

/// The same code, with blocks and warps starting in the opposite order.
pub fn reordered(original: &Module) -> Module {
    let mut module = original.clone();
    let insts = original.insts();
    // A block's place in its cluster, and `%ctaid` read as a vector, would disagree with the mirrored number.
    let mirror = !insts.flat_map(|inst| inst.specials()).any(|name| name.contains("cluster") || name == "%ctaid");
    let can_sleep = original.architecture() >= 70 && original.version >= (6, 3);
    for function in &mut module.functions {
        let stagger = can_sleep && function.kind == FunctionKind::Kernel;
        if let Some(body) = &mut function.body {
            add_prologue(body, mirror, stagger).expect("the prologue is valid PTX");
        }
    }
    module
}

fn add_prologue(body: &mut Body, mirror: bool, stagger: bool) -> Result<(), ParseError> {
    let old: Vec<BlockId> = body.block_ids().collect();
    let mut cursor = Cursor::new(body, Origin::Strategy("schedule".into()));
    let prologue = cursor.start();
    for axis in ["x", "y", "z"].into_iter().filter(|_| mirror) {
        let (special, mirrored) = (Operand::Special(format!("%ctaid.{axis}").into()), cursor.reg(Type::B32));
        for operand in cursor.body.insts_mut().flat_map(|inst| &mut inst.operands).filter(|it| **it == special) {
            *operand = Operand::Reg(mirrored);
        }
        cursor.emit(format!(
            "{{ .reg .b32 blocks;
                mov.u32 blocks, %nctaid.{axis};
                mov.u32 {mirrored}, {special};
                not.b32 {mirrored}, {mirrored};
                add.u32 {mirrored}, {mirrored}, blocks; }}"
        ))?;
    }
    if stagger {
        cursor.emit(
            ".reg .b32 thread, along, size, wait;
             mov.u32 thread, %tid.z;
             mov.u32 size, %ntid.y; mov.u32 along, %tid.y; mad.lo.u32 thread, thread, size, along;
             mov.u32 size, %ntid.x; mov.u32 along, %tid.x; mad.lo.u32 thread, thread, size, along;
             shr.u32 wait, thread, 5;
             mad.lo.s32 wait, wait, -1000, 32000;
             nanosleep.u32 wait;",
        )?;
    }
    cursor.jump(old[0]);
    body.reorder(&[&[prologue], old.as_slice()].concat());
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_prologue_reads_the_real_block_number() {
        let text =
            ".version 8.0\n.target sm_90\n.address_size 64\n.entry k() { .reg .b32 b; mov.u32 b, %ctaid.y; ret; }";
        let module = reordered(&reconverge_ptx::parse(text, "k.ptx").unwrap());
        reconverge_ptx::verify(&module).unwrap();
        let body = module.functions[0].body.as_ref().unwrap();
        assert!(body.blocks[0].insts.iter().any(|inst| inst.opcode == "nanosleep"));
        assert!(body.blocks[1].insts[0].specials().is_empty());
    }
}
