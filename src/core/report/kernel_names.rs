//! Kernels' names, short enough to read and still distinct.

use super::words::shorten;
use crate::code::source;
use std::collections::BTreeMap;

pub fn kernel_name(mangled: &str) -> String {
    kernel_name_within(mangled, 72)
}

/// In backticks.
pub fn quoted_name(mangled: &str) -> String {
    format!("`{}`", kernel_name(mangled))
}

/// Demangled, with only as many namespaces and template arguments as fit.
pub fn kernel_name_within(mangled: &str, most: usize) -> String {
    let mut name = source::demangle_short(mangled);
    let path = name.split('<').next().unwrap_or_default();
    if let (Some(first), Some(last)) = (path.find("::"), path.rfind("::"))
        && first < last
        && name.len().min(path.len() + 3) > most
    {
        name.replace_range(first + 2..last, "…");
    }
    if name.chars().count() <= most {
        return name;
    }
    let mut depth = 0;
    let cuts = name.char_indices().take(most - 4).filter(|&(_, c)| {
        depth += i32::from("<(".contains(c)) - i32::from(">)".contains(c));
        depth == 1 && "<,".contains(c)
    });
    match cuts.last() {
        Some((at, '<')) => format!("{}<…>", &name[..at]),
        Some((at, _)) => format!("{}, …>", &name[..at]),
        None => shorten(&name, most),
    }
}

/// Short names for a table, from each kernel's mangled name and build. Those that would be alike get
/// the part in which they differ, then the start of their build's hash, and at last a number.
pub fn distinct_names(kernels: &[(&str, &str)]) -> Vec<String> {
    let mut names = Vec::from_iter(kernels.iter().map(|it| kernel_name_within(it.0, 48)));
    let full = Vec::from_iter(kernels.iter().map(|it| source::demangle(it.0)));
    let mut tell_apart = |detail: &dyn Fn(usize, &[usize]) -> Option<String>| {
        let mut alike: BTreeMap<String, Vec<usize>> = BTreeMap::new();
        for (index, name) in names.iter().enumerate() {
            alike.entry(name.clone()).or_default().push(index);
        }
        for group in alike.values().filter(|group| group.len() > 1) {
            for &index in group {
                names[index].extend(detail(index, group).map(|text| format!(" [{text}]")));
            }
        }
    };
    tell_apart(&|own, group| difference(&full[own], group.iter().map(|&other| &*full[other])));
    tell_apart(&|own, group| {
        let build = kernels[own].1;
        (group.iter().any(|&other| kernels[other].1 != build)).then(|| format!("{build:.8}"))
    });
    tell_apart(&|own, group| Some((group.partition_point(|&other| other <= own)).to_string()));
    names
}

/// `name` from the word in which it parts from the most similar of the others.
fn difference<'o>(name: &str, others: impl Iterator<Item = &'o str>) -> Option<String> {
    let shared = |other: &str| {
        let same = name.chars().zip(other.chars()).take_while(|(a, b)| a == b);
        same.map(|pair| pair.0.len_utf8()).sum()
    };
    let at: usize = others.filter(|other| *other != name).map(shared).max()?;
    let word = name[..at].trim_end_matches(char::is_alphanumeric).len();
    Some(format!("…{}", shorten(&name[word..], 24)))
}
