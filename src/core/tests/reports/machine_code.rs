//! Advice that is said to change no machine code, against `ptxas`.

use super::project::{Project, output_of};
use super::sample::{FILE, PLAIN, Sample, line};
use super::{advise, at, needed};
use object::{Object, ObjectSection};
use scope_advice_core::code::ptx;
use scope_advice_core::config::{self, FailOn, Format};
use scope_advice_core::model::*;
use scope_advice_core::report::machine_code;
use std::process::Command;

/// The kernels for each scope and order of one statement, which has `*` in their place.
fn compiled(statement: &str, orders: &[Order]) -> Vec<(Semantics, Kernel, Vec<u8>)> {
    let forms = Scope::ALL.map(|scope| orders.iter().map(move |&order| at(order, scope)));
    let forms = Vec::from_iter(forms.into_iter().flatten());
    let mut text = ".version 8.8\n.target sm_90\n.address_size 64\n".to_owned();
    for (index, form) in forms.iter().enumerate() {
        let qualifiers = format!("{}.{}", form.order, form.scope).replace("block", "cta");
        text += &format!(
            ".entry k{index}(.param .u64 a, .param .u64 b) {{ .reg .b64 %f, %d; .reg .b32 %r, %s;
            ld.param.u64 %f, [a]; ld.param.u64 %d, [b]; ld.global.u32 %r, [%d]; st.global.u32 [%d+4], %r;
            {};
            ld.global.u32 %s, [%d+8]; add.u32 %r, %r, %s; st.global.u32 [%d+12], %r; ret; }}\n",
            statement.replace('*', &qualifiers)
        );
    }
    let project = Project::new();
    let mut ptxas = Command::new(config::toolkit_program("ptxas").unwrap_or("ptxas".into()));
    ptxas.args(["-arch=sm_90", "-o", "k.cubin"]);
    output_of((ptxas.arg(project.write("k.ptx", &text))).current_dir(&project.root));
    let cubin = std::fs::read(project.root.join("k.cubin")).unwrap();
    let cubin = object::File::parse(&*cubin).unwrap();
    let module = ptx::Module::parse(&text).unwrap();
    let one = |(index, form)| {
        let kernel = module.read_kernel(&format!("k{index}")).unwrap();
        let code = cubin.section_by_name(&format!(".text.k{index}")).unwrap();
        (form, kernel.to_kernel(), code.data().unwrap().to_vec())
    };
    forms.into_iter().enumerate().map(one).collect()
}

#[test]
fn the_machine_code_stays_the_same_exactly_where_that_is_said() {
    use Order::*;
    let of_atomics = &[Relaxed, Acquire, Release, AcqRel][..];
    #[rustfmt::skip]
    let statements = [
        (SiteKind::Fence, "fence.*", &[Acquire, Release, AcqRel, Sc][..]),
        (SiteKind::Load, "ld.*.global.u32 %r, [%f]", &[Relaxed, Acquire]),
        (SiteKind::Load, "ld.*.shared.u32 %r, [%f]", &[Relaxed, Acquire]),
        (SiteKind::Store, "st.*.u32 [%f], %r", &[Relaxed, Release]),
        (SiteKind::Store, "st.*.shared.u32 [%f], %r", &[Relaxed, Release]),
        (SiteKind::Atomic, "atom.*.global.exch.b32 %r, [%f], %r", of_atomics),
        (SiteKind::Atomic, "atom.*.shared.exch.b32 %r, [%f], %r", of_atomics),
    ];
    for (kind, statement, orders) in statements {
        let forms = compiled(statement, orders);
        for (from, kernel, before) in &forms {
            let site = kernel.graph.scoped_sites().next().unwrap().0;
            let recording = Recording {
                kernels: vec![kernel.clone()],
                ..Recording::default()
            };
            let mut verdict = needed(line(FILE, 1), kind, *from);
            verdict.copies.push(SiteRef { kernel: 0, site });
            for (to, _, after) in &forms {
                let advice = Advice::new(Confidence::Safe, *from, Edit::Set(*to));
                let changes = machine_code::changes(&recording, &verdict, &advice);
                assert_eq!(changes, before != after, "{statement}: {from:?}, {to:?}");
            }
        }
    }
}

#[test]
fn such_advice_is_folded_and_never_fails() {
    for (arch, fails) in [(80, false), (90, true)] {
        let mut sample = Sample::empty(&PLAIN);
        sample.recording.runs.clear();
        sample.recording.kernels[0].arch = arch;
        let [from, to] = [Order::AcqRel, Order::Release].map(|order| at(order, Scope::Gpu));
        let fence = sample.add(line(FILE, 3), SiteKind::Fence, from);
        fence.evidence = Evidence::default();
        advise(fence, Confidence::Safe, Some(to), 0);
        for all in [false, true] {
            sample.options.all = all;
            assert_eq!(sample.report().fails(FailOn::Review), fails);
            let is_shown = sample.render(Format::Text).contains("advice[safe]");
            assert_eq!(is_shown, fails || all);
        }
    }
}
