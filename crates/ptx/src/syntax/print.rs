//! IR to text. The text parses back to the same program, origins included.

use crate::ir::{
    Address, Base, BlockId, Body, Function, FunctionKind, Guard, Initialiser, Inst, Linkage, Module, Name, Operand,
    Origin, Reg, Terminator, Type, Variable,
};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt::{self, Display, Formatter, Write};

/// The number of each file in `.loc` directives; `None` prints no line information.
type Files = Option<BTreeMap<Name, usize>>;

impl Module {
    /// The text with no line information.
    pub fn without_lines(&self) -> impl Display {
        fmt::from_fn(|f| module(f, self, &mut None))
    }
}

impl Display for Module {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut files = Some(BTreeMap::new());
        module(f, self, &mut files)?;
        let mut files: Vec<_> = files.into_iter().flatten().map(|(path, number)| (number, path)).collect();
        files.sort();
        files.iter().try_for_each(|(number, path)| writeln!(f, ".file {number} \"{}\"", quotable(path)))
    }
}

/// ptxas takes only ASCII, and no quote, in a string.
fn quotable(path: &str) -> String {
    path.replace('\\', "/").replace(|c: char| c == '"' || !(c == ' ' || c.is_ascii_graphic()), "_")
}

impl Display for Function {
    /// The text with no line information.
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        function(f, self, &mut None)
    }
}

fn module(f: &mut Formatter, module: &Module, files: &mut Files) -> fmt::Result {
    let (major, minor) = module.version;
    writeln!(f, ".version {major}.{minor}\n.target {}\n.address_size 64\n", module.target.join(", "))?;
    // A name must be declared before it is used, and tables of function pointers come before the code.
    let mut named = module.reachable(module.variables.iter().map(|variable| variable.name.as_str()));
    let mut ahead = 0;
    for (at, function) in module.functions.iter().enumerate() {
        if function.body.is_none() || named.contains(&function.name) {
            ahead = at + 1;
        }
        named.extend(function.insts().flat_map(Inst::symbols).cloned());
    }
    // Those before the last that needs it are declared too, as a cubin has its functions in the order of first mention.
    for function in &module.functions[..ahead] {
        signature(f, function)?;
        writeln!(f, ";")?;
    }
    module.variables.iter().try_for_each(|variable| writeln!(f, "{variable};"))?;
    for defined in module.functions.iter().filter(|function| function.body.is_some()) {
        writeln!(f)?;
        function(f, defined, files)?;
    }
    module.directives.iter().try_for_each(|directive| writeln!(f, "{directive}"))
}

fn signature(f: &mut Formatter, function: &Function) -> fmt::Result {
    let kind = if function.kind == FunctionKind::Kernel { "entry" } else { "func" };
    write!(f, "{}.{kind} ", function.linkage)?;
    if !function.results.is_empty() {
        write!(f, "({}) ", joined(&function.results, ", "))?;
    }
    match function.params.as_slice() {
        [] => write!(f, "{}()", function.name)?,
        params => write!(f, "{}(\n\t{}\n)", function.name, joined(params, ",\n\t"))?,
    }
    function.directives.iter().try_for_each(|it| write!(f, "\n.{} {}", it.name, joined(&it.values, ", ")))
}

fn function(f: &mut Formatter, function: &Function, files: &mut Files) -> fmt::Result {
    signature(f, function)?;
    let Some(body) = &function.body else { return writeln!(f, ";") };
    writeln!(f, "\n{{")?;
    let names = Registers::of(body);
    names.counts.iter().try_for_each(|(ty, count)| writeln!(f, "\t.reg .{ty} {}<{count}>;", prefix(*ty)))?;
    body.variables.iter().try_for_each(|variable| writeln!(f, "\t{variable};"))?;
    body.prototypes.iter().try_for_each(|(label, text)| writeln!(f, "\t{label}: {text}"))?;
    let name = |reg: Reg| names.name(reg);
    let mut last_origin = None;
    let mut locate = |f: &mut Formatter, origin: &Origin| match files {
        Some(files) if last_origin.as_ref() != Some(origin) => {
            last_origin = Some(origin.clone());
            let ((file, line), next) = (origin.to_loc(), files.len() + 1);
            writeln!(f, "\t.loc {} {line} 0", files.entry(file).or_insert(next))
        }
        _ => Ok(()),
    };
    let labelled = labelled_blocks(body);
    for id in body.block_ids() {
        let block = &body[id];
        if labelled.contains(&id) {
            writeln!(f, "{}:", label(id))?;
        }
        if block.nounroll {
            writeln!(f, "\t.pragma \"nounroll\";")?;
        }
        for inst in &block.insts {
            locate(f, &inst.origin)?;
            inst.pragma.iter().try_for_each(|pragma| writeln!(f, "\t.pragma \"{pragma}\";"))?;
            writeln!(f, "\t{};", fmt::from_fn(|f| instruction(f, inst, &name)))?;
        }
        if block.terminator != Terminator::Jump(BlockId(id.0 + 1)) {
            locate(f, &block.origin)?;
            terminator(f, id, &block.terminator, &name)?;
        }
    }
    writeln!(f, "}}")
}

fn label(block: BlockId) -> String {
    format!("$L{}", block.0)
}

fn labelled_blocks(body: &Body) -> HashSet<BlockId> {
    let named = |id: BlockId| {
        let terminator = &body[id].terminator;
        let falls_through =
            !matches!(terminator, Terminator::Switch { .. }) && terminator.targets().last() == Some(&BlockId(id.0 + 1));
        terminator.targets()[..terminator.targets().len() - usize::from(falls_through)].iter().copied()
    };
    body.block_ids().flat_map(named).collect()
}

fn terminator(f: &mut Formatter, block: BlockId, terminator: &Terminator, name: Namer) -> fmt::Result {
    match terminator {
        Terminator::Jump(target) => writeln!(f, "\tbra.uni {};", label(*target)),
        Terminator::Branch { guard, targets: [taken, otherwise], uniform } => {
            let opcode = if *uniform { "bra.uni" } else { "bra" };
            writeln!(f, "\t{} {opcode} {};", guard_text(*guard, name), label(*taken))?;
            if otherwise.0 == block.0 + 1 { Ok(()) } else { writeln!(f, "\tbra.uni {};", label(*otherwise)) }
        }
        Terminator::Switch { index, targets } => {
            let targets: Vec<String> = targets.iter().copied().map(label).collect();
            writeln!(f, "\t$T{}: .branchtargets {};", block.0, targets.join(", "))?;
            writeln!(f, "\tbrx.idx {}, $T{};", name(*index), block.0)
        }
        Terminator::Return => writeln!(f, "\tret;"),
        Terminator::Exit => writeln!(f, "\texit;"),
        Terminator::Trap => writeln!(f, "\ttrap;"),
    }
}

type Namer<'a> = &'a dyn Fn(Reg) -> String;

/// Numbers the registers of each type in the order that they first appear.
struct Registers {
    numbers: HashMap<Reg, (Type, usize)>,
    counts: BTreeMap<Type, usize>,
}

impl Registers {
    fn of(body: &Body) -> Registers {
        let mut names = Registers { numbers: HashMap::new(), counts: BTreeMap::new() };
        for block in &body.blocks {
            let named = block.insts.iter().flat_map(|inst| inst.defs().into_iter().chain(inst.uses()));
            for reg in named.chain(block.terminator.condition()) {
                names.numbers.entry(reg).or_insert_with(|| {
                    let count = names.counts.entry(body.type_of(reg)).or_default();
                    *count += 1;
                    (body.type_of(reg), *count - 1)
                });
            }
        }
        names
    }

    fn name(&self, reg: Reg) -> String {
        let (ty, number) = self.numbers[&reg];
        format!("{}{number}", prefix(ty))
    }
}

fn prefix(ty: Type) -> String {
    match ty {
        Type::Pred => "%p".into(),
        Type::B16 => "%rs".into(),
        Type::B32 => "%r".into(),
        Type::B64 => "%rd".into(),
        Type::F32 => "%f".into(),
        Type::F64 => "%fd".into(),
        other => format!("%{other}_"),
    }
}

fn guard_text(guard: Guard, name: Namer) -> String {
    format!("@{}{}", if guard.negated { "!" } else { "" }, name(guard.reg))
}

fn instruction(f: &mut Formatter, inst: &Inst, name: Namer) -> fmt::Result {
    if let Some(guard) = inst.guard {
        write!(f, "{} ", guard_text(guard, name))?;
    }
    f.write_str(&inst.mnemonic())?;
    if inst.operands.is_empty() { Ok(()) } else { group(f, [" ", ", ", ""], &inst.operands, name) }
}

fn group(f: &mut Formatter, [open, between, close]: [&str; 3], parts: &[Operand], name: Namer) -> fmt::Result {
    f.write_str(open)?;
    for (at, part) in parts.iter().enumerate() {
        f.write_str(if at == 0 { "" } else { between })?;
        operand(f, part, name)?;
    }
    f.write_str(close)
}

fn operand(f: &mut Formatter, operand: &Operand, name: Namer) -> fmt::Result {
    match operand {
        Operand::Reg(reg) => f.write_str(&name(*reg)),
        Operand::Not(reg) => write!(f, "!{}", name(*reg)),
        Operand::Int(value) => write!(f, "{value}"),
        Operand::F32(bits) => write!(f, "0f{bits:08X}"),
        Operand::F64(bits) => write!(f, "0d{bits:016X}"),
        Operand::Special(special) => f.write_str(special),
        Operand::Symbol(symbol, offset) => write!(f, "{symbol}{}", plus(*offset)),
        Operand::Address(Address { base: Base::Reg(reg), offset }) => write!(f, "[{}{}]", name(*reg), plus(*offset)),
        Operand::Address(Address { base: Base::Symbol(symbol), offset }) => write!(f, "[{symbol}{}]", plus(*offset)),
        Operand::Address(Address { base: Base::Absolute, offset }) => write!(f, "[{offset}]"),
        Operand::Vector(parts) => group(f, ["{", ", ", "}"], parts, name),
        Operand::Pair(parts) => group(f, ["", "|", ""], parts, name),
        Operand::List(parts) => group(f, ["(", ", ", ")"], parts, name),
        Operand::Coordinates(parts) => group(f, ["[", ", ", "]"], parts, name),
        Operand::Sink => f.write_char('_'),
    }
}

fn plus(offset: i64) -> impl Display {
    fmt::from_fn(move |f| if offset == 0 { Ok(()) } else { write!(f, "+{offset}") })
}

fn joined<T: Display>(items: &[T], between: &str) -> impl Display {
    fmt::from_fn(move |f| {
        items.iter().enumerate().try_for_each(|(at, item)| write!(f, "{}{item}", if at == 0 { "" } else { between }))
    })
}

impl Display for Operand {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        operand(f, self, &|reg| reg.to_string())
    }
}

impl Display for Guard {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(&guard_text(*self, &|reg| reg.to_string()))
    }
}

impl Display for Inst {
    /// The text without its semicolon.
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        instruction(f, self, &|reg| reg.to_string())
    }
}

impl Display for Linkage {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Linkage::Internal => "",
            Linkage::Visible => ".visible ",
            Linkage::Extern => ".extern ",
            Linkage::Weak => ".weak ",
            Linkage::Common => ".common ",
        })
    }
}

impl Display for Variable {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (before, after) =
            if self.attributes.contains(".ptr") { ("", &*self.attributes) } else { (&*self.attributes, "") };
        write!(f, "{}.{}{before}", self.linkage, self.space)?;
        self.align.iter().try_for_each(|align| write!(f, " .align {align}"))?;
        if self.vector > 1 {
            write!(f, " .v{}", self.vector)?;
        }
        write!(f, " .{}{after} {}", self.ty, self.name)?;
        for length in &self.dimensions {
            write!(f, "[{}]", length.map(|length| length.to_string()).unwrap_or_default())?;
        }
        self.initialiser.iter().try_for_each(|value| write!(f, " = {value}"))
    }
}

impl Display for Initialiser {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Initialiser::Value(value) => value.fmt(f),
            Initialiser::Generic(name, offset) => write!(f, "generic({name}){}", plus(*offset)),
            Initialiser::Masked(mask, value) => write!(f, "0x{mask:X}({value})"),
            Initialiser::List(values) => write!(f, "{{{}}}", joined(values, ", ")),
        }
    }
}
