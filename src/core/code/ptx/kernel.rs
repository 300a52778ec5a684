//! All that is read from one kernel and its callees.

use super::dataflow::{Base, Point, Program, Traces};
use super::roots::Roots;
use super::syntax::{Function, Module, read_parameters};
use super::{Error, graph, isa};
use crate::code::traits::launches_child;
use crate::model::{CodeKind, Kernel, Op, SiteGraph, SiteId};
use crate::shadow::FixedDimensions;
use sha2::{Digest, Sha256};
use std::collections::BTreeSet;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Parameter {
    pub size: u32,
    /// In a packed buffer of all parameters.
    pub offset: u32,
}

impl Parameter {
    /// The place of a parameter that follows `earlier`.
    pub(super) fn after(earlier: &[Parameter], size: u64, align: u32) -> Result<Parameter, Error> {
        let end = u64::from(earlier.last().map_or(0, |it| it.offset + it.size));
        let offset = end.next_multiple_of(align.into());
        super::limits::PARAMETER_BYTES.check(offset.saturating_add(size) as usize)?;
        Ok(Parameter {
            size: size as u32,
            offset: offset as u32,
        })
    }
}

#[derive(Debug)]
pub struct KernelCode {
    pub name: String,
    pub graph: SiteGraph,
    pub parameters: Vec<Parameter>,
    pub roots: Roots,
    pub uses_setmaxnreg: bool,
    pub launches_children: bool,
    /// It was built with `-G`, so the original ran without optimisation.
    pub is_debug_build: bool,
    pub(super) program: Program,
    pub(super) sites_at: graph::SitesAt,
    pub(super) branches: graph::Branches,
    /// A function's address may outlive the launch.
    pub(super) stores_function_address: bool,
    /// A function that is called and only declared, if the driver does not supply it.
    pub(super) missing_function: Option<String>,
    pub(super) build: String,
    arch: u32,
    version: u32,
}

impl Module {
    fn find_kernel(&self, name: &str) -> Result<usize, Error> {
        (self.kernel(name)).ok_or_else(|| Error::NoSuchKernel(name.into()))
    }

    /// Those of a kernel. It reads none of its body.
    pub fn parameters(&self, name: &str) -> Result<Vec<Parameter>, Error> {
        let list = self.functions[self.find_kernel(name)?].parameters.clone();
        let mut parameters = Vec::new();
        for it in read_parameters(&self.text, list)? {
            parameters.push(Parameter::after(&parameters, it.bytes, it.align)?);
        }
        Ok(parameters)
    }

    pub fn read_kernel(&self, name: &str) -> Result<KernelCode, Error> {
        let program = Program::expand(self, self.find_kernel(name)?)?;
        let parameters = self.parameters(name)?;
        let traces = Traces::new(self, &program)?;
        let (graph, sites_at, branches) = graph::build(&traces)?;
        let roots = Roots::find(&traces, &graph, &sites_at);
        let externals = program.externals();
        let externals = || externals.iter().map(|&index| &*self.functions[index].name);
        let uses_setmaxnreg = program.live().any(|(_, own)| own.name() == "setmaxnreg");
        Ok(KernelCode {
            name: name.into(),
            parameters,
            roots,
            uses_setmaxnreg,
            launches_children: externals().any(launches_child),
            missing_function: externals()
                .find(|name| !isa::is_system_call(name))
                .map(String::from),
            stores_function_address: stores_function_address(&traces),
            is_debug_build: self.target.iter().any(|option| option == "debug"),
            build: build_hash(self, &program, &graph),
            arch: self.arch,
            version: self.version,
            graph,
            sites_at,
            branches,
            program,
        })
    }
}

impl KernelCode {
    /// The kernel with no facts and no gaps.
    pub fn to_kernel(&self) -> Kernel {
        Kernel {
            name: self.name.clone(),
            module: None,
            build: self.build.clone(),
            code: CodeKind::Ptx,
            arch: self.arch,
            ptx_version: Some(self.version),
            graph: self.graph.clone(),
            launched_from: None,
            facts: Vec::new(),
            gaps: Vec::new(),
        }
    }

    pub(super) fn function<'a>(&self, module: &'a Module) -> &'a Function {
        &module.functions[self.program.routines[0].function]
    }

    /// The sites of an instruction where it is executed.
    pub(super) fn sites(&self, point: Point) -> impl Iterator<Item = (SiteId, &Op)> {
        let sites = self.sites_at.get(&point).into_iter().flatten();
        sites.map(|&id| (id, self.graph.op(id)))
    }

    pub fn fixed_dimensions(&self, module: &Module) -> FixedDimensions {
        FixedDimensions::in_directives(module.slice(&self.function(module).directives))
    }

    /// False if it calls a function that the text only declares and the driver does not supply.
    pub fn is_self_contained(&self) -> bool {
        self.missing_function.is_none()
    }

    /// Whether it calls `printf`, `malloc` or `free`.
    pub fn has_effects_outside_memory(&self, module: &Module) -> bool {
        (self.program.externals().into_iter())
            .any(|it| &*module.functions[it].name != "__assertfail")
    }
}

/// Whether a function's address goes anywhere but into a register, an argument or a call.
fn stores_function_address(traces: &Traces) -> bool {
    traces.program.live().any(|(point, instruction)| {
        let only_moves =
            matches!(instruction.name(), "mov" | "call") || instruction.moves_parameter("st");
        let is_function = |base: &Base| matches!(base, Base::Function(_));
        !only_moves
            && (0..instruction.operands.len())
                .skip(usize::from(instruction.destination().is_some()))
                .any(|index| traces.operand(point, index).bases().iter().any(is_function))
    })
}

/// Equal hashes mean equal graphs: the hash covers the code and the files that its lines are in.
fn build_hash(module: &Module, program: &Program, graph: &SiteGraph) -> String {
    let mut hash = Sha256::new();
    hash.update(module.target.join(","));
    for routine in &program.routines {
        let function = &module.functions[routine.function];
        let header = [&function.parameters, &function.directives];
        for range in header.into_iter().chain(&function.body) {
            hash.update(module.slice(range));
        }
    }
    let frames = graph.sites.iter().flat_map(|site| &site.origin.frames);
    for file in frames.map(|frame| &*frame.file).collect::<BTreeSet<_>>() {
        hash.update(file);
    }
    let digest = hash.finalize();
    digest[..8].iter().map(|it| format!("{it:02x}")).collect()
}
