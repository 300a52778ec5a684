//! The PTX text that a `-lineinfo` or `-G` cubin carries.

use super::Cubin;
use object::{Object, ObjectSection};

pub fn texts(cubin: &Cubin<'_>) -> Vec<String> {
    let sections = cubin.elf.sections();
    sections
        .filter(|section| {
            section
                .name()
                .is_ok_and(|name| name.starts_with(".nv_debug_ptx_txt"))
        })
        .filter_map(|section| {
            Some(String::from_utf8_lossy(section.data().ok()?).replace('\0', "\n"))
        })
        .collect()
}
