//! The twin: a kernel in a module of its own, with a hook at each access that may be global and a
//! count of each operation that gets advice.
//!
//! The entry has one more parameter: `u64` arena, `u64` geometry, `u32` cluster shape, `u32` padding,
//! and for each root the `u64` base and `u64` length of a range that the launch does not write.

mod counters;
mod hooks;
mod placement;
mod probe;
mod splicer;
mod strided;
mod table;

use super::Error;
use super::extract;
use super::kernel::{KernelCode, Parameter};
use super::module::Module;
use splicer::Splicer;

pub use counters::executions;
pub use hooks::Hooks;

/// The name of the added parameter.
const LAUNCH: &str = "$sa_launch";
/// Where its read-only ranges start.
const RANGES_OFFSET: usize = 24;
/// The hooks use 64-bit atomics that older targets lack. Any other target stays as it is: code for
/// one before `sm_70` may rely on its warps running in lockstep, and `ptxas` then sees to that.
const OLDEST_ARCH: u32 = 50;

#[derive(Clone, Copy)]
pub struct Options<'a> {
    pub hooks: &'a Hooks,
    /// Ignored for a kernel that uses `setmaxnreg`, whose count must stay as it is.
    pub max_registers: Option<u32>,
    /// Lets plain loads skip their hooks inside the read-only range of their root.
    pub skip_read_only: bool,
    /// Module variables of which the twin keeps a copy.
    pub own_variables: &'a [String],
}

pub fn build(
    module: &Module,
    code: &KernelCode,
    options: &Options,
) -> Result<extract::Twin, Error> {
    // The program has sized its stack for frames without hooks.
    if code.program.is_recursive {
        return Err(Error::Unsupported(
            "it is recursive, so hooks could overflow its stack".into(),
        ));
    }
    let size = RANGES_OFFSET + 16 * code.roots.len();
    let added = Parameter::after(&code.parameters, size as u64, 8)?;
    let mut splicer = Splicer::new(module, code, options, added);
    let mut twin = extract::extract(module, code, options.own_variables, &mut splicer)?;
    twin.counters = splicer.counters;
    twin.skippable = splicer.skippable.into_iter().collect();
    twin.added_parameter = Some(added);
    Ok(twin)
}
