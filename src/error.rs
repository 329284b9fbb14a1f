//! The one error of the lab: input that cannot be used, or output that cannot be written.

use std::fmt::Display;
use std::path::Path;

/// A message that names the cause and the place. The command ends with status 2.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub String);

/// A result with the lab's [`Error`].
pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    /// An error with this message.
    pub fn new(message: impl Display) -> Error {
        Error(message.to_string())
    }

    /// A problem with a whole file or folder.
    pub fn about(path: &Path, problem: impl Display) -> Error {
        Error(format!("{}: {problem}", path.display()))
    }
}

impl From<String> for Error {
    fn from(message: String) -> Error {
        Error(message)
    }
}
