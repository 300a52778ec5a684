pub use crate::compilers::in_repository;
use scope_advice_core::code::ptx::instrument::{self, Hooks, Options};
use scope_advice_core::code::ptx::{Error, KernelCode, Module, Replacement};
use scope_advice_core::model::{AccessKind, Barrier, Op, Semantics, Site, Space, Strength};
use std::path::Path;
use std::process::Command;
use std::sync::{LazyLock, Mutex};

pub static SHADOW: LazyLock<Hooks> = LazyLock::new(|| hooks("shadow"));
pub static TRACE: LazyLock<Hooks> = LazyLock::new(|| hooks("trace"));

pub fn text_of(path: &str) -> String {
    std::fs::read_to_string(in_repository(path)).expect(path)
}

pub fn optimised(source: &Path) -> String {
    std::fs::read_to_string(crate::compilers::optimised_ptx(source, "90a")).unwrap()
}

fn hooks(name: &str) -> Hooks {
    Hooks::parse(&text_of(&format!("device/generated/{name}_hooks.ptx"))).unwrap()
}

/// A module with one kernel, `k`. `a` and `b` are its pointers, and the other registers are unset.
pub fn module_for(target: &str, declarations: &str, body: &str) -> String {
    format!(
        ".version 8.8\n.target {target}\n.address_size 64\n{declarations}\n\
         .visible .entry k(.param .u64 first, .param .u64 second)\n{{\n\
         .reg .b64 a, b, c, d;\n.reg .b32 s, t, w, x, y, z;\n.reg .pred p;\n\
         ld.param.u64 a, [first];\nld.param.u64 b, [second];\n{body}\nret;\n}}\n"
    )
}

pub fn module(declarations: &str, body: &str) -> String {
    module_for("sm_90a", declarations, body)
}

pub struct Read {
    pub module: Module,
    pub code: KernelCode,
}

/// Reads the first kernel.
pub fn try_read(text: &str) -> Result<Read, Error> {
    let module = Module::parse(text)?;
    let code = module.read_kernel(module.kernel_names().next().unwrap_or_default())?;
    Ok(Read { module, code })
}

#[track_caller]
pub fn read(text: &str) -> Read {
    try_read(text).unwrap()
}

pub fn options(hooks: &Hooks) -> Options<'_> {
    Options {
        hooks,
        max_registers: None,
        newest_version: u32::MAX,
        original_registers: 32,
        skip_read_only: true,
        own_variables: &[],
    }
}

impl Read {
    pub fn replacement(&self, hooks: &Hooks) -> Result<Replacement, Error> {
        instrument::build(&self.module, &self.code, &options(hooks))
    }

    /// The sites that do something, in order.
    pub fn sites(&self) -> Vec<&Site> {
        let sites = self.code.graph.sites.iter();
        sites
            .filter(|site| !matches!(site.op, Op::Flow | Op::Exit))
            .collect()
    }

    pub fn described(&self) -> String {
        let sites = Vec::from_iter(self.sites().iter().map(|site| describe(&site.op)));
        sites.join(", ")
    }
}

/// An operation in the words of `docs/instructions.md`.
pub fn describe(op: &Op) -> String {
    let ordered = |semantics: &Semantics| format!("{} {}", semantics.order, semantics.scope);
    let half = |waits: &bool| if *waits { "wait" } else { "arrive" };
    match op {
        Op::Flow => "flow".into(),
        Op::Exit => "exit".into(),
        Op::WaitForGrid => "wait for the grid before".into(),
        Op::Opaque(_) => "unknown".into(),
        Op::Fence(semantics) => format!("{} fence", ordered(semantics)),
        Op::ProxyFence(_) => "proxy fence".into(),
        Op::Barrier(Barrier::Warp(_)) => "warp sync".into(),
        Op::Barrier(Barrier::Block {
            whole_block, waits, ..
        }) => {
            let who = if *whole_block { "block" } else { "named" };
            format!("{who} barrier {}", half(waits))
        }
        Op::Barrier(Barrier::Cluster { waits, order }) => {
            format!("{order} cluster barrier {}", half(waits))
        }
        Op::Barrier(Barrier::Mbarrier {
            waits, semantics, ..
        }) => {
            format!("{} mbarrier {}", ordered(semantics), half(waits))
        }
        Op::Access(access) => {
            let mut words = Vec::from_iter(access.asynchronous.then(|| "async".to_owned()));
            words.extend(match &access.strength {
                Strength::Plain => None,
                Strength::Volatile => Some("volatile".into()),
                Strength::Scoped(semantics) => Some(ordered(semantics)),
            });
            let space = match access.space {
                Space::Global => "global",
                Space::Shared => "shared",
                Space::ClusterShared => "cluster-shared",
                Space::Generic => "generic",
            };
            let kind = match access.kind {
                AccessKind::Load => "load",
                AccessKind::Store => "store",
                AccessKind::Atomic => "atomic",
                AccessKind::Reduction => "reduction",
            };
            words.extend([space.into(), kind.into()]);
            words.extend(access.width.map(|bytes| format!("({bytes})")));
            words.join(" ")
        }
    }
}

/// The names of the general hooks that record something, in order.
pub fn hooks_in(replacement: &Replacement) -> Vec<&str> {
    let entry = replacement.ptx.split_once(".visible .entry").unwrap().1;
    let uses = entry.split("// sa_").skip(1);
    let names = uses.map(|rest| rest.split_once('(').unwrap().0);
    names
        .filter(|name| !["owner", "direct"].contains(name))
        .collect()
}

/// Runs a program of the toolkit, and gives what it wrote to `-o`, and its messages.
fn toolkit(command: &mut Command) -> Result<(Vec<u8>, String), String> {
    let made = tempfile::NamedTempFile::new().unwrap();
    let output = command.arg("-o").arg(made.path()).output();
    let output = output.unwrap_or_else(|error| panic!("{command:?}: {error}; use tests/run"));
    let messages = String::from_utf8_lossy(&output.stderr).into_owned();
    match output.status.success() {
        true => Ok((std::fs::read(made.path()).unwrap(), messages)),
        false => Err(messages),
    }
}

/// Assembles for the text's own target, or for the oldest that `ptxas` still has.
pub fn ptxas(text: &str, flags: &[&str]) -> Result<(Vec<u8>, String), String> {
    let target = text.split_once(".target").unwrap().1;
    let target = target.split([',', ' ', '\n']).find(|word| !word.is_empty());
    let arch = target.filter(|_| Module::parse(text).unwrap().arch >= 75);
    let file = tempfile::Builder::new().suffix(".ptx").tempfile().unwrap();
    std::fs::write(file.path(), text).unwrap();
    let arch = format!("-arch={}", arch.unwrap_or("sm_75"));
    toolkit(Command::new("ptxas").arg(arch).args(flags).arg(file.path()))
}

#[track_caller]
pub fn assert_assembles(text: &str, what: &str) {
    if let Err(messages) = ptxas(text, &[]) {
        panic!("ptxas refuses {what}: {messages}");
    }
}

pub fn in_parallel<T: Send>(items: impl IntoIterator<Item = T>, work: impl Fn(T) + Sync) {
    let queue = Mutex::new(Vec::from_iter(items).into_iter());
    let next = || queue.lock().unwrap().next();
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(|| std::iter::from_fn(next).for_each(&work));
        }
    });
}
