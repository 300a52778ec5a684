//! Why a kernel cannot be read or instrumented.

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("PTX line {line}: {problem}")]
    Syntax { line: usize, problem: String },
    #[error("the PTX has no kernel named {0}")]
    NoSuchKernel(String),
    #[error("{what} is over the limit of {limit}")]
    Limit { what: &'static str, limit: usize },
    #[error("reading it takes about {} MiB, which this process may not allocate", .0 >> 20)]
    NoMemory(usize),
    /// The kernel cannot be run from a module of its own. The text is a clause for people.
    #[error("{0}")]
    Unsupported(String),
}
