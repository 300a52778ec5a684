//! Reads machine code with an `nvdisasm` that the program does not see, or takes it from the cache.

use crate::sys::{helper_process, objects};
use scope_advice_core::code::image::Callee;
use scope_advice_core::code::sass::{Disassembler, Error};
use scope_advice_core::config;
use scope_advice_core::model::Kernel;
use scope_advice_core::recording::KernelCache;
use std::sync::OnceLock;

type Found = Result<(Disassembler, Option<KernelCache>), Error>;

#[derive(Default)]
pub struct CachedDisassembler(OnceLock<Found>);

fn find() -> Found {
    let disassembler = Disassembler::find()?.started_in(helper_process::unseen);
    let cache = || {
        let ours = objects::holding(find as *const () as usize)?;
        let folder = config::cache_folders().next()?.join("kernels");
        KernelCache::new(folder, &[&ours.path, disassembler.path()])
    };
    Ok((disassembler.clone(), cache()))
}

impl CachedDisassembler {
    /// `callees` are where its calls through pointers went, once that is known.
    pub fn read(
        &self,
        cubin: &[u8],
        kernel: &str,
        callees: Option<&[Callee]>,
    ) -> Result<Kernel, Error> {
        let (disassembler, cache) = self.0.get_or_init(find).as_ref().map_err(Clone::clone)?;
        let read = || match callees {
            Some(callees) => disassembler.read_with_callees(cubin, kernel, callees),
            None => disassembler.read_kernel(cubin, kernel),
        };
        (cache.as_ref()).map_or_else(read, |it| it.get_or_read(cubin, kernel, callees, read))
    }
}
