//! The containers that hold GPU code: host files, fatbins, cubins and PTX text.
//!
//! Every length and offset in them is checked, and nothing unpacks to more than [`MAX_IMAGE_BYTES`].

mod arch;
mod bounds;
mod code;
mod cubin;
mod dimensions;
mod directives;
mod embedded_ptx;
mod fatbin;
mod host;
mod line_table;
mod lines;
mod options;
mod variables;
mod wrap;

pub use arch::{Arch, Features};
pub use bounds::{Error, MAX_IMAGE_BYTES};
pub use code::{Code, archs_in};
pub use cubin::{Callee, Cubin, Function};
pub use host::{Linkage, dynamic_symbols, fatbins_in, images_in};
pub use lines::SourceLines;
pub use options::PtxasOptions;
pub use wrap::loadable;

use bounds::{field, within_limit};

/// The length in bytes of a fatbin or cubin that is known only by its address. `read(offset, length)`
/// is asked only for bytes that the headers read so far say are there.
///
/// Anything else, PTX text included, is [`Error::UnknownFormat`].
pub fn measure(read: impl Fn(usize, usize) -> Option<Vec<u8>>) -> Result<usize, Error> {
    match read(0, 4) {
        Some(magic) if magic == fatbin::MAGIC => {
            fatbin::length(&read(0, fatbin::HEADER_BYTES).unwrap_or_default())
        }
        Some(magic) if magic == cubin::ELF_MAGIC => cubin::length(read),
        _ => Err(Error::UnknownFormat),
    }
}

/// False only if the image has no line information. Nothing is unpacked, so any fatbin may.
pub fn may_have_lines(image: &[u8]) -> bool {
    let has = |text: &[u8]| memchr::memmem::find(image, text).is_some();
    image.starts_with(&fatbin::MAGIC) || has(b".debug_line") || has(b".file")
}
