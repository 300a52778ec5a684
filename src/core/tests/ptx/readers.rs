//! Which loads may mark whole lines in later launches.

use crate::support::{module, read};
use scope_advice_core::model::{Address, Allocation, ClassId, Group, MemoryKind, Scope, SiteGraph};
use scope_advice_core::shadow::Readers;

const LOAD: u32 = 0;
const STORE: u32 = 1;
const POLL: u32 = 2;
const INPUT: u64 = 0x1000;
const OUTPUT: u64 = 0x2000;

fn graph() -> SiteGraph {
    let body = "ld.global.u32 x, [a]; st.global.u32 [b], x; ld.volatile.global.u32 y, [a];
        fence.sc.gpu;";
    let graph = read(&module("", body)).code.graph;
    assert_eq!(graph.class_count, 3);
    graph
}

fn group(class: u32, base: u64, offset: u64) -> Group {
    Group {
        level: Scope::Gpu,
        classes: vec![ClassId(class)],
        memory: MemoryKind::Device,
        words: 1,
        address: Address(base + offset),
        allocation: Some(Allocation {
            base: Address(base),
            bytes: 0x1000,
            name: String::new(),
        }),
    }
}

fn after(groups: &[Group]) -> u32 {
    let readers = Readers::default();
    readers.learn(&graph(), groups);
    readers.classes()
}

#[test]
fn only_a_plain_load_from_untouched_device_memory_is_a_mere_reader() {
    let (load, store) = (group(LOAD, INPUT, 0), group(STORE, OUTPUT, 0));
    assert_eq!(after(&[load.clone(), store.clone()]), 1 << LOAD);
    assert_eq!(after(&[group(POLL, INPUT, 0)]), 0);
    assert_eq!(after(std::slice::from_ref(&store)), 0, "it never ran");
    assert_eq!(after(&[load.clone(), group(STORE, INPUT, 4)]), 0);
    let managed = Group {
        memory: MemoryKind::Managed,
        ..load.clone()
    };
    assert_eq!(after(&[managed]), 0);
    let in_one_page = [load, store].map(|group| Group {
        allocation: None,
        ..group
    });
    assert_eq!(after(&in_one_page), 0);
}

#[test]
fn a_load_that_once_met_a_write_is_never_one_again() {
    let (readers, graph) = (Readers::default(), graph());
    let apart = [group(LOAD, INPUT, 0), group(STORE, OUTPUT, 0)];
    let in_place = [group(LOAD, INPUT, 0), group(STORE, INPUT, 4)];
    assert_eq!(readers.learn(&graph, &apart), 1 << STORE);
    assert_eq!(readers.learn(&graph, &in_place), 1 << LOAD | 1 << STORE);
    readers.learn(&graph, &apart);
    assert_eq!(readers.classes(), 0);
}
