//! What the line of PTX behind an instruction says, where the cubin carries it.

use crate::code::ptx::{order_named, scope_named, semantics_or};
use crate::model::{Order, Scope, Semantics};

const SYNCHRONIZING: &[&str] = &[
    "atom",
    "bar",
    "barrier",
    "cp",
    "fence",
    "ld",
    "ldu",
    "mbarrier",
    "membar",
    "red",
    "st",
    "tensormap",
];

/// The opcode of a PTX statement that touches memory or synchronizes.
#[derive(Clone, Copy, Debug)]
pub struct Hint<'a>(&'a str);

impl<'a> Hint<'a> {
    /// `None` unless the line has exactly one such statement: inline PTX can put several on a line.
    pub fn of_line(line: &'a str) -> Option<Hint<'a>> {
        let mut hints = Hint::all_of_line(line);
        hints.next().filter(|_| hints.next().is_none())
    }

    pub fn any_orders(line: &str) -> bool {
        Hint::all_of_line(line).any(Hint::orders)
    }

    fn all_of_line(line: &'a str) -> impl Iterator<Item = Hint<'a>> {
        let code = line.split_once("//").map_or(line, |(code, _)| code);
        let is_opcode = |word: &&str| {
            word.split_once('.')
                .is_some_and(|(name, _)| SYNCHRONIZING.contains(&name))
        };
        let opcodes = code.split(';').filter_map(move |statement| {
            statement
                .split([' ', '\t', '{', '}', '[', '%'])
                .find(is_opcode)
                .map(Hint)
        });
        opcodes.filter(|hint| !hint.has_any(&["param", "local", "const"]))
    }

    pub fn name(self) -> &'a str {
        self.0.split('.').next().unwrap_or_default()
    }

    /// `shared` also finds `shared::cluster`.
    pub fn has(self, qualifier: &str) -> bool {
        let mut own = self.0.split('.').skip(1);
        own.any(|own| own == qualifier || own.split("::").next() == Some(qualifier))
    }

    pub fn has_any(self, qualifiers: &[&str]) -> bool {
        qualifiers.iter().any(|qualifier| self.has(qualifier))
    }

    pub fn is_fence(self) -> bool {
        matches!(self.name(), "fence" | "membar")
    }

    /// A fence that orders only some accesses.
    pub fn is_proxy_fence(self) -> bool {
        self.has_any(&["proxy", "cp_fenceproxy", "mbarrier_init", "sync_restrict"])
    }

    /// Whether the statement can be the origin of a `MEMBAR` or a `CCTL.IVALL`.
    pub fn orders(self) -> bool {
        !matches!(self.name(), "ld" | "ldu" | "st" | "atom" | "red")
            || self.order().is_some_and(|order| order != Order::Relaxed)
    }

    pub fn order(self) -> Option<Order> {
        self.0.split('.').find_map(order_named)
    }

    pub fn scope(self) -> Option<Scope> {
        self.0.split('.').find_map(scope_named)
    }

    /// The scope and order as written, or else as given.
    pub fn semantics_or(self, scope: Scope, order: Order) -> Semantics {
        semantics_or(self.0, scope, order)
    }
}
