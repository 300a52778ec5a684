//! Searches one image for copies of the user's lines.

use super::line_tables;
use super::possible::{Operation, Reach, Suspect, lines, may_be_one_file};
use crate::code::image::{self, Code, Cubin};
use crate::code::ptx::Module;
use crate::code::reader::Reader;
use crate::code::source;
use crate::model::Kernel;
use std::collections::BTreeSet;
use std::sync::Arc;

#[derive(Default)]
pub struct Found {
    /// Those that hold something to advise on.
    pub kernels: Vec<Kernel>,
    pub suspects: Vec<Suspect>,
}

/// What one GPU runs of one image: a translation unit, or several after a device link.
pub struct Unit {
    reader: Reader,
    /// The executable or library that holds it. `None` if it was made at run time.
    binary: Option<String>,
}

impl Unit {
    /// `None` if it has no code for this GPU.
    pub fn open(
        image: &[u8],
        arch: u32,
        binary: Option<&str>,
    ) -> Result<Option<Unit>, image::Error> {
        match Code::select(image, arch) {
            Err(image::Error::NoCode { .. }) => Ok(None),
            code => Ok(Some(Unit {
                reader: Reader::new(code?),
                binary: binary.map(String::from),
            })),
        }
    }

    fn modules(&self) -> impl ExactSizeIterator<Item = &Module> {
        self.reader.modules().iter().map(Arc::as_ref)
    }

    /// The user's files that its line information names.
    pub fn files(&self) -> BTreeSet<Arc<str>> {
        let lacks_lines =
            |cubin| Cubin::parse(cubin).is_ok_and(|it| it.section(".debug_line").is_none());
        if self.reader.code.cubin().is_some() && self.reader.code.cubins().all(lacks_lines) {
            return BTreeSet::new();
        }
        let all = self.modules().flat_map(Module::source_files);
        (all.filter(|file| !source::is_library(file)).cloned()).collect()
    }

    /// Whether a unit with these files may hold a line of one of the `wanted`.
    pub fn is_relevant(files: &BTreeSet<Arc<str>>, wanted: &BTreeSet<Arc<str>>) -> bool {
        (files.iter()).any(|file| wanted.iter().any(|other| may_be_one_file(file, other)))
    }

    /// Its code with no lines to go by. That counts against the lines of its own binary alone.
    pub fn code_without_lines(&self) -> Vec<Suspect> {
        let Some(binary) = &self.binary else {
            return Vec::new();
        };
        let suspect = |name: Option<&str>, operations| {
            let name = name.map(source::demangle_short);
            let name = name.map_or("a unit".into(), |name| format!("the unit of `{name}`"));
            let holder = format!("{name}, which was built without `-lineinfo`");
            Suspect {
                operations: Some(operations),
                ..Suspect::new(Reach::Binary(binary.clone()), holder)
            }
        };
        let mut suspects = Vec::new();
        for module in (self.modules()).filter(|it| it.source_files().next().is_none()) {
            let mut kernels = module.kernel_names();
            let name = kernels.find(|name| module.may_synchronize(name));
            suspects.push(suspect(name, module.operations()));
        }
        if let (Some(problem), None) = (self.reader.ptx_problem(), self.reader.code.cubin()) {
            suspects.push(Suspect::unreadable(binary, problem));
        }
        for cubin in self.reader.code.cubins() {
            match self.machine_code_alone(cubin) {
                Err(error) => suspects.push(Suspect::unreadable(binary, error)),
                Ok(functions) => {
                    suspects.extend(functions.into_iter().map(|(name, operations)| Suspect {
                        kernel: Some(name.into()),
                        ..suspect(Some(name), operations)
                    }))
                }
            }
        }
        suspects
    }

    fn machine_code_alone<'a>(
        &self,
        cubin: &'a [u8],
    ) -> Result<Vec<(&'a str, BTreeSet<Operation>)>, image::Error> {
        let cubin = Cubin::parse(cubin)?;
        // Where the fatbin has the PTX, what else the cubin holds is the compiler's own.
        let has_ptx = |name| {
            self.modules()
                .any(|module| module.defined_function(name).is_some())
        };
        let is_imported = |name| (self.modules()).any(|it| it.imports().any(|own| own == name));
        let functions = cubin.functions().filter(|function| {
            let name = function.name;
            !has_ptx(name) && (function.is_kernel || self.modules().len() == 0 || is_imported(name))
        });
        let found = functions.map(|it| (it.name, it.operations(cubin.arch().number)));
        Ok(found.filter(|(_, all)| !all.is_empty()).collect())
    }

    /// Reads its code that has lines, but for the kernels that `is_known`.
    pub fn read(&self, is_known: impl Fn(&str) -> bool) -> Found {
        let mut found = Found::default();
        let unread = |name: &str, error| {
            let holder = format!(
                "`{}`, which cannot be read ({error})",
                source::demangle_short(name)
            );
            Suspect {
                kernel: Some(name.into()),
                ..Suspect::new(Reach::Files(self.files()), holder)
            }
        };
        let pointed_to = (self.modules().flat_map(Module::pointer_targets))
            .map(|name| (name, "can be called through a pointer"));
        let imported =
            (self.modules().flat_map(Module::imports)).map(|name| (name, "another unit calls"));
        let callees = BTreeSet::from_iter(pointed_to.chain(imported));
        for module in (self.modules()).filter(|it| it.source_files().next().is_some()) {
            let names = module.kernel_names();
            for name in names.filter(|name| !is_known(name) && module.may_synchronize(name)) {
                match module.read_kernel(name) {
                    Ok(code) if !code.graph.has_scoped_sites() => {}
                    Ok(code) => found.kernels.push(Kernel {
                        module: self.binary.clone(),
                        ..code.to_kernel()
                    }),
                    Err(error) => found.suspects.push(unread(name, error)),
                }
            }
            for &(name, how) in &callees {
                match module.read_callee(name) {
                    None => {}
                    Some(Ok(graph)) => {
                        let holder = format!("`{}`, which {how}", source::demangle_short(name));
                        let reach = Reach::Lines(lines(&graph));
                        found.suspects.push(Suspect::new(reach, holder));
                        found.suspects.extend(line_tables::misnamed(&graph));
                    }
                    Some(Err(error)) => found.suspects.push(unread(name, error)),
                }
            }
        }
        found
    }
}
