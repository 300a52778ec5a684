//! Compiled programs, as each of the readers sees them.

pub use crate::compilers::*;
use crate::units::{Unit, units};
use scope_advice_core::code::sass::{self, Disassembler};
use scope_advice_core::code::source::{self, sha256_hex};
use scope_advice_core::model::{Kernel, Site};
use scope_advice_core::{code::ptx, recording};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

/// One of the programs that only these tests use.
pub fn sample(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/binaries/samples")
        .join(name)
}

/// One source as PTX with its lines, and as the cubins that ptxas makes of exactly that PTX.
#[derive(Debug)]
pub struct Compiled {
    ptx: PathBuf,
    arch: String,
}

impl Compiled {
    pub fn new(source: &Path, arch: &str, options: &str) -> Compiled {
        let ptx = nvcc(
            &format!("{options} -ptx -arch=compute_{arch}"),
            source,
            "ptx",
        );
        Compiled {
            ptx,
            arch: arch.to_owned(),
        }
    }

    pub fn from_ptx(text: &str, arch: &str) -> Compiled {
        let ptx = cache_folder().join(format!(
            "written-{}.ptx",
            &sha256_hex(text.as_bytes())[..12]
        ));
        recording::replace_file(&ptx, |file| file.write_all(text.as_bytes())).unwrap();
        Compiled {
            ptx,
            arch: arch.to_owned(),
        }
    }

    pub fn optimised(source: &Path, arch: &str) -> Compiled {
        Compiled {
            ptx: optimised_ptx(source, arch),
            arch: arch.to_owned(),
        }
    }

    /// For tests that run nvdisasm on all the sources.
    pub fn together(sources: &[PathBuf], arch: &str) -> Vec<(Unit, Compiled)> {
        let compile = |unit: Unit| {
            let compiled = Compiled::optimised(&unit.file, arch);
            (unit, compiled)
        };
        Vec::from_iter(units(sources, &cache_folder()).into_iter().map(compile))
    }

    pub fn ptx(&self) -> String {
        String::from_utf8(read(&self.ptx)).unwrap()
    }

    pub fn for_arch(self, arch: &str) -> Compiled {
        Compiled {
            arch: arch.to_owned(),
            ..self
        }
    }

    /// ptxas writes line tables wherever the PTX has line directives.
    pub fn without_lines(&self) -> Compiled {
        let text = self.ptx();
        let code = text
            .lines()
            .take_while(|line| !line.trim_start().starts_with(".section"));
        let code =
            code.filter(|line| !matches!(line.split_whitespace().next(), Some(".loc" | ".file")));
        Compiled::from_ptx(&Vec::from_iter(code).join("\n"), &self.arch)
    }

    pub fn cubin_file(&self, options: &str) -> PathBuf {
        let options = format!("-arch=sm_{} {options}", self.arch);
        build("ptxas", &options, &[&self.ptx], "cubin")
    }

    pub fn cubin(&self, options: &str) -> Vec<u8> {
        read(&self.cubin_file(options))
    }
}

/// An `-rdc` program of two translation units.
pub fn linked_program(options: &str) -> PathBuf {
    let sources = [sample("linked_main.cu"), sample("linked_callee.cu")];
    build(
        "nvcc",
        &format!("-rdc=true -arch=sm_90 {options}"),
        &[&sources[0], &sources[1]],
        "exe",
    )
}

/// Every kernel of a PTX text, as the PTX reader sees it.
pub fn read_ptx(text: &str) -> Vec<Kernel> {
    let module = ptx::Module::parse(text).unwrap();
    let kernels = module
        .kernel_names()
        .map(|name| module.read_kernel(name).unwrap().to_kernel());
    kernels.collect()
}

/// The same kernels as the machine-code reader sees them.
pub fn read_sass(cubin: &[u8], kernels: &[Kernel]) -> Vec<Kernel> {
    let names: Vec<_> = kernels.iter().map(|kernel| kernel.name.as_str()).collect();
    let read = Disassembler::find()
        .unwrap()
        .read_kernels(cubin, &names)
        .unwrap();
    read.into_iter().map(Result::unwrap).collect()
}

/// The line that a report would name, or 0.
pub fn user_line(site: &Site) -> u32 {
    source::user_frame(&site.origin.frames).map_or(0, |frame| frame.line)
}

/// Reads one kernel through an nvdisasm that prints whatever it is told to.
pub struct StandIn {
    /// What the real one prints.
    pub listing: String,
    cubin: Vec<u8>,
    kernel: String,
    folder: tempfile::TempDir,
}

impl StandIn {
    pub fn new(compiled: &Compiled) -> StandIn {
        let (file, folder) = (
            compiled.cubin_file("-lineinfo"),
            tempfile::tempdir().unwrap(),
        );
        // A file that this process wrote may be open in a fork of it, and could not run.
        let draft = folder.path().join("draft");
        std::fs::write(&draft, "#!/bin/sh\nexec cat \"$0.out\"\n").unwrap();
        run(Command::new("install")
            .arg(draft)
            .arg(folder.path().join("nvdisasm")))
        .unwrap();
        let listing = run(Command::new("nvdisasm").arg("-c").arg(&file)).unwrap();
        StandIn {
            listing: String::from_utf8(listing).unwrap(),
            cubin: read(&file),
            kernel: read_ptx(&compiled.ptx()).remove(0).name,
            folder,
        }
    }

    pub fn read(&self, listing: &str) -> Result<Kernel, sass::Error> {
        std::fs::write(self.folder.path().join("nvdisasm.out"), listing).unwrap();
        Disassembler::at(self.folder.path())?.read_kernel(&self.cubin, &self.kernel)
    }
}
