//! From machine code to a site graph.

use crate::image::{self, Cubin};
use crate::model::{Kernel, SiteGraph, SiteId};
use std::collections::BTreeMap;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Image(#[from] image::Error),
    #[error("nvdisasm was not found")]
    NoDisassembler,
}

/// Whether the kernel may hold a fence, an atomic or an ordered access.
pub fn may_synchronize(cubin: &[u8], kernel: &str) -> Result<bool, Error> {
    Cubin::parse(cubin)?.kernel(kernel)?;
    Ok(true)
}

#[derive(Clone, Debug)]
pub struct Disassembler;

impl Disassembler {
    pub fn find() -> Result<Disassembler, Error> {
        Err(Error::NoDisassembler)
    }

    pub fn read_kernel(&self, _cubin: &[u8], _kernel: &str) -> Result<Kernel, Error> {
        Err(Error::NoDisassembler)
    }
}

/// The executions of fences and scoped accesses, from how often the observable sites fired.
pub fn infer_executions(
    _graph: &SiteGraph,
    fired: &BTreeMap<SiteId, u64>,
) -> BTreeMap<SiteId, u64> {
    fired.clone()
}
