//! From PTX text to a kernel's site graph, its twin and its rewrite.

use crate::model::Kernel;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("PTX line {line}: {problem}")]
    Syntax { line: usize, problem: String },
    #[error("the PTX has no kernel named {0}")]
    NoSuchKernel(String),
    #[error("{what} is over the limit of {limit}")]
    Limit { what: &'static str, limit: usize },
    /// The kernel cannot be run from a module of its own. The text is a clause for people.
    #[error("{0}")]
    Unsupported(String),
}

fn pending<T>() -> Result<T, Error> {
    Err(Error::Unsupported("the PTX reader is not built yet".into()))
}

pub struct Module {}

impl Module {
    pub fn parse(_text: &str) -> Result<Module, Error> {
        pending()
    }
    pub fn kernel_names(&self) -> impl Iterator<Item = &str> {
        std::iter::empty()
    }
    pub fn has_kernel(&self, _name: &str) -> bool {
        false
    }
    pub fn may_synchronize(&self, _name: &str) -> bool {
        true
    }
    pub fn read_kernel(&self, _name: &str) -> Result<KernelCode, Error> {
        pending()
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Parameter {
    pub size: u32,
    pub align: u32,
    pub offset: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum RootSource {
    Parameter { index: u32, offset: u32 },
    Variable(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Root {
    pub source: RootSource,
    pub written: bool,
    pub strong: bool,
    pub scattered: bool,
    pub tensor_map: bool,
}

pub struct KernelCode {
    pub name: String,
    pub graph: crate::model::SiteGraph,
    pub parameters: Vec<Parameter>,
    pub roots: Vec<Root>,
    pub untraced_accesses: bool,
    pub untraced_writes: bool,
    pub untraced_strong: bool,
    pub uses_setmaxnreg: bool,
    pub launches_children: bool,
    kernel: Kernel,
}

impl KernelCode {
    pub fn to_kernel(&self) -> Kernel {
        self.kernel.clone()
    }
    pub fn is_self_contained(&self) -> bool {
        true
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Variable {
    pub name: String,
    pub can_be_copied: bool,
}

pub struct Twin {
    pub ptx: String,
    pub variables: Vec<Variable>,
    pub counters: Vec<crate::model::SiteId>,
    pub skippable: Vec<(usize, crate::model::ClassId)>,
    /// Where the added parameter starts in a packed parameter buffer, and its size.
    pub added_parameter: Option<Parameter>,
}

pub mod twin {
    use super::*;
    pub use super::{Twin, Variable};
    pub struct Hooks {}
    impl Hooks {
        pub fn parse(_text: &str) -> Result<Hooks, Error> {
            pending()
        }
    }
    pub struct Options<'a> {
        pub hooks: &'a Hooks,
        pub max_registers: Option<u32>,
        pub skip_read_only: bool,
        pub own_variables: &'a [String],
    }
    pub fn build(_module: &Module, _code: &KernelCode, _options: &Options) -> Result<Twin, Error> {
        pending()
    }
}
