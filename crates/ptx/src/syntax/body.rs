//! The statements of a function, or of a snippet that a cursor inserts.

use super::declaration::{head, linkage, peek_space, variables};
use super::lines::Lines;
use super::operand::{call_operand, operand};
use super::scope::Scope;
use super::tokens::{Kind, ParseError, Result, Tokens};
use crate::ir::{
    Address, Base, Block, BlockId, Body, Function, Guard, Inst, Linkage, Name, Operand, Origin, Reg, Space, Terminator,
    Variable,
};
use std::collections::{HashMap, HashSet};

struct Parser<'p, 'a> {
    tokens: &'p mut Tokens<'a>,
    lines: &'p mut Lines,
    body: &'p mut Body,
    /// Innermost last; never empty.
    scopes: Vec<Scope>,
    /// The labels of each scope, by the position after its opening brace. Branches may name them early.
    labels: HashMap<usize, Vec<&'a str>>,
    /// The blocks in the order of the text.
    order: Vec<BlockId>,
    /// The block being filled; `None` after a branch.
    open: Option<BlockId>,
    /// Names that a nested variable must not take when scopes are flattened.
    taken: HashSet<Name>,
    module_names: &'p HashSet<Name>,
    pragma: Option<Name>,
    /// Whether `%v7` and `$B7` name the body's own registers and blocks.
    snippet: bool,
}

/// Reads from `{` to `}`. The parameters named in `in_registers` were declared `.reg`.
pub(super) fn parse_body(
    tokens: &mut Tokens,
    lines: &mut Lines,
    function: &Function,
    in_registers: &[Name],
    module_names: &HashSet<Name>,
) -> Result<Body> {
    tokens.expect("{")?;
    let mut body = Body::default();
    let mut outer = Scope::default();
    let signature = || function.params.iter().chain(&function.results);
    for parameter in signature() {
        let value = match in_registers.contains(&parameter.name) {
            true => body.new_reg(parameter.ty).into(),
            false => Operand::Symbol(parameter.name.clone(), 0),
        };
        outer.values.insert(parameter.name.clone(), value);
    }
    let registers = outer.values.clone();
    let mut parser = Parser::new(tokens, lines, &mut body, outer, module_names);
    parser.taken.extend(signature().map(|parameter| parameter.name.clone()));
    // An entry of its own, so that no branch ever leads to it.
    parser.current();
    parser.scope("}")?;
    let order = parser.order;
    body.reorder(&order);
    pass_through_memory(&mut body, function, &registers);
    Ok(body)
}

/// Appends statements to `block`, and gives the block where they end, unless they end in a branch.
pub(crate) fn parse_snippet(
    text: &str,
    body: &mut Body,
    names: &mut Scope,
    block: Option<BlockId>,
    origin: &Origin,
) -> std::result::Result<Option<BlockId>, ParseError> {
    let mut tokens = Tokens::new(text, &format!("PTX written by {origin}"))?;
    let (mut lines, module_names) = (Lines::fixed(origin.clone()), HashSet::new());
    let mut parser = Parser::new(&mut tokens, &mut lines, body, Scope::default(), &module_names);
    parser.scopes = vec![std::mem::take(names)];
    parser.taken.extend(parser.body.variables.iter().map(|variable| variable.name.clone()));
    (parser.open, parser.snippet) = (block, true);
    let result = parser.statements("");
    *names = parser.scopes.swap_remove(0);
    result.map(|()| parser.open)
}

/// Loads `.reg` parameters on entry and stores `.reg` results on return, so that all are `.param`.
fn pass_through_memory(body: &mut Body, function: &Function, registers: &HashMap<Name, Operand>) {
    let parts = |variable: &Variable| {
        let address = Operand::Address(Address { base: Base::Symbol(variable.name.clone()), offset: 0 });
        Some((Operand::Reg(registers.get(&variable.name)?.reg()?), address, variable.ty.untyped()))
    };
    let entry = &mut body[BlockId::ENTRY];
    for (reg, address, ty) in function.params.iter().filter_map(parts) {
        entry.insts.insert(0, Inst::new(&format!("ld.param.{ty}"), vec![reg, address], entry.origin.clone()));
    }
    for block in body.blocks.iter_mut().filter(|block| block.terminator == Terminator::Return) {
        for (reg, address, ty) in function.results.iter().filter_map(parts) {
            block.insts.push(Inst::new(&format!("st.param.{ty}"), vec![address, reg], block.origin.clone()));
        }
    }
}

/// Finds the labels of the scope that starts at the next token, and of the scopes inside it.
fn scan_labels<'a>(tokens: &Tokens<'a>) -> HashMap<usize, Vec<&'a str>> {
    let mut labels: HashMap<usize, Vec<&str>> = HashMap::new();
    let mut open = vec![tokens.position()];
    for (window, at) in tokens.rest().windows(3).zip(tokens.position()..) {
        match (window[0].text, open.last()) {
            (_, None) => break,
            ("{", _) => open.push(at + 1),
            ("}", _) => drop(open.pop()),
            (name, Some(&scope)) if window[1].text == ":" && !names_a_directive(window[2].text) => {
                labels.entry(scope).or_default().push(name);
            }
            _ => {}
        }
    }
    labels
}

fn names_a_directive(after_label: &str) -> bool {
    matches!(after_label, ".callprototype" | ".calltargets" | ".branchtargets")
}

impl<'p, 'a> Parser<'p, 'a> {
    fn new(
        tokens: &'p mut Tokens<'a>,
        lines: &'p mut Lines,
        body: &'p mut Body,
        outer: Scope,
        module_names: &'p HashSet<Name>,
    ) -> Self {
        let (labels, scopes) = (scan_labels(tokens), vec![outer]);
        let (order, taken) = (Vec::new(), HashSet::new());
        Parser {
            tokens,
            lines,
            body,
            scopes,
            labels,
            order,
            open: None,
            taken,
            module_names,
            pragma: None,
            snippet: false,
        }
    }

    fn innermost(&mut self) -> &mut Scope {
        let last = self.scopes.len() - 1;
        &mut self.scopes[last]
    }

    fn new_block(&mut self) -> BlockId {
        self.body.add_block(Block::new(Terminator::Return, self.lines.origin(self.tokens)))
    }

    fn start(&mut self, block: BlockId) {
        if let Some(open) = self.open {
            self.body[open].terminator = Terminator::Jump(block);
            if let Some(last) = self.body[open].insts.last() {
                self.body[open].origin = last.origin.clone();
            }
        }
        self.body[block].origin = self.lines.origin(self.tokens);
        self.order.push(block);
        self.open = Some(block);
    }

    fn current(&mut self) -> BlockId {
        self.open.unwrap_or_else(|| {
            let block = self.new_block();
            self.start(block);
            block
        })
    }

    fn scope(&mut self, close: &str) -> Result<()> {
        self.tokens.descend()?;
        self.scopes.push(Scope::default());
        self.statements(close)?;
        self.scopes.pop();
        self.tokens.ascend();
        Ok(())
    }

    fn statements(&mut self, close: &str) -> Result<()> {
        for label in self.labels.remove(&self.tokens.position()).unwrap_or_default() {
            let block = self.own_block(label).unwrap_or_else(|| self.new_block());
            self.innermost().labels.insert(label.into(), block);
        }
        let mut defined = HashSet::new();
        while !self.tokens.at(close) {
            let token = self.tokens.peek();
            match token.kind {
                Kind::Directive => self.directive()?,
                Kind::Word if self.tokens.peek_second().text == ":" => {
                    if !defined.insert(token.text) {
                        return Err(self.tokens.error(format!("the label `{}` is defined twice", token.text)));
                    }
                    self.label()?;
                }
                _ if self.tokens.eat("{") => self.scope("}")?,
                _ if self.tokens.eat(";") => {}
                Kind::End => return Err(self.tokens.expected("`}`")),
                _ => self.instruction()?,
            }
        }
        self.tokens.take();
        Ok(())
    }

    fn label(&mut self) -> Result<()> {
        if !self.tokens.rest().get(2).is_some_and(|token| names_a_directive(token.text)) {
            let block = self.target()?;
            self.tokens.take();
            self.start(block);
            return Ok(());
        }
        let name = Name::from(self.tokens.take().text);
        self.tokens.take();
        if self.tokens.eat(".branchtargets") {
            let mut targets = vec![self.target()?];
            while self.tokens.eat(",") {
                targets.push(self.target()?);
            }
            self.innermost().tables.insert(name, targets);
        } else {
            let (unique, text) = (self.declare(&name), self.tokens.raw_through(";")?.to_owned());
            self.body.prototypes.push((unique, text));
        }
        Ok(())
    }

    /// Binds a name in the innermost scope to a symbol that is unique in the flattened function.
    fn declare(&mut self, name: &Name) -> Name {
        let mut unique = name.clone();
        while self.module_names.contains(&unique) || self.taken.contains(&unique) {
            unique = format!("{unique}_{}", self.taken.len()).into();
        }
        self.taken.insert(unique.clone());
        self.innermost().values.insert(name.clone(), Operand::Symbol(unique.clone(), 0));
        unique
    }

    fn directive(&mut self) -> Result<()> {
        if self.tokens.eat(".loc") {
            self.lines.parse_loc(self.tokens)?;
        } else if self.tokens.eat(".reg") {
            self.registers()?;
        } else if self.tokens.eat(".pragma") {
            for pragma in self.tokens.list(";", Tokens::string)? {
                let block = self.current();
                match pragma {
                    "nounroll" => self.body[block].nounroll = true,
                    other => self.pragma = Some(other.into()),
                }
            }
        } else {
            let linkage = linkage(self.tokens);
            if peek_space(self.tokens).is_none() {
                return Err(self.tokens.expected("an instruction or a declaration"));
            }
            for mut variable in variables(self.tokens, linkage)? {
                variable.name = self.declare(&variable.name);
                self.body.variables.push(variable);
            }
        }
        Ok(())
    }

    fn registers(&mut self) -> Result<()> {
        let Variable { ty, vector, .. } = head(self.tokens, Linkage::Internal, Space::Local)?;
        let declared = self.tokens.list(";", |tokens| {
            let name = tokens.name()?;
            let count = if tokens.eat("<") { Some((tokens.integer()?, tokens.expect(">")?).0) } else { None };
            Ok((Name::from(name), count))
        })?;
        for (name, count) in declared {
            if let Some(count) = count {
                self.innermost().families.insert(name, (ty, count));
            } else {
                let mut parts: Vec<Operand> = (0..vector).map(|_| self.body.new_reg(ty).into()).collect();
                let value = if vector == 1 { parts.swap_remove(0) } else { Operand::Vector(parts) };
                self.innermost().values.insert(name, value);
            }
        }
        Ok(())
    }

    fn own_block(&self, label: &str) -> Option<BlockId> {
        let block = BlockId(label.strip_prefix("$B")?.parse().ok()?);
        (self.snippet && block.index() < self.body.blocks.len()).then_some(block)
    }

    fn target(&mut self) -> Result<BlockId> {
        let token = self.tokens.peek();
        let label = self.tokens.name()?;
        let block = self.scopes.iter().rev().find_map(|scope| scope.labels.get(label).copied());
        let undefined = || self.tokens.error_at(token, format!("the label `{label}` is not defined"));
        block.or_else(|| self.own_block(label)).ok_or_else(undefined)
    }

    fn operand(&mut self, of_call: bool) -> Result<Operand> {
        let (scopes, body, snippet) = (&mut self.scopes, &mut *self.body, self.snippet);
        let mut resolve = |name: &str| {
            scopes.iter_mut().rev().find_map(|scope| scope.value(name, body)).or_else(|| {
                let reg = Reg(name.strip_prefix("%v")?.parse().ok()?);
                (snippet && reg.index() < body.regs.len()).then_some(reg.into())
            })
        };
        if of_call { call_operand(self.tokens, &mut resolve) } else { operand(self.tokens, &mut resolve) }
    }

    fn instruction(&mut self) -> Result<()> {
        let origin = self.lines.origin(self.tokens);
        let guard = if self.tokens.eat("@") { Some(self.guard()?) } else { None };
        let mut inst = Inst::new(self.tokens.expect_kind(Kind::Word, "an instruction")?, Vec::new(), origin);
        while self.tokens.peek().kind == Kind::Directive {
            inst.modifiers.push(self.tokens.take().text[1..].into());
        }
        let terminator = match inst.opcode.as_str() {
            "bra" => Terminator::Jump(self.target()?),
            "brx" => self.switch()?,
            "ret" => Terminator::Return,
            "exit" => Terminator::Exit,
            "trap" => Terminator::Trap,
            _ => {
                while !self.tokens.eat(";") {
                    if !inst.operands.is_empty() && !self.tokens.eat(",") {
                        return Err(self.tokens.expected("`,` or `;`"));
                    }
                    inst.operands.push(self.operand(inst.opcode == "call")?);
                }
                let (block, pragma) = (self.current(), self.pragma.take());
                self.body[block].insts.push(Inst { guard, pragma, ..inst });
                return Ok(());
            }
        };
        self.tokens.expect(";")?;
        self.end_block(guard, terminator, inst.has("uni"), inst.origin);
        Ok(())
    }

    fn guard(&mut self) -> Result<Guard> {
        let token = self.tokens.peek();
        match self.operand(false)? {
            Operand::Reg(reg) => Ok(Guard::when(reg)),
            Operand::Not(reg) => Ok(!Guard::when(reg)),
            _ => Err(self.tokens.error_at(token, "a guard must be a declared predicate register")),
        }
    }

    fn switch(&mut self) -> Result<Terminator> {
        let error = self.tokens.expected("a register");
        let index = self.operand(false)?.reg().ok_or(error)?;
        self.tokens.expect(",")?;
        let error = self.tokens.expected("the label of an earlier `.branchtargets`");
        let table = self.tokens.name()?;
        let targets = self.scopes.iter().rev().find_map(|scope| scope.tables.get(table)).ok_or(error)?;
        Ok(Terminator::Switch { index, targets: targets.clone() })
    }

    fn end_block(&mut self, guard: Option<Guard>, terminator: Terminator, uniform: bool, origin: Origin) {
        let block = self.current();
        self.open = None;
        self.body[block].origin = origin.clone();
        let Some(guard) = guard else {
            self.body[block].terminator = terminator;
            return;
        };
        let taken = match terminator {
            Terminator::Jump(target) => target,
            other => {
                let taken = self.body.add_block(Block::new(other, origin));
                self.order.push(taken);
                taken
            }
        };
        let label = (self.tokens.peek_second().text == ":").then(|| self.tokens.peek().text);
        let labelled = label.and_then(|label| self.innermost().labels.get(label).copied());
        let targets = [taken, labelled.unwrap_or_else(|| self.current())];
        self.body[block].terminator = Terminator::Branch { guard, targets, uniform };
    }
}
