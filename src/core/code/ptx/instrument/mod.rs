//! The instrumented kernel: a kernel in a module of its own, with a hook at each access that may be global and a
//! count of each operation that gets advice. The entry has one more parameter, an [`Argument`].

mod converge;
mod counters;
mod direct;
mod hooks;
mod offsets;
mod parameter;
mod placement;
mod probe;
mod splicer;
mod stores;
mod strided;
mod table;
mod targets;
mod template;
mod waits;

use super::kernel::KernelCode;
use super::replacement::Replacement;
use super::syntax::Module;
use super::{Error, extract};
use splicer::Splicer;

pub use super::replacement::{Target, Targets};
pub use counters::executions;
pub use hooks::Hooks;
pub use parameter::Argument;
pub use splicer::Options;
pub use stores::{single_stores, watched};
pub use waits::{Wait, wait_of};

pub fn build(module: &Module, code: &KernelCode, options: &Options) -> Result<Replacement, Error> {
    // The program has sized its stack for frames without hooks.
    if code.program.is_recursive {
        return Err(Error::Unsupported(
            "it is recursive, so hooks could overflow its stack".into(),
        ));
    }
    let mut splicer = Splicer::new(module, code, options);
    let mut replacement = extract::extract(
        module,
        code,
        options.own_variables,
        options.newest_version,
        options.max_registers,
        &mut splicer,
    )?;
    replacement.added_parameter = Some(splicer.added_parameter()?);
    replacement.direct_ranges = splicer.targets;
    replacement.counters = [splicer.counters, splicer.watched].concat();
    replacement.skippable = splicer.skippable.into_iter().collect();
    Ok(replacement)
}
