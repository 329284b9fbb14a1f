//! A kernel that a program launches: its own code, and what is known of its parameters.

use super::channel::Peer;
use super::image::{Code, NO_PTX};
use super::link::{rename, without_prefix};
use super::uses::{Root, Source, Use, Uses};
use crate::files;
use crate::workload::{Member, Parameter, members, signature};
use reconverge_plan::Element;
use reconverge_ptx::{Effect, Function, Initialiser, Module, Name, Operand, Origin, Space, Variable};
use std::collections::{BTreeMap, BTreeSet};
use std::io;

/// One launch of a kernel.
#[derive(Clone)]
pub struct Launch {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared: u32,
    /// The bytes of each parameter.
    pub args: Vec<Vec<u8>>,
}

impl Launch {
    /// From a request's words for the grid, the block and dynamic shared memory. It has no arguments yet.
    pub fn new(words: &[u64]) -> Launch {
        let size = |at: usize| u32::try_from(words[at]).unwrap_or(u32::MAX);
        Launch { grid: [0, 1, 2].map(size), block: [3, 4, 5].map(size), shared: size(6), args: Vec::new() }
    }

    pub fn blocks(&self) -> u64 {
        self.grid.into_iter().map(u64::from).fold(1, u64::saturating_mul)
    }

    pub fn threads(&self) -> u64 {
        self.block.into_iter().map(u64::from).fold(self.blocks(), u64::saturating_mul)
    }

    /// Reads the arguments through the program's array of pointers to them.
    pub fn read_args(&mut self, peer: &mut Peer, function: &Function, array: u64) -> io::Result<()> {
        let pointers = peer.read(array, 8 * function.params.len() as u64)?;
        for (pointer, param) in pointers.as_chunks().0.iter().zip(&function.params) {
            self.args.push(peer.read(u64::from_le_bytes(*pointer), param.bytes())?);
        }
        Ok(())
    }

    /// Reads the arguments from one block of memory, where they lie as in a struct.
    pub fn read_packed_args(&mut self, peer: &mut Peer, function: &Function, start: u64) -> io::Result<()> {
        let mut offset = 0u64;
        for param in &function.params {
            offset = offset.next_multiple_of(param.alignment().max(1).into());
            self.args.push(peer.read(start + offset, param.bytes())?);
            offset += param.bytes();
        }
        Ok(())
    }
}

pub struct Kernel {
    pub code: blake3::Hash,
    pub symbol: Name,
    /// The kernel with all that it uses, and nothing else.
    pub module: Module,
    pub uses: Uses,
    /// Each parameter's name, and what its declaration says.
    pub parameters: Vec<(String, Parameter)>,
    pub members: Vec<Member>,
    /// The text of the files that its lines are in, by their names without a folder.
    pub sources: BTreeMap<String, String>,
}

impl Kernel {
    pub fn new(code: &Code, symbol: &str) -> Result<Kernel, String> {
        code.module.kernels().find(|kernel| kernel.name == symbol).ok_or(NO_PTX)?;
        let mut module = code.module.clone();
        // The kernel may be given a function from a table that it does not name, as an object's virtual functions are.
        let tables = code.module.variables.iter().filter(|variable| holds_functions(&code.module, variable));
        module.retain_reachable(tables.map(|table| table.name.as_str()).chain([symbol]));
        let plain = Name::from(without_prefix(symbol));
        rename(&mut module, &[(symbol.into(), plain.clone())].into());

        let mut inlined = module.clone();
        reconverge_ptx::normalise(&mut inlined, &plain);
        let function = inlined.function(&plain).ok_or(NO_PTX)?;
        let sources = sources(&module);
        let text = sources.values().map(String::as_str).collect::<Vec<_>>().join("\n");
        let (uses, parameters, members) = (Uses::of(function), signature(&text, function), members(&text, function));
        Ok(Kernel { code: code.id, symbol: plain, module, uses, parameters, members, sources })
    }

    pub fn function(&self) -> &Function {
        self.module.function(&self.symbol).expect("it was kept")
    }

    /// Whether it reads global memory as one does to wait for another block.
    pub fn polls(&self) -> bool {
        self.module.insts().filter(|inst| inst.space() != Some(Space::Shared)).any(|inst| match inst.effect() {
            Effect::Load => inst.is_synchronising(),
            Effect::Atomic => !inst.has("cas") && inst.operands.last() == Some(&Operand::Int(0)),
            _ => false,
        })
    }

    /// The sources of the functions that it calls through pointers.
    pub fn callees(&self) -> impl Iterator<Item = &Source> {
        let is_pointer = |source: &Source| source.loads > 0 || matches!(source.root, Root::Parameter(..));
        self.uses
            .sources
            .iter()
            .filter(move |(source, used)| used.is_called && is_pointer(source))
            .map(|(source, _)| source)
    }

    pub fn use_of(&self, source: &Source) -> Option<&Use> {
        self.uses.sources.get(source)
    }

    pub fn member(&self, position: usize, offset: usize) -> Option<&Member> {
        self.members.iter().find(|member| member.place == (position, offset))
    }

    /// The type that the kernel's declaration says that these pointers point to.
    pub fn declared_element(&self, source: &Source) -> Option<Element> {
        let Source { root: Root::Parameter(position, offset), loads: 0 } = *source else { return None };
        let whole = (offset == 0).then_some(self.parameters[position].1);
        let parameter = self.member(position, offset).map(|member| member.parameter).or(whole)?;
        parameter.element.filter(|_| parameter.pointer == Some(true))
    }
}

/// Whether a variable starts with the address of a function in it.
pub fn holds_functions(module: &Module, variable: &Variable) -> bool {
    fn names_one(module: &Module, initialiser: &Initialiser) -> bool {
        match initialiser {
            Initialiser::Value(value) => value.symbol().is_some_and(|name| module.function(name).is_some()),
            Initialiser::Generic(name, _) => module.function(name).is_some(),
            Initialiser::Masked(_, value) => names_one(module, value),
            Initialiser::List(values) => values.iter().any(|value| names_one(module, value)),
        }
    }
    variable.initialiser.as_ref().is_some_and(|initialiser| names_one(module, initialiser))
}

fn sources(module: &Module) -> BTreeMap<String, String> {
    let file = |origin: &Origin| if let Origin::Source { file, .. } = origin { Some(file.clone()) } else { None };
    let paths: BTreeSet<Name> = module.insts().filter_map(|inst| file(&inst.origin)).collect();
    let base = |path: &Name| path.rsplit('/').next().unwrap_or_default().to_owned();
    // Two files of one name could not be told apart later.
    let unique = paths.iter().filter(|path| paths.iter().filter(|other| base(other) == base(path)).count() == 1);
    unique.filter_map(|path| Some((base(path), files::text(&files::read(path.as_str().as_ref()).ok()?)))).collect()
}
