//! Checks that a module is well formed, before a back end or the next strategy sees it.

use crate::ir::{Body, Effect, Function, Inst, Module, Name, Operand, Origin, Reg, Terminator, Type};
use std::collections::HashSet;

/// What is wrong with a module, and where.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}in `{function}`: {message}", origin.as_ref().map(|origin| format!("{origin}: ")).unwrap_or_default())]
pub struct VerifyError {
    /// The function's PTX name.
    pub function: Name,
    /// The line, if one is to blame.
    pub origin: Option<Origin>,
    /// The problem.
    pub message: String,
}

/// Checks that registers, blocks and symbols exist, that guards are predicates, that calls match their callees, and
/// that common instructions have the right number and size of operands.
pub fn verify(module: &Module) -> Result<(), VerifyError> {
    let functions = module.functions.iter().map(|function| &function.name);
    let globals: HashSet<&Name> = functions.chain(module.variables.iter().map(|variable| &variable.name)).collect();
    for function in &module.functions {
        let Some(body) = &function.body else { continue };
        let error = |origin: Option<&Origin>, message| VerifyError {
            function: function.name.clone(),
            origin: origin.cloned(),
            message,
        };
        if body.blocks.is_empty() {
            return Err(error(None, "the body has no blocks".into()));
        }
        let variables = function.params.iter().chain(&function.results).chain(&body.variables);
        let names = variables.map(|variable| &variable.name).chain(body.prototypes.iter().map(|(name, _)| name));
        let mut locals = HashSet::new();
        if let Some(name) = names.into_iter().find(|&name| !locals.insert(name)) {
            return Err(error(None, format!("`{name}` is declared twice")));
        }
        for block in &body.blocks {
            for inst in &block.insts {
                let declared = |name: &&&Name| locals.contains(**name) || globals.contains(**name);
                match inst.symbols().iter().find(|name| !declared(name)) {
                    Some(name) => Err(format!("`{name}` is not declared")),
                    None => instruction(module, body, inst),
                }
                .map_err(|problem| error(Some(&inst.origin), format!("`{}`: {problem}", inst.mnemonic())))?;
            }
            terminator(body, &block.terminator).map_err(|problem| error(Some(&block.origin), problem))?;
        }
    }
    Ok(())
}

fn type_of(body: &Body, reg: Reg) -> Result<Type, String> {
    body.regs.get(reg.index()).copied().ok_or_else(|| format!("the register {reg} does not exist"))
}

fn terminator(body: &Body, terminator: &Terminator) -> Result<(), String> {
    if let Some(target) = terminator.targets().iter().find(|target| target.index() >= body.blocks.len()) {
        return Err(format!("the block {target} does not exist"));
    }
    match terminator {
        Terminator::Branch { guard, .. } if type_of(body, guard.reg)? != Type::Pred => {
            Err("a branch's guard is not a predicate".into())
        }
        Terminator::Switch { index, targets } if type_of(body, *index)?.bytes() != 4 || targets.is_empty() => {
            Err("`brx.idx` needs a 32-bit index and at least one target".into())
        }
        _ => Ok(()),
    }
}

fn instruction(module: &Module, body: &Body, inst: &Inst) -> Result<(), String> {
    inst.defs().into_iter().chain(inst.uses()).try_for_each(|reg| type_of(body, reg).map(drop))?;
    if inst.guard.is_some_and(|guard| body.type_of(guard.reg) != Type::Pred) {
        return Err("its guard is not a predicate".into());
    }
    if inst.opcode == "call" {
        return call(module, inst);
    }
    if let Some((least, most)) = operand_counts(&inst.opcode).filter(|&(a, b)| !(a..=b).contains(&inst.operands.len()))
    {
        let wanted = if least == most { least.to_string() } else { format!("{least} to {most}") };
        return Err(format!("it takes {wanted} operands, not {}", inst.operands.len()));
    }
    if matches!(inst.opcode.as_str(), "ld" | "ldu" | "st" | "atom" | "red") && inst.address().is_none() {
        return Err("it needs an address in brackets".into());
    }
    if inst.has_result() && inst.effect() != Effect::Unknown {
        let mut writable = true;
        inst.operands[0].for_each_leaf(&mut |leaf| writable &= matches!(leaf, Operand::Reg(_) | Operand::Sink));
        if !writable {
            return Err(format!("its result `{}` is not a declared register", inst.operands[0]));
        }
    }
    for (operand, number) in inst.operands.iter().zip(1..) {
        if let (Some(reg), Some(wanted)) = (operand.reg(), inst.operand_type(number - 1))
            && !fits(body.type_of(reg), wanted)
        {
            return Err(format!("operand {number} is a .{} register, not .{wanted}", body.type_of(reg)));
        }
    }
    Ok(())
}

/// Sizes must agree, and so must float against integer, unless either side is untyped.
fn fits(reg: Type, wanted: Type) -> bool {
    let either_untyped = reg == reg.untyped() || wanted == wanted.untyped();
    reg.untyped() == wanted.untyped() && (either_untyped || reg.is_float() == wanted.is_float())
}

fn call(module: &Module, inst: &Inst) -> Result<(), String> {
    let call = inst.call().ok_or("it names no function")?;
    let Some(name) = call.callee.symbol() else { return Ok(()) };
    let Function { params, results, .. } =
        module.function(name).ok_or_else(|| format!("`{name}` is not a function"))?;
    if (params.len(), results.len()) == (call.arguments.len(), call.results.len()) {
        Ok(())
    } else {
        Err(format!("`{name}` takes {} arguments and gives {} results", params.len(), results.len()))
    }
}

fn operand_counts(opcode: &str) -> Option<(usize, usize)> {
    Some(match opcode {
        "abs" | "bfind" | "brev" | "clz" | "cnot" | "cos" | "cvta" | "ex2" | "lg2" | "mov" | "neg" | "not" | "popc"
        | "rcp" | "rsqrt" | "sin" | "sqrt" | "tanh" | "testp" => (2, 2),
        "add" | "addc" | "and" | "copysign" | "div" | "mul" | "mul24" | "or" | "rem" | "shl" | "shr" | "sub"
        | "subc" | "xor" => (3, 3),
        "bfe" | "fma" | "mad" | "mad24" | "madc" | "prmt" | "sad" | "selp" | "shf" | "slct" => (4, 4),
        "bfi" => (5, 5),
        "max" | "min" | "set" | "setp" => (3, 4),
        "cvt" | "ld" | "ldu" | "red" | "st" => (2, 4),
        "atom" => (3, 5),
        _ => return None,
    })
}
