//! `.file` and `.loc` directives, resolved to the user's line.

use super::tokens::{Kind, Result, Tokens};
use crate::ir::{Name, Origin};
use std::collections::HashMap;

/// File, line and column.
type Position = (u32, u32, u32);

#[derive(Default)]
pub(super) struct Lines {
    files: HashMap<u32, Name>,
    /// What each position last resolved to, since `inlined_at` names only the next frame out.
    resolved: HashMap<Position, Origin>,
    current: Option<Origin>,
}

impl Lines {
    /// Collects the `.file` directives, which nvcc puts after the code that refers to them.
    pub fn scan(tokens: &Tokens) -> Lines {
        let directives = tokens.rest().windows(3).filter(|w| w[0].text == ".file" && w[2].kind == Kind::String);
        let files = directives.filter_map(|w| {
            let path = w[2].text[1..w[2].text.len() - 1].replace("\\\\", "\\");
            Some((w[1].text.parse().ok()?, path.into()))
        });
        Lines { files: files.collect(), ..Lines::default() }
    }

    /// Gives all instructions one origin.
    pub fn fixed(origin: Origin) -> Lines {
        Lines { current: Some(origin), ..Lines::default() }
    }

    pub fn start_function(&mut self) {
        self.resolved.clear();
        self.current = None;
    }

    /// The origin of an instruction that starts at the next token.
    pub fn origin(&self, tokens: &Tokens) -> Origin {
        self.current.clone().unwrap_or_else(|| Origin::Source { file: tokens.file.clone(), line: tokens.peek().line })
    }

    /// Reads what follows `.loc`.
    pub fn parse_loc(&mut self, tokens: &mut Tokens) -> Result<()> {
        let position = |tokens: &mut Tokens| Ok((tokens.integer()?, tokens.integer()?, tokens.integer()?));
        let own = position(tokens)?;
        let mut caller = None;
        while tokens.eat(",") {
            if tokens.eat("inlined_at") {
                let at = position(tokens)?;
                caller = self.resolved.get(&at).cloned().or_else(|| self.origin_at(at));
            } else {
                tokens.expect("function_name")?;
                tokens.take();
                if tokens.eat("+") {
                    tokens.integer::<u64>()?;
                }
            }
        }
        let in_toolkit = self.files.get(&own.0).is_some_and(|path| is_toolkit_header(path));
        let origin = if in_toolkit && caller.is_some() { caller } else { self.origin_at(own).or(caller) };
        if let Some(origin) = origin {
            self.resolved.insert(own, origin.clone());
            self.current = Some(origin);
        }
        Ok(())
    }

    /// Line 0 marks code that belongs to no line; it stays with the line before.
    fn origin_at(&self, (file, line, _): Position) -> Option<Origin> {
        self.files.get(&file).filter(|_| line > 0).map(|file| Origin::from_loc(file, line))
    }
}

/// Whether the path lies in the headers of CUDA, clang or the C++ library, wherever they are installed.
fn is_toolkit_header(path: &str) -> bool {
    let path = path.replace('\\', "/").to_lowercase();
    let Some((folder, _)) = path.rsplit_once("/include/") else { return false };
    let folders: Vec<&str> = folder.split('/').filter(|folder| !folder.is_empty()).collect();
    matches!(
        folders[..],
        [.., "bin", ".."]
            | [.., "targets", _]
            | [.., "nvidia" | "clang" | "cuda", _]
            | ["usr"]
            | ["usr" | "opt", .., "cuda"]
    ) || folder.starts_with("/usr/local/cuda")
}
