//! What a kernel takes: from its CUDA text as far as that can be read without a compiler, and else from its PTX.

use crate::workload::signature::{Parameter, declared, parameter_name, parameters, without_comments};
use reconverge_plan::Element;
use reconverge_ptx::{Function, Operand, Reg, Type, Variable};
use std::collections::BTreeMap;

/// A parameter, or a member of one.
pub struct Input {
    pub name: String,
    /// As the source has it.
    pub declaration: Option<String>,
    /// Of a member that was found in the PTX.
    pub offset: Option<i64>,
    pub kind: Kind,
}

pub enum Kind {
    /// `per_item` is 3 for `float3`.
    Buffer {
        element: Option<Element>,
        per_item: u32,
        read_only: bool,
    },
    Number(Element),
    /// A 64-bit integer whose value follows from the launch's size.
    Size(String),
    Struct(Vec<Input>),
}

pub fn of_kernel(cuda: &str, kernel: &Function) -> Vec<Input> {
    let known = parameters(kernel);
    let declared = declared(cuda, kernel, &known);
    let each = |(at, param): (usize, &Variable)| {
        let text = declared.as_ref().map(|list| list[at].as_str());
        let mut name = parameter_name(text, at);
        let written = text.map(Parameter::from_cpp).unwrap_or_default();
        let pointer = known[at].pointer.or(written.pointer.filter(|&pointer| pointer || written.element.is_some()));
        let pointer = pointer.unwrap_or_else(|| is_address(kernel, param));
        let element = written.element.filter(|e| pointer || e.bytes() as u64 == param.bytes()).or(known[at].element);
        let kind = if pointer {
            buffer(element, text.unwrap_or_default())
        } else if param.dimensions.is_empty() {
            if text.is_none() && at + 1 == known.len() && element.is_none_or(|element| !element.is_float()) {
                name = "n".into();
            }
            Kind::Number(element.unwrap_or_else(|| element_of(param.ty)))
        } else {
            let members = text.and_then(|text| declared_members(cuda, text, param));
            Kind::Struct(members.unwrap_or_else(|| loaded_members(kernel, param, &name)))
        };
        Input { name, declaration: text.map(String::from), offset: None, kind }
    };
    kernel.params.iter().enumerate().map(each).collect()
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

fn buffer(element: Option<Element>, declaration: &str) -> Kind {
    let pointee = declaration.split('*').next().unwrap_or_default();
    let width = |word: &str| {
        let scalar = word.strip_suffix(['2', '3', '4']).filter(|scalar| scalar.ends_with(char::is_alphabetic))?;
        word[scalar.len()..].parse().ok()
    };
    let per_item = words(pointee).find_map(width).filter(|_| element.is_some()).unwrap_or(1);
    Kind::Buffer { element, per_item, read_only: words(pointee).any(|word| word == "const") }
}

/// The members of the struct that a parameter's declaration names, if they are all numbers and pointers and have
/// the parameter's size.
fn declared_members(cuda: &str, declaration: &str, param: &Variable) -> Option<Vec<Input>> {
    let text = without_comments(cuda);
    let type_name = words(declaration).find(|word| !["const", "struct", "__grid_constant__"].contains(word))?;
    let body = text.match_indices("struct").find_map(|(at, _)| {
        let (head, rest) = text[at..].split_once('{')?;
        let (body, tail) = rest.split_once('}')?;
        let is_named = [words(head).nth(1), words(tail.split(';').next()?).next()].contains(&Some(type_name));
        (is_named && !head.contains([';', '(']) && !body.contains(['(', '[', '{', ':', '<'])).then_some(body)
    })?;

    let (mut members, mut end) = (Vec::new(), 0u64);
    for statement in body.split(';').map(str::trim).filter(|statement| !statement.is_empty()) {
        // `float *a, b` declares `float *a` and `float b`.
        let (first, others) = statement.split_once(',').unwrap_or((statement, ""));
        let base = first.split_once('*').or(first.rsplit_once(char::is_whitespace))?.0;
        let others = others.split(',').filter(|other| !other.is_empty()).map(|other| format!("{base} {other}"));
        for text in std::iter::once(first.to_owned()).chain(others) {
            let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
            let (kind, bytes) = match Parameter::from_cpp(&text) {
                Parameter { pointer: Some(true), element } => (buffer(element, &text), 8),
                Parameter { element, .. } => (Kind::Number(element?), element?.bytes() as u64),
            };
            end = end.next_multiple_of(bytes) + bytes;
            let name = parameter_name(Some(&text), members.len());
            members.push(Input { name, declaration: Some(text), offset: None, kind });
        }
    }
    (end.next_multiple_of(param.alignment().into()) == param.bytes()).then_some(members)
}

/// The parts of a struct that the kernel loads, each named after its offset.
fn loaded_members(kernel: &Function, param: &Variable, name: &str) -> Vec<Input> {
    let (mut members, mut end) = (Vec::new(), 0);
    let mut loads = loads(kernel, param);
    if loads.is_empty() {
        loads.insert(0, (Type::U8, None));
    }
    for (offset, (ty, reg)) in loads {
        if offset >= end {
            end = offset.saturating_add(ty.bytes().into());
            let is_pointer = ty.bytes() == 8 && reg.is_some_and(|reg| is_converted(kernel, reg));
            let kind = if is_pointer { buffer(None, "") } else { Kind::Number(element_of(ty)) };
            members.push(Input { name: format!("{name}_{offset}"), declaration: None, offset: Some(offset), kind });
        }
    }
    members
}

/// The type of a `__constant__` or `__device__` array's elements, which the PTX has as bytes.
pub fn declared_element(cuda: &str, name: &str) -> Option<Element> {
    let text = without_comments(cuda);
    let mut heads = text.split([';', '}']).filter_map(|statement| Some(statement.split_once('[')?.0));
    let is_variable = |head: &&str| words(head).any(|word| word == "__constant__" || word == "__device__");
    let head = heads.find(|head| is_variable(head) && words(head).last() == Some(name))?;
    Parameter::from_cpp(head.lines().last()?).element
}

fn element_of(ty: Type) -> Element {
    let alike = |element: &Element| element.bytes() == ty.bytes() as usize && element.is_float() == ty.is_float();
    Element::ALL.into_iter().find(alike).unwrap_or(Element::U64)
}

/// By offset, the type of each load from a parameter, and the register that it goes to.
fn loads(kernel: &Function, param: &Variable) -> BTreeMap<i64, (Type, Option<Reg>)> {
    let mut found = BTreeMap::new();
    for inst in kernel.insts().filter(|inst| inst.opcode == "ld" && inst.symbols().contains(&&param.name)) {
        let Some((address, ty)) = inst.address().zip(inst.ty()) else { continue };
        let mut offset = address.offset;
        inst.operands[0].for_each_leaf(&mut |part| {
            found.entry(offset).or_insert((ty, part.reg()));
            offset = offset.saturating_add(ty.bytes().into());
        });
    }
    found
}

fn is_converted(kernel: &Function, reg: Reg) -> bool {
    kernel.insts().any(|inst| inst.opcode == "cvta" && inst.operands.last() == Some(&Operand::Reg(reg)))
}

/// Whether PTX with no signature uses a 64-bit parameter as an address.
fn is_address(kernel: &Function, param: &Variable) -> bool {
    let loaded = loads(kernel, param).get(&0).and_then(|&(_, reg)| reg);
    let converts = kernel.insts().any(|inst| inst.opcode == "cvta");
    let is_used_so = loaded.is_none_or(|reg| is_converted(kernel, reg));
    param.bytes() == 8 && (!converts || is_used_so || param.attributes.contains("ptr"))
}
