//! Inlining calls.
//!
//! The `.param` variables of a call become registers, one for each field. A call whose variables are used in any
//! other way than by loads and stores of matching fields gets them in local memory instead.

use crate::ir::{
    Address, Base, BlockId, Body, Function, Inst, Module, Name, Operand, Reg, Space, Terminator, Type, Variable,
};
use std::collections::{BTreeMap, HashMap, HashSet};

/// Inlining stops when the kernel has this many instructions.
const MAX_INSTS: usize = 50_000;

/// Inlines the kernel's direct calls, and theirs, unless the callee is external, recursive or has shared variables
/// of its own, which all its callers share.
pub fn inline_calls(module: &mut Module, kernel: &str) {
    let Some(mut body) = module.function(kernel).and_then(|function| function.body.clone()) else { return };
    let mut inlinable: HashMap<Name, bool> = module.recursive_functions().into_iter().map(|it| (it, false)).collect();
    let (mut size, mut dissolved) = (body.insts().count(), HashSet::new());
    let mut next = 0;
    while next < body.blocks.len() && size < MAX_INSTS {
        let block = BlockId(next as u32);
        next += 1;
        let found = body[block].insts.iter().enumerate().find_map(|(index, inst)| {
            let (call, name) = inst.call().and_then(|call| Some((call, call.callee.symbol()?)))?;
            let callee = module.function(name)?;
            let fits = (call.arguments.len(), call.results.len()) == (callee.params.len(), callee.results.len());
            (fits && *inlinable.entry(name.clone()).or_insert_with(|| can_inline(callee))).then_some((index, callee))
        });
        if let Some((index, callee)) = found {
            size += callee.insts().count() + 1;
            dissolved.extend(splice(&mut body, block, index, callee));
        }
    }
    dissolve_params(&mut body, &dissolved);
    if let Some(function) = module.function_mut(kernel) {
        function.body = Some(body);
    }
}

fn can_inline(callee: &Function) -> bool {
    let Some(body) = &callee.body else { return false };
    let escapes = |inst: &Inst| matches!(inst.opcode.as_str(), "alloca" | "stacksave" | "stackrestore");
    let is_parameter =
        |name: &Name| callee.params.iter().chain(&callee.results).any(|parameter| parameter.name == *name);
    let takes_address =
        |inst: &Inst| inst.operands.iter().any(|it| matches!(it, Operand::Symbol(name, _) if is_parameter(name)));
    let reads_through = |inst: &Inst| inst.space() == Some(Space::Param) && inst.symbols().is_empty();
    let has_shared = body.variables.iter().any(|variable| variable.space == Space::Shared);
    let indexes_a_parameter = body.insts().any(takes_address) && body.insts().any(reads_through);
    !(has_shared || indexes_a_parameter || body.insts().any(escapes))
}

/// Replaces one call by a copy of its callee, and gives the `.param` variables that joined the two.
fn splice(body: &mut Body, block: BlockId, index: usize, callee: &Function) -> Vec<Name> {
    let mut inner = callee.body.clone().unwrap_or_default();
    let inst = body[block].insts.remove(index);
    let after = body.split(block, index);
    let Some(call) = inst.call() else { return Vec::new() };
    let suffix = body.blocks.len();
    let mut renamed: HashMap<Name, Name> = HashMap::new();
    let mut rename = |name: &mut Name| {
        let old = std::mem::replace(name, format!("{name}_in_{}_{suffix}", callee.name).into());
        renamed.insert(old, name.clone());
    };
    inner.variables.iter_mut().for_each(|variable| rename(&mut variable.name));
    inner.prototypes.iter_mut().for_each(|(label, _)| rename(label));

    let (mut joined, mut results) = (Vec::new(), Vec::new());
    let formals = callee.params.iter().zip(call.arguments).map(|pair| (pair, false));
    for ((formal, actual), is_result) in formals.chain(callee.results.iter().zip(call.results).map(|pair| (pair, true)))
    {
        let name = match actual.symbol().filter(|name| body.variable(name).is_some_and(|v| v.space == Space::Param)) {
            Some(name) => name.clone(),
            None => {
                let name = Name::from(format!("{}_in{suffix}", formal.name));
                body.variables.push(Variable { name: name.clone(), attributes: String::new(), ..formal.clone() });
                let (place, value) =
                    (Operand::Address(Address { base: Base::Symbol(name.clone()), offset: 0 }), actual.clone());
                let access = |opcode, operands| {
                    Inst::new(&format!("{opcode}.param.{}", formal.ty), operands, inst.origin.clone())
                };
                match is_result {
                    true => results.push(Inst { guard: inst.guard, ..access("ld", vec![value, place]) }),
                    false => body[block].insts.push(access("st", vec![place, value])),
                }
                name
            }
        };
        renamed.insert(formal.name.clone(), name.clone());
        joined.push(name);
    }

    for operand in inner.insts_mut().flat_map(|inst| &mut inst.operands) {
        operand.for_each_leaf_mut(&mut |leaf| {
            if let Some(name) = leaf.symbol_mut()
                && let Some(new) = renamed.get(name)
            {
                *name = new.clone();
            }
        });
    }
    body[after].insts.splice(..0, results);
    let (entry, _) = body.append(&inner, after);
    body.variables.extend(inner.variables);
    body.prototypes.extend(inner.prototypes);
    body[block].terminator =
        inst.guard.map_or(Terminator::Jump(entry), |guard| Terminator::branch(guard, entry, after));
    body[block].origin = inst.origin;
    joined
}

/// An offset in a variable, and the value there.
type Field = (i64, Operand);

/// The variable, type and fields of a load or store at a fixed place in a `.param`.
fn param_access(inst: &Inst) -> Option<(&Name, Type, Vec<Field>)> {
    let Address { base: Base::Symbol(name), offset } = inst.address()? else { return None };
    let ty = inst.ty().filter(|_| inst.space() == Some(Space::Param))?;
    let values = match inst.operands.get(usize::from(inst.opcode == "st"))? {
        Operand::Vector(parts) => parts.clone(),
        single => vec![single.clone()],
    };
    Some((
        name,
        ty,
        values
            .into_iter()
            .zip(0..)
            .map(|(value, at)| (offset.wrapping_add(at * i64::from(ty.bytes())), value))
            .collect(),
    ))
}

fn dissolve_params(body: &mut Body, names: &HashSet<Name>) {
    // The size of the widest access at each offset; `None` once a variable has to stay in memory.
    let mut layouts: HashMap<&Name, Option<BTreeMap<i64, u32>>> =
        names.iter().map(|name| (name, Some(BTreeMap::new()))).collect();
    for inst in body.insts() {
        for layout in inst.symbols().into_iter().filter_map(|name| names.get(name)) {
            let layout = layouts.entry(layout).or_default();
            match (param_access(inst), layout.as_mut()) {
                (Some((_, ty, fields)), Some(sizes)) if ty.bytes() <= 8 => {
                    let widens = |(offset, _): &Field| {
                        let size = sizes.entry(*offset).or_default();
                        *size = ty.bytes().max(*size);
                    };
                    fields.iter().for_each(widens);
                }
                _ => *layout = None,
            }
        }
    }
    // A store narrower than its field would have to keep the rest of it.
    for (name, ty, fields) in body.insts().filter(|inst| inst.opcode == "st").filter_map(param_access) {
        if let Some(layout) = layouts.get_mut(name) {
            layout.take_if(|sizes| fields.iter().any(|(offset, _)| sizes[offset] != ty.bytes()));
        }
    }
    let overlaps = |sizes: &mut BTreeMap<i64, u32>| {
        sizes.iter().zip(sizes.keys().skip(1)).any(|((at, size), next)| at.saturating_add((*size).into()) > *next)
    };
    layouts.values_mut().for_each(|layout| drop(layout.take_if(overlaps)));

    let mut fields: HashMap<(Name, i64), Reg> = HashMap::new();
    for block in body.block_ids() {
        for inst in std::mem::take(&mut body[block].insts) {
            let Some((name, ty, parts, sizes)) =
                param_access(&inst).and_then(|(name, ty, parts)| Some((name, ty, parts, layouts.get(name)?.as_ref()?)))
            else {
                body[block].insts.push(inst);
                continue;
            };
            for (offset, value) in parts.into_iter().filter(|(_, value)| *value != Operand::Sink) {
                let field_type = [Type::B16, Type::B32, Type::B64][sizes[&offset].max(2).ilog2() as usize - 1];
                let field = *fields.entry((name.clone(), offset)).or_insert_with(|| body.new_reg(field_type));
                let (to, from) = if inst.opcode == "st" { (field.into(), value) } else { (value, field.into()) };
                let copy = Inst::new(&transfer(body, &to, &from, ty), vec![to, from], inst.origin.clone());
                body[block].insts.push(Inst { guard: inst.guard, ..copy });
            }
        }
    }
    body.variables.retain(|variable| !matches!(layouts.get(&variable.name), Some(Some(_))));
    move_to_local(body, &layouts.iter().filter(|(_, layout)| layout.is_none()).map(|(&name, _)| name).collect());
}

/// The instruction that moves a value of type `ty` between registers that may be wider than it.
fn transfer(body: &Body, to: &Operand, from: &Operand, ty: Type) -> String {
    let size = |operand: &Operand| operand.reg().map(|reg| body.type_of(reg).bytes());
    let to_size = size(to).unwrap_or(ty.bytes());
    let sign = if ty.is_signed() { 's' } else { 'u' };
    match (from, size(from)) {
        (Operand::F64(_), _) if to_size == 4 => "mov.f32".into(),
        (_, Some(from_size)) if (from_size, to_size) != (ty.bytes(), ty.bytes()) => {
            format!("cvt.{sign}{}.{sign}{}", 8 * to_size, 8 * ty.bytes())
        }
        _ => format!("mov.b{}", 8 * to_size),
    }
}

/// A callee that takes the address of its parameter gets a local one, so only the accesses by name change space.
fn move_to_local(body: &mut Body, names: &HashSet<&Name>) {
    body.variables
        .iter_mut()
        .filter(|variable| names.contains(&variable.name))
        .for_each(|variable| variable.space = Space::Local);
    for inst in body.insts_mut().filter(|inst| inst.symbols().iter().any(|name| names.contains(name))) {
        inst.modifiers
            .iter_mut()
            .filter(|modifier| modifier.starts_with("param"))
            .for_each(|space| *space = "local".into());
    }
}
