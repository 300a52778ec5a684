//! `--kernel`, where nothing is recorded.

use anyhow::{anyhow, ensure};
use scope_advice_core::code::reader;
use scope_advice_core::config::{Names, Reporting};
use scope_advice_core::model::Recording;
use scope_advice_core::report::{kernel_name, printable};
use std::collections::BTreeSet;

const KERNELS_LISTED: usize = 20;

#[derive(clap::Args)]
pub struct KernelFilter {
    /// Only kernels whose name contains this; repeat it, or use commas, for more
    #[arg(long, value_name = "TEXT", help_heading = None)]
    kernel: Vec<Names>,
}

impl KernelFilter {
    pub fn parts(&self) -> Vec<String> {
        self.kernel.iter().flat_map(|it| it.0.clone()).collect()
    }
}

/// Limits what is reported of the recording to the kernels that `reporting` names. All are still analyzed.
pub fn narrow(reporting: Reporting, recording: &Recording) -> anyhow::Result<Reporting> {
    let parts = &reporting.kernels;
    let names = || recording.kernels.iter().map(|kernel| &kernel.name);
    ensure!(
        parts.is_empty() || names().any(|name| reader::is_selected(parts, name)),
        no_match(
            parts,
            names(),
            "the recording has no kernel that synchronizes"
        )
    );
    Ok(Reporting {
        only_those_kernels: true,
        ..reporting
    })
}

pub fn no_match<'k>(
    parts: &[String],
    kernels: impl IntoIterator<Item = &'k String>,
    if_none: &str,
) -> anyhow::Error {
    let parts = parts.join("` or `");
    let mut text = format!("no kernel's name contains `{parts}`");
    let names = BTreeSet::from_iter(kernels.into_iter().map(|it| printable(&kernel_name(it))));
    if names.is_empty() {
        return anyhow!("{text}: {if_none}");
    }
    text += ". Give --kernel a part of one of these:";
    let listed = names.iter().take(KERNELS_LISTED);
    text.extend(listed.map(|name| format!("\n  {name}")));
    if let Some(more @ 1..) = names.len().checked_sub(KERNELS_LISTED) {
        text += &format!("\n  and {more} more");
    }
    anyhow!(text)
}
