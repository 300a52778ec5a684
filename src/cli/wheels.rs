//! NVIDIA's wheels, which `pip install 'scope-advice[sass]'` puts in the command's own environment.

use scope_advice_core::config::{self, variable};
use std::env;

/// Puts them before the machine's toolkit, which may be too old. The environment need not be active, so only the
/// command can find them, and a variable tells the preload library. Call this before any thread starts.
pub fn prefer() {
    if env::var_os(variable::TOOLKIT).is_none_or(|folder| folder.is_empty())
        && let Ok(command) = env::current_exe()
        && let Some(folder) = config::wheels_beside(&command)
    {
        // SAFETY: there is no other thread yet.
        unsafe { env::set_var(variable::TOOLKIT, folder) };
    }
}
