//! Modules, functions and variables.

use super::{Body, Inst, Name, Operand, Space, Type};
use petgraph::algo::kosaraju_scc;
use petgraph::graph::DiGraph;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

/// One PTX file. Debug sections are dropped when it is parsed.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Module {
    /// `.version`, major and minor.
    pub version: (u32, u32),
    /// `.target`, such as `sm_90`, and its options other than `debug`.
    pub target: Vec<Name>,
    /// Whether the text was compiled with `-G`, and so not optimised.
    pub debug_build: bool,
    /// `.pragma` and `.alias` lines, as written.
    pub directives: Vec<String>,
    /// The variables outside any function.
    pub variables: Vec<Variable>,
    /// Kernels, device functions and external declarations, each once.
    pub functions: Vec<Function>,
}

/// Who can see a function or a variable.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Linkage {
    /// No directive.
    #[default]
    Internal,
    /// `.visible`
    Visible,
    /// `.extern`
    Extern,
    /// `.weak`
    Weak,
    /// `.common`
    Common,
}

/// A variable or a parameter.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Variable {
    /// Unique in its function, and among the module's names.
    pub name: Name,
    /// Who can see it.
    pub linkage: Linkage,
    /// Where it lives.
    pub space: Space,
    /// `.align`, if given.
    pub align: Option<u32>,
    /// The type of an element.
    pub ty: Type,
    /// 1, or the width of `.v2` or `.v4`.
    pub vector: u32,
    /// The array's dimensions. `None` is `[]`, as in dynamic shared memory.
    pub dimensions: Vec<Option<u64>>,
    /// `.attribute(.managed)` or `.ptr .global .align 1`, as written; or empty.
    pub attributes: String,
    /// The initial value. Elements past its end are zero.
    pub initialiser: Option<Initialiser>,
}

/// The initial value of a variable.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Initialiser {
    /// A literal, or a symbol's address in its own state space.
    Value(Operand),
    /// `generic(name)+offset`
    Generic(Name, i64),
    /// `0xff00(value)`: one byte of an address.
    Masked(u64, Box<Initialiser>),
    /// `{a, b}`. Copies of a module share it, as a table may have millions of values.
    List(Arc<[Initialiser]>),
}

impl Initialiser {
    fn symbols<'a>(&'a self, names: &mut Vec<&'a Name>) {
        match self {
            Initialiser::Value(value) => names.extend(value.symbol()),
            Initialiser::Generic(name, _) => names.push(name),
            Initialiser::Masked(_, value) => value.symbols(names),
            Initialiser::List(values) => values.iter().for_each(|value| value.symbols(names)),
        }
    }
}

impl Variable {
    /// A scalar with no linkage, attributes or initial value.
    pub fn scalar(name: impl Into<Name>, space: Space, ty: Type) -> Variable {
        Variable {
            name: name.into(),
            linkage: Linkage::Internal,
            space,
            align: None,
            ty,
            vector: 1,
            dimensions: Vec::new(),
            attributes: String::new(),
            initialiser: None,
        }
    }

    /// The size in bytes; 0 for an array declared with `[]`.
    pub fn bytes(&self) -> u64 {
        let element = u64::from(self.ty.bytes() * self.vector);
        self.dimensions.iter().fold(element, |bytes, length| bytes.saturating_mul(length.unwrap_or(0)))
    }

    /// The declared or natural alignment in bytes.
    pub fn alignment(&self) -> u32 {
        self.align.unwrap_or(self.ty.bytes() * self.vector)
    }
}

/// `.entry` or `.func`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FunctionKind {
    /// Launched from the host.
    Kernel,
    /// Called on the device.
    Device,
}

/// A directive between a function's parameters and its body, such as `.maxntid 256, 1, 1`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Directive {
    /// Without its dot.
    pub name: Name,
    /// Its numbers.
    pub values: Vec<u64>,
}

/// A kernel or a device function. Parameters declared `.reg` become `.param` when PTX is parsed.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Function {
    /// As in the PTX, so usually mangled.
    pub name: Name,
    /// Who can see it.
    pub linkage: Linkage,
    /// Kernel or device function.
    pub kind: FunctionKind,
    /// A device function's results.
    pub results: Vec<Variable>,
    /// The parameters, in order.
    pub params: Vec<Variable>,
    /// Launch bounds and the like.
    pub directives: Vec<Directive>,
    /// `None` for an external function such as `vprintf`.
    pub body: Option<Body>,
}

impl Function {
    /// Its instructions; none if it is only declared.
    pub fn insts(&self) -> impl Iterator<Item = &Inst> {
        self.body.iter().flat_map(Body::insts)
    }

    /// The numbers of the directive with this name.
    pub fn directive(&self, name: &str) -> Option<&[u64]> {
        self.directives.iter().find(|directive| directive.name == name).map(|directive| directive.values.as_slice())
    }
}

/// A C++ name as in the source, with its parameter types; any other name unchanged.
pub fn demangle(name: &str) -> String {
    let symbol = name.starts_with("_Z").then(|| cpp_demangle::Symbol::new(name).ok()).flatten();
    let text = symbol.and_then(|symbol| symbol.demangle().ok()).unwrap_or_else(|| name.to_owned());
    // Numba ends a name with long tags, as in `f[abi:v5]`.
    let mut parts = text.split("[abi:");
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |name, part| name + part.split_once(']').map_or(part, |(_, rest)| rest))
}

impl Module {
    /// The instructions of all its functions.
    pub fn insts(&self) -> impl Iterator<Item = &Inst> {
        self.functions.iter().flat_map(Function::insts)
    }

    /// The function with this name in the PTX.
    pub fn function(&self, name: &str) -> Option<&Function> {
        self.functions.iter().find(|function| function.name == name)
    }

    /// As [`Self::function`], for editing.
    pub fn function_mut(&mut self, name: &str) -> Option<&mut Function> {
        self.functions.iter_mut().find(|function| function.name == name)
    }

    /// The module's variable with this name.
    pub fn variable(&self, name: &str) -> Option<&Variable> {
        self.variables.iter().find(|variable| variable.name == name)
    }

    /// The functions that the host can launch.
    pub fn kernels(&self) -> impl Iterator<Item = &Function> {
        self.functions.iter().filter(|function| function.kind == FunctionKind::Kernel && function.body.is_some())
    }

    /// The number in the target's name: 90 for `sm_90a`.
    pub fn architecture(&self) -> u32 {
        let digits = self.target.iter().find_map(|target| target.rsplit_once('_')).map_or("", |(_, digits)| digits);
        digits.trim_end_matches(char::is_alphabetic).parse().unwrap_or(0)
    }

    /// Raises the PTX version and the target to at least these.
    pub fn require(&mut self, version: (u32, u32), architecture: u32) {
        self.version = self.version.max(version);
        if self.architecture() < architecture {
            self.target = vec![format!("sm_{architecture}").into()];
        }
    }

    /// `wanted`, or `wanted` with a number, whichever no function or variable of the module has.
    pub fn unused_name(&self, wanted: &str) -> Name {
        let numbered = (2..).map(|number| format!("{wanted}_{number}"));
        let free = |name: &String| self.function(name).is_none() && self.variable(name).is_none();
        std::iter::once(wanted.to_owned()).chain(numbered).find(free).unwrap_or_default().into()
    }

    /// The functions and module variables that `roots` use, directly or not, with `roots` themselves.
    pub fn reachable<'a>(&self, roots: impl IntoIterator<Item = &'a str>) -> BTreeSet<Name> {
        let bodies: HashMap<&str, _> = self.functions.iter().map(|it| (it.name.as_str(), &it.body)).collect();
        let values: HashMap<&str, _> = self.variables.iter().map(|it| (it.name.as_str(), &it.initialiser)).collect();
        let roots: Vec<Name> = roots.into_iter().map(Name::from).collect();
        let (mut found, mut pending) = (BTreeSet::new(), Vec::from_iter(&roots));
        while let Some(name) = pending.pop() {
            let (body, value) = (bodies.get(name.as_str()), values.get(name.as_str()));
            if (body.is_some() || value.is_some()) && found.insert(name.clone()) {
                pending.extend(body.copied().into_iter().flatten().flat_map(Body::insts).flat_map(Inst::symbols));
                value.copied().into_iter().flatten().for_each(|value| value.symbols(&mut pending));
            }
        }
        found
    }

    /// The functions that name themselves, directly or through others.
    pub fn recursive_functions(&self) -> BTreeSet<Name> {
        let mut graph = DiGraph::<&Name, ()>::new();
        let nodes: HashMap<&Name, _> = self.functions.iter().map(|it| (&it.name, graph.add_node(&it.name))).collect();
        for function in &self.functions {
            let named = function.insts().flat_map(Inst::symbols).filter_map(|name| nodes.get(name));
            named.for_each(|&callee| _ = graph.add_edge(nodes[&function.name], callee, ()));
        }
        let cycles = kosaraju_scc(&graph).into_iter().filter(|it| it.len() > 1 || graph.contains_edge(it[0], it[0]));
        cycles.flatten().map(|node| graph[node].clone()).collect()
    }

    /// Drops the functions and variables that `roots` do not use.
    pub fn retain_reachable<'a>(&mut self, roots: impl IntoIterator<Item = &'a str>) {
        let aliased = self.directives.iter().flat_map(|line| line.split([' ', '\t', ',', ';']));
        let roots: Vec<Name> = roots.into_iter().map(Name::from).chain(aliased.map(Name::from)).collect();
        let used = self.reachable(roots.iter().map(Name::as_str));
        self.functions.retain(|function| used.contains(&function.name));
        self.variables.retain(|variable| used.contains(&variable.name));
    }
}
