//! Picks out of an image the code that the driver would run, and the PTX that it was built from.
//!
//! PTX for another target may hold other code, so it is never offered in place of the right text.

use super::fatbin::{self, Entry, Kind};
use super::{Arch, Cubin, Error, Features, PtxasOptions, cubin, embedded_ptx, within_limit};
use std::collections::{BTreeSet, HashMap};
use std::sync::OnceLock;

/// What one GPU runs of one image. PTX is unpacked when it is first asked for.
#[derive(Debug)]
pub struct Code {
    arch: Arch,
    cubins: Vec<Vec<u8>>,
    /// For each kernel, its index in `cubins`.
    kernels: HashMap<String, usize>,
    packed_ptx: Vec<Entry<'static>>,
    ptx: OnceLock<Result<Vec<String>, Error>>,
}

/// The targets of an image's cubins and PTX texts. Nothing is unpacked.
pub fn archs_in(image: &[u8]) -> Result<BTreeSet<Arch>, Error> {
    Ok(entries(image)?.iter().map(|entry| entry.arch).collect())
}

fn entries(image: &[u8]) -> Result<Vec<Entry<'_>>, Error> {
    if image.starts_with(&fatbin::MAGIC) {
        fatbin::entries(image)
    } else if cubin::is_cubin(image) {
        let arch = Cubin::parse(image)?.arch();
        Ok(vec![Entry::bare(Kind::Cubin, arch, image)])
    } else {
        let arch = Arch::of_ptx(image).ok_or(Error::UnknownFormat)?;
        Ok(vec![Entry::bare(Kind::Ptx, arch, image)])
    }
}

impl Code {
    /// `image` is a fatbin, a cubin or PTX text; `device_arch` is 90 for compute capability 9.0.
    pub fn select(image: &[u8], device_arch: u32) -> Result<Code, Error> {
        Code::choose(entries(image)?, device_arch)
    }

    /// As [`Code::select`], for a driver that `CUDA_FORCE_PTX_JIT` makes pass over a fatbin's cubins.
    pub fn select_for_jit(image: &[u8], device_arch: u32) -> Result<Code, Error> {
        let mut entries = entries(image)?;
        entries.retain(|entry| entry.kind == Kind::Ptx || cubin::is_cubin(image));
        Code::choose(entries, device_arch)
    }

    fn choose(entries: Vec<Entry<'_>>, device: u32) -> Result<Code, Error> {
        let of_kind = |kind| entries.iter().filter(move |entry| entry.kind == kind);
        let best = |kind, runs_on: fn(Arch, u32) -> bool| {
            let archs = of_kind(kind).map(|entry| entry.arch);
            archs.filter(|arch| runs_on(*arch, device)).max()
        };
        let matching = |kind, arch| {
            let found = of_kind(kind).filter(move |entry| entry.arch == arch);
            let sizes = found.clone().map(|entry| entry.size);
            within_limit(sizes.fold(0, u64::saturating_add)).map(|_| found)
        };
        let arch = best(Kind::Cubin, Arch::cubin_runs_on)
            .or(best(Kind::Ptx, Arch::ptx_runs_on))
            .ok_or_else(|| no_code(&entries, device))?;

        let mut cubins = Vec::new();
        let mut kernels = HashMap::new();
        let mut source = arch;
        for entry in matching(Kind::Cubin, arch)? {
            if !arch.cubin_runs_on(device) {
                break;
            }
            let bytes = entry.unpack()?;
            if !cubin::is_cubin(&bytes) {
                return Err(fatbin::corrupt("an entry of machine code is no cubin"));
            }
            let cubin = Cubin::parse(&bytes)?;
            for kernel in cubin.kernels() {
                kernels.insert(kernel.name.to_owned(), cubins.len());
            }
            if let Some(number) = cubin.source_arch().filter(|number| *number != arch.number) {
                let features = match arch.features {
                    Features::Family => Features::Family,
                    _ => Features::Portable,
                };
                source = Arch { number, features };
            }
            cubins.push(bytes);
        }
        let packed_ptx = matching(Kind::Ptx, source)?;
        Ok(Code {
            arch,
            cubins,
            kernels,
            packed_ptx: packed_ptx.map(|entry| entry.clone().into_owned()).collect(),
            ptx: OnceLock::new(),
        })
    }

    /// The target of the cubin, or of the PTX if the driver has to compile that.
    pub fn arch(&self) -> Arch {
        self.arch
    }

    /// The texts that the running code was built from: the fatbin's, else those that a `-lineinfo`
    /// or `-G` cubin carries, with their line directives put back. Empty if there is none, or if
    /// they cannot be read: see [`Code::ptx_error`].
    pub fn ptx(&self) -> &[String] {
        self.unpacked_ptx().as_deref().unwrap_or_default()
    }

    pub fn ptx_error(&self) -> Option<&Error> {
        self.unpacked_ptx().as_ref().err()
    }

    fn unpacked_ptx(&self) -> &Result<Vec<String>, Error> {
        self.ptx.get_or_init(|| {
            let mut texts = Vec::new();
            for entry in &self.packed_ptx {
                let mut bytes = entry.unpack()?;
                bytes.truncate(memchr::memchr(0, &bytes).unwrap_or(bytes.len()));
                texts.push(crate::code::source::decode(&bytes).into_owned());
            }
            if texts.is_empty() {
                for cubin in &self.cubins {
                    texts.extend(embedded_ptx::texts(&Cubin::parse(cubin)?));
                }
            }
            Ok(texts)
        })
    }

    /// `None` if the driver has to compile the PTX. A fatbin seldom has several cubins for one
    /// target; this is then the first.
    pub fn cubin(&self) -> Option<&[u8]> {
        self.cubins().next()
    }

    pub fn cubins(&self) -> impl Iterator<Item = &[u8]> {
        self.cubins.iter().map(Vec::as_slice)
    }

    /// The cubin that holds this kernel.
    pub fn cubin_of(&self, kernel: &str) -> Option<&[u8]> {
        Some(&self.cubins[*self.kernels.get(kernel)?])
    }

    /// What this kernel was compiled with. `given_at_load` counts where the driver compiles the PTX.
    /// `None` if it was linked from units whose options give different results.
    pub fn ptxas_options(&self, kernel: &str, given_at_load: &str) -> Option<PtxasOptions> {
        let cubin = (self.cubin_of(kernel)).and_then(|bytes| Cubin::parse(bytes).ok());
        let mut units = cubin.as_ref().map_or(Vec::new(), PtxasOptions::noted_in);
        if units.is_empty() {
            let added = if cubin.is_some() { "" } else { given_at_load };
            let parse = |entry: &Entry| PtxasOptions::parse(&format!("{} {added}", entry.options));
            units.extend(self.packed_ptx.iter().map(parse));
        }
        let last = units.pop().unwrap_or_default();
        let agrees = |unit: &PtxasOptions| unit.affecting_results() == last.affecting_results();
        units.iter().all(agrees).then_some(last)
    }
}

fn no_code(entries: &[Entry<'_>], device: u32) -> Error {
    let archs: BTreeSet<_> = entries.iter().map(|entry| entry.arch).collect();
    let names: Vec<_> = archs.iter().map(Arch::to_string).collect();
    let available = match names.is_empty() {
        true => "neither a cubin nor PTX".to_owned(),
        false => format!("code for {}", names.join(", ")),
    };
    Error::NoCode { device, available }
}
