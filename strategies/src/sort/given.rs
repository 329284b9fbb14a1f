//! Keys that do not come from a slice: a buffer that the user names, or the cost of the previous launch.

use super::key::{Key, bucket};
use crate::kit::emit::{global_element, number_param, test, typed, value, when};
use crate::kit::identity::item_count;
use crate::kit::{Kernel, Result};
use reconverge_plan::{Element, Failure, Role, Step, launches, unknown};
use reconverge_ptx::{BlockId, Body, Cursor, Operand, Reg, Type};

/// 32 buckets to an octave keep integers below 64 apart.
const BITS: u32 = 5;
const BUCKETS: u32 = 32 << BITS;
/// Blocks lighter than this, in instructions, are not worth counting.
const LEAST_WEIGHT: f64 = 8.0;

/// Sorts by the size of each item's element of a buffer, the largest first.
pub fn from_buffer(kernel: &mut Kernel, item: Reg, name: &str) -> Result<Key> {
    let users = || kernel.plan.buffers.iter().filter(|buffer| buffer.role != Role::Scratch).map(|buffer| &buffer.name);
    let buffer =
        kernel.plan.buffer(name).cloned().ok_or_else(|| Failure::declined(unknown("buffer", name, users())))?;
    let len = kernel.number_param("keys", move |_| buffer.len.clone().min(u32::MAX));
    let (param, element) = (kernel.buffer_param(name), buffer.element);

    let mut code = Body { regs: kernel.body.regs.clone(), ..Body::default() };
    let mut cursor = Cursor::new(&mut code, kernel.origin.clone());
    let (size, len) = (typed(&mut cursor, Type::F32, "mov.f32", "0.0")?, number_param(&mut cursor, &len)?);
    let exists = test(&mut cursor, item, "lt", len)?;
    when(&mut cursor, exists, |cursor| {
        let (ty, bits) = (element.to_string().replace('i', "s"), 8 * element.bytes());
        let at = global_element(cursor, &param, item, element.bytes() as u32)?;
        let convert = match element {
            Element::F32 => "mov.f32".into(),
            Element::F16 => "cvt.f32.f16".into(),
            _ => format!("cvt.rn.f32.{ty}"),
        };
        Ok(cursor.emit(format!(
            "{{ .reg .b{} raw; ld.global.b{bits} raw, [{at}]; {convert} {size}, raw; }}",
            bits.max(16)
        ))?)
    })?;
    let lowest = if element.is_float() { -12 } else { 0 };
    cursor.emit(format!(
        "abs.f32 {size}, {size}; add.rn.f32 {size}, {size}, {};",
        Operand::F32(2f32.powi(lowest).to_bits())
    ))?;
    let bucket = bucket(&mut cursor, size, lowest, BITS, BUCKETS)?;
    let result = value(&mut cursor, "sub.u32", format!("{}, {bucket}", BUCKETS - 1))?;
    Ok(Key { code, result, count: BUCKETS, measures_cost: true, description: format!("`{name}`") })
}

/// Whether the plan may launch its kernel more than once.
pub fn is_launched_again(kernel: &Kernel) -> bool {
    let repeats = |step: &Step| matches!(step, Step::Repeat { steps, .. } if launches(steps).iter().any(|it| it.kernel == kernel.plan.kernel));
    kernel.launches().len() > 1 || kernel.plan.steps.iter().any(repeats)
}

/// Makes each item count its own instructions, and sorts by what it counted last time. Gives the steps that have to
/// come before all others.
pub fn recorded(kernel: &mut Kernel, item: Reg) -> Result<(Key, Vec<Step>)> {
    if !is_launched_again(kernel) {
        return Err(Failure::declined("the kernel is launched once, so there is no earlier cost to sort by"));
    }
    let len = kernel.most(item_count)?;
    let buffer = kernel.plan.add_scratch("sort_cost", Element::U32, len);
    let key = Key { description: "the cost in the previous launch".into(), ..from_buffer(kernel, item, &buffer)? };
    let (param, start, exit) = (kernel.buffer_param(&buffer), kernel.start, kernel.exit()?);
    let weights: Vec<(BlockId, f64)> =
        kernel.counted_blocks().map(|block| (block, kernel.counts[block.index()].weight())).collect();

    let mut cursor = kernel.cursor();
    let (cost, begin) = (cursor.reg(Type::B32), cursor.start());
    cursor.emit(format!("mov.u32 {cost}, 0; bra {start};"))?;
    for (block, weight) in weights.into_iter().filter(|&(block, weight)| weight >= LEAST_WEIGHT && block != exit) {
        cursor.go_to(block).emit(format!("add.u32 {cost}, {cost}, {};", weight as u32))?;
    }
    let record = cursor.body.split_front(exit);
    let at = global_element(cursor.go_to(record), &param, item, 4)?;
    cursor.emit(format!("st.global.u32 [{at}], {cost};"))?;
    kernel.start = begin;
    Ok((key, vec![Step::Fill { buffer, byte: 0 }]))
}
