//! Single PTX statements, compiled and read back from the machine code.

use crate::toolchain::{Compiled, read_ptx, read_sass};
use scope_advice_core::code::sass;
use scope_advice_core::model::{Barrier, Kernel, Op, Site, Space, Strength};
use std::collections::BTreeSet;

const TABLE: &str = include_str!("lowering.txt");

struct Row {
    statements: &'static str,
    /// What the machine code reads as, where that is not what was written.
    without_lines: Option<&'static str>,
    with_lines: Option<&'static str>,
}

fn rows(arch: u32) -> Vec<Row> {
    let lines = TABLE
        .lines()
        .filter(|line| !line.is_empty() && !line.starts_with('#'));
    let row = |line: &'static str| {
        let mut cells = line.split('|').map(str::trim);
        let (oldest, newest) = cells.next()?.split_once('-')?;
        let applies =
            (oldest.parse().unwrap()..=newest.parse().unwrap_or(u32::MAX)).contains(&arch);
        applies.then(|| Row {
            statements: cells.next().unwrap(),
            without_lines: cells.next(),
            with_lines: cells.next(),
        })
    };
    lines.filter_map(row).collect()
}

fn module(arch: &str, rows: &[Row]) -> String {
    let mut text =
        format!(".version 9.0\n.target sm_{arch}\n.address_size 64\n.file 1 \"table.cu\"\n");
    for (index, row) in rows.iter().enumerate() {
        let statements = row.statements.replace("; ", ";\n");
        text += &format!(
            ".visible .entry k{index}(.param .u64 data, .param .u64 flag) {{
            .reg .b32 %r; .reg .b64 %d, %f; .reg .pred %p; .shared .align 16 .b64 s[2];
            .loc 1 1 0
            ld.param.u64 %d, [data];
            ld.param.u64 %f, [flag];
            mov.u32 %r, %tid.x;
            setp.eq.u32 %p, %r, 3;
            st.global.u16 [%d], %r;
            {statements};
            selp.b32 %r, %r, 7, %p;
            st.global.u16 [%d + 4], %r;
            ret;
            }}\n"
        );
    }
    text
}

fn describe(site: &Site) -> Option<String> {
    Some(match &site.op {
        Op::Flow | Op::Exit | Op::WaitForGrid => return None,
        // The stores around each row.
        Op::Access(access) if access.width == Some(2) => return None,
        Op::Access(access) => {
            let strength = match access.strength {
                Strength::Scoped(semantics) => format!("{}.{}", semantics.order, semantics.scope),
                other => format!("{other:?}"),
            };
            let space = if access.space == Space::Shared {
                ".shared"
            } else {
                ""
            };
            format!("{:?}.{strength}{space}", access.kind).to_lowercase()
        }
        Op::Fence(semantics) => format!("fence.{}.{}", semantics.order, semantics.scope),
        Op::ProxyFence(_) => "proxy".into(),
        Op::Opaque(_) => "opaque".into(),
        Op::Barrier(Barrier::Warp(_)) => "warp".into(),
        Op::Barrier(Barrier::Block {
            id,
            whole_block,
            waits,
            ..
        }) => {
            let id = id.map_or("any".into(), |id| id.to_string());
            format!(
                "{}.{id}{}",
                if *waits { "sync" } else { "arrive" },
                if *whole_block { "" } else { ".part" }
            )
        }
        Op::Barrier(Barrier::Mbarrier { semantics, .. }) => {
            format!("mbarrier.{}.{}", semantics.order, semantics.scope)
        }
        Op::Barrier(Barrier::Cluster { order, .. }) => format!("cluster.{order}"),
    })
}

/// The kinds of site in a kernel, sorted.
fn reading(kernel: &Kernel) -> String {
    let kinds: BTreeSet<_> = kernel.graph.sites.iter().filter_map(describe).collect();
    Vec::from_iter(kinds).join(" ")
}

fn check(arch: &str) {
    let rows = rows(arch.trim_end_matches('a').parse().unwrap());
    let compiled = Compiled::from_ptx(&module(arch, &rows), arch);
    let written = read_ptx(&compiled.ptx());
    assert_eq!(written.len(), rows.len());
    let mut faults = Vec::new();
    for (has_lines, cubin) in [
        (true, compiled.cubin("-lineinfo")),
        (false, compiled.without_lines().cubin("")),
    ] {
        for ((row, written), found) in rows.iter().zip(&written).zip(read_sass(&cubin, &written)) {
            let other = if has_lines {
                row.with_lines
            } else {
                row.without_lines
            };
            let context = format!("{} (lines: {has_lines})", row.statements);
            let expected = other.map_or(reading(written), String::from);
            if reading(&found) != expected {
                faults.push(format!(
                    "{context} reads as `{}`, not `{expected}`",
                    reading(&found)
                ));
            }
            let is_scoped = |site: &Site| {
                site.op.semantics().is_some() && !site.origin.instruction.contains("ATOMS")
            };
            if found.graph.sites.iter().any(is_scoped)
                && !sass::may_synchronize(&cubin, &found.name).unwrap()
            {
                faults.push(format!("{context} is passed over"));
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn sm_75() {
    check("75");
}

#[test]
fn sm_86() {
    check("86");
}

#[test]
fn sm_90() {
    check("90a");
}

#[test]
fn sm_120() {
    check("120");
}
