//! Compiles a module's other small kernels on other cores, while a launch waits for its own.
//!
//! The compiler takes as long to start as such a kernel takes to compile. The launch waits up to 3 s for each,
//! so that no thread of ours is likely to be in the driver when the program ends. At most half as many are compiled in vain as in earnest.

use crate::sys::driver::{CompileError, Compiled, Context, Current};
use crate::sys::threads;
use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};
use scope_advice_core::code::image::PtxasOptions;
use scope_advice_core::code::ptx::{KernelCode, Module, Replacement};
use std::sync::{Arc, Weak, mpsc};
use std::time::{Duration, Instant};

const MOST_THREADS: usize = 16;
const LONGEST_WAIT: Duration = Duration::from_secs(3);
/// Less, and the driver had it in its cache.
const WORTH_SHARING_OUT: std::ops::Range<Duration> =
    Duration::from_millis(5)..Duration::from_millis(250);

#[derive(Default)]
struct OfModule {
    module: Weak<Module>,
    /// The kernels that were launched, or were looked at before that.
    seen: FxHashSet<String>,
    /// How many launches have needed a small kernel that was in no cache.
    needed: usize,
    /// By their PTX.
    ready: FxHashMap<String, (PtxasOptions, Compiled)>,
}

fn with_state<T>(module: &Arc<Module>, work: impl FnOnce(&mut OfModule) -> T) -> T {
    static ALL: Mutex<Vec<OfModule>> = Mutex::new(Vec::new());
    let (mut all, module) = (ALL.lock(), Arc::downgrade(module));
    all.retain(|it| it.module.strong_count() > 0);
    let at = all.iter().position(|it| it.module.ptr_eq(&module));
    let at = at.unwrap_or_else(|| {
        all.push(OfModule {
            module,
            ..OfModule::default()
        });
        all.len() - 1
    });
    work(&mut all[at])
}

/// Compiles the replacement of the kernel `launched`. `build` guesses what another kernel's launch will want.
pub fn compile(
    module: &Arc<Module>,
    launched: &str,
    replacement: &Replacement,
    options: &PtxasOptions,
    context: Context,
    build: impl Fn(&KernelCode) -> Option<Replacement>,
    current: &Current,
) -> Result<Compiled, CompileError> {
    let mut others = Vec::new();
    let ready = with_state(module, |it| {
        it.seen.insert(launched.into());
        let ready = it
            .ready
            .remove(&replacement.ptx)
            .filter(|it| it.0 == *options);
        it.needed += usize::from(ready.is_some());
        let spare = (it.needed / 2).saturating_sub(it.ready.len());
        if ready.is_some() || spare == 0 {
            return ready;
        }
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let count = spare.min(cores.min(MOST_THREADS) - 1);
        let is_alike = |name: &&str| {
            module.kernel_bytes(name) <= 2 * module.kernel_bytes(launched)
                && module.may_synchronize(name)
        };
        let unseen = module
            .kernel_names()
            .filter(|name| it.seen.insert((*name).into()));
        others.extend(unseen.filter(is_alike).take(count));
        None
    });
    if let Some((_, compiled)) = ready {
        return Ok(compiled);
    }
    let build = |name| threads::inside(|| build(&module.read_kernel(name).ok()?)).ok()?;
    let is_small = |it: &Replacement| it.ptx.len() <= 2 * replacement.ptx.len();
    let others = Vec::from_iter(others.into_iter().filter_map(build).filter(is_small));
    let (count, (finished, results)) = (others.len(), mpsc::channel());
    let untaken = Arc::new(Mutex::new(others));
    for _ in 0..count {
        let (untaken, finished, options) = (untaken.clone(), finished.clone(), options.clone());
        let _ = threads::spawn(move || {
            let Some(other) = untaken.lock().pop() else {
                return;
            };
            let entered = context.enter_beside_capture();
            let compiled = Compiled::new(&other.ptx, other.version, &options, &entered.current);
            drop(entered);
            let _ = finished.send(compiled.ok().map(|it| (other.ptx, (options, it))));
        });
    }
    let start = Instant::now();
    let compiled = Compiled::new(&replacement.ptx, replacement.version, options, current);
    let is_worth_it = WORTH_SHARING_OUT.contains(&start.elapsed());
    // While the program is inside `dlopen`, no thread can start.
    let taken = count - std::mem::take(&mut *untaken.lock()).len();
    let done = (0..taken).map_while(|_| results.recv_timeout(LONGEST_WAIT).ok());
    let done = Vec::from_iter(done.flatten());
    with_state(module, |it| {
        it.needed += usize::from(is_worth_it);
        it.ready.extend(done);
    });
    compiled
}
