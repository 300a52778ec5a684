//! The most that the reader takes on. `docs/instructions.md` lists these.

use super::Error;

/// What is counted, and the most of it.
pub struct Limit(&'static str, usize);

impl Limit {
    pub fn check(self, count: usize) -> Result<(), Error> {
        let Limit(what, limit) = self;
        match count <= limit {
            true => Ok(()),
            false => Err(Error::Limit { what, limit }),
        }
    }
}

pub const TEXT_BYTES: Limit = Limit("the size of the PTX in bytes", 1 << 30);
pub const NESTING: Limit = Limit("the depth of nested scopes", 128);
pub const CALL_DEPTH: Limit = Limit("the depth of calls", 128);
pub const KERNEL_BYTES: Limit = Limit("the size of a kernel in bytes, calls expanded", 64 << 20);
pub const TERMS: Limit = Limit(
    "the number of statements and names in a kernel, calls expanded",
    4_000_000,
);
pub const SITES: Limit = Limit("the number of sites", 200_000);
pub const FRAMES: Limit = Limit("the number of source locations of all sites", 8_000_000);
pub const DEPENDENCES: Limit = Limit("the number of dependences between instructions", 50_000_000);
pub const REPLACEMENT_BYTES: Limit =
    Limit("the size of the instrumented kernel in bytes", 64 << 20);
pub const PARAMETER_BYTES: Limit = Limit("the size of the parameters in bytes", 32_764);

/// A failed allocation would end the process, which may be the user's. This tries one that is never touched.
pub fn check_memory(kernel_bytes: usize) -> Result<(), Error> {
    const MEMORY_PER_BYTE: usize = 48;
    let (bytes, mut trial) = (kernel_bytes * MEMORY_PER_BYTE, Vec::<u8>::new());
    let reserved = trial.try_reserve_exact(bytes);
    std::hint::black_box(&trial);
    reserved.map_err(|_| Error::NoMemory(bytes))
}
