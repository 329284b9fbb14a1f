//! Where an instruction came from.

use super::Name;
use serde::{Deserialize, Serialize};
use std::fmt;

/// The user's line, or the strategy that added an instruction. It survives rewrites, printing and parsing.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    /// The innermost line that is not in a toolkit header; the line of the PTX when it has no line information.
    Source {
        /// The path as the compiler wrote it.
        file: Name,
        /// Counted from 1.
        line: u32,
    },
    /// Overhead added by the named strategy.
    Strategy(Name),
}

impl Origin {
    /// Whether a strategy added the instruction.
    pub fn is_overhead(&self) -> bool {
        matches!(self, Origin::Strategy(_))
    }

    /// The file and line that stand for this origin in a `.loc` directive.
    pub(crate) fn to_loc(&self) -> (Name, u32) {
        match self {
            Origin::Source { file, line } => (file.clone(), *line),
            Origin::Strategy(name) => (format!("<strategy {name}>").into(), 1),
        }
    }

    pub(crate) fn from_loc(file: &Name, line: u32) -> Origin {
        match file.strip_prefix("<strategy ").and_then(|rest| rest.strip_suffix('>')) {
            Some(name) => Origin::Strategy(name.into()),
            None => Origin::Source { file: file.clone(), line },
        }
    }
}

impl fmt::Display for Origin {
    /// `ragged.cu:5`, without the file's folder, or `(sort)`.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Origin::Source { file, line } => write!(f, "{}:{line}", file.rsplit(['/', '\\']).next().unwrap_or(file)),
            Origin::Strategy(name) => write!(f, "({name})"),
        }
    }
}
