//! The top level of a PTX file.

use super::body::parse_body;
use super::declaration::{declarator, head, linkage, variables};
use super::lines::Lines;
use super::tokens::{Kind, ParseError, Result, Tokens};
use crate::ir::{Directive, Function, FunctionKind, Linkage, Module, Name, Space, Variable};
use std::collections::{HashMap, HashSet};

/// Reads a PTX file. `file` names it in errors, and in the origin of instructions that have no line information.
///
/// ```
/// let module = reconverge_ptx::parse(".version 8.0 .target sm_80 .address_size 64 .entry k() { ret; }", "k.ptx")?;
/// assert_eq!(module.kernels().count(), 1);
/// # Ok::<(), reconverge_ptx::ParseError>(())
/// ```
pub fn parse(text: &str, file: &str) -> std::result::Result<Module, ParseError> {
    let tokens = &mut Tokens::new(text, file)?;
    let mut lines = Lines::scan(tokens);
    let mut module = header(tokens)?;
    let mut positions: HashMap<Name, usize> = HashMap::new();
    let mut module_names = HashSet::new();
    while tokens.peek().kind != Kind::End {
        if tokens.eat(".file") {
            tokens.integer::<u32>()?;
            tokens.string()?;
            while tokens.eat(",") {
                tokens.integer::<u64>()?;
            }
        } else if tokens.eat(".section") {
            tokens.raw_through("}")?;
        } else if tokens.at(".pragma") || tokens.at(".alias") {
            module.directives.push(tokens.raw_through(";")?.to_owned());
        } else {
            let linkage = linkage(tokens);
            if !tokens.at(".entry") && !tokens.at(".func") {
                let declared = variables(tokens, linkage)?;
                module_names.extend(declared.iter().map(|variable| variable.name.clone()));
                module.variables.extend(declared);
                continue;
            }
            let start = tokens.peek();
            let function = function(tokens, linkage, &mut lines, &module_names)?;
            match positions.get(&function.name) {
                None => {
                    positions.insert(function.name.clone(), module.functions.len());
                    module.functions.push(function);
                }
                Some(_) if function.body.is_none() => {}
                Some(&at) if module.functions[at].body.is_none() => module.functions[at] = function,
                Some(_) => return Err(tokens.error_at(start, format!("`{}` is defined twice", function.name))),
            }
        }
    }
    Ok(module)
}

fn header(tokens: &mut Tokens) -> Result<Module> {
    if !tokens.eat(".version") {
        return Err(tokens.expected("`.version`, with which PTX starts"));
    }
    let version = tokens.peek().text.split_once('.').and_then(|(a, b)| Some((a.parse().ok()?, b.parse().ok()?)));
    let version = version.ok_or_else(|| tokens.expected("a version such as 9.0"))?;
    tokens.take();
    tokens.expect(".target")?;
    let mut target = vec![Name::from(tokens.name()?)];
    while tokens.eat(",") {
        target.push(tokens.name()?.into());
    }
    let debug_build = target.iter().any(|option| option == "debug");
    target.retain(|option| option != "debug");
    if !(tokens.eat(".address_size") && tokens.eat("64")) {
        return Err(tokens.error("expected `.address_size 64`: 32-bit addressing is not supported"));
    }
    Ok(Module { version, target, debug_build, directives: Vec::new(), variables: Vec::new(), functions: Vec::new() })
}

fn function(
    tokens: &mut Tokens,
    linkage: Linkage,
    lines: &mut Lines,
    module_names: &HashSet<Name>,
) -> Result<Function> {
    let kind = if tokens.take().text == ".entry" { FunctionKind::Kernel } else { FunctionKind::Device };
    let mut in_registers = Vec::new();
    let results = parameters(tokens, &mut in_registers)?;
    let name = tokens.name()?.into();
    let params = parameters(tokens, &mut in_registers)?;
    let mut directives = Vec::new();
    while tokens.peek().kind == Kind::Directive {
        if tokens.at(".pragma") {
            tokens.raw_through(";")?;
            continue;
        }
        let mut directive = Directive { name: tokens.take().text[1..].into(), values: Vec::new() };
        while tokens.peek().kind == Kind::Integer {
            directive.values.push(tokens.integer()?);
            tokens.eat(",");
        }
        directives.push(directive);
    }
    let mut function = Function { name, linkage, kind, results, params, directives, body: None };
    if !tokens.eat(";") {
        lines.start_function();
        function.body = Some(parse_body(tokens, lines, &function, &in_registers, module_names)?);
    }
    Ok(function)
}

fn parameters(tokens: &mut Tokens, in_registers: &mut Vec<Name>) -> Result<Vec<Variable>> {
    if !tokens.eat("(") {
        return Ok(Vec::new());
    }
    tokens.list(")", |tokens| {
        let in_register = tokens.eat(".reg");
        if !in_register {
            tokens.expect(".param")?;
        }
        let head = head(tokens, Linkage::Internal, Space::Param)?;
        let parameter = declarator(tokens, &head)?;
        in_registers.extend(in_register.then(|| parameter.name.clone()));
        Ok(parameter)
    })
}
