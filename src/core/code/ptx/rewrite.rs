//! A kernel with advice applied to its PTX, in a module of its own, for `verify` to time.
//!
//! An operation never ends up weaker than its edit says. Where the target lacks the form that is
//! asked for, it gets the next stronger one.

use super::Error;
use super::dataflow::Point;
use super::extract::{self, Editor, Header};
use super::isa::is_scope_or_order;
use super::kernel::KernelCode;
use super::replacement::Replacement;
use super::syntax::{Instruction, Module};
use crate::model::{
    Edit, Landing, ONE_WAY_FENCES_VERSION, Order, Rework, Scope, Semantics, SiteId, SiteKind,
    has_one_way_fences,
};
use crate::verify;
use std::collections::{BTreeSet, HashMap, HashSet};

/// With no edits, this is the baseline: the same code, compiled the same way. `newest_version` is the
/// newest `.version` that the driver loads.
pub fn build(
    module: &Module,
    code: &KernelCode,
    edits: &[verify::Edit],
    own_variables: &[String],
    newest_version: u32,
    max_registers: Option<u32>,
) -> Result<Replacement, Error> {
    let (edits, added) = carry_out_moves(code, edits);
    let mut rewriter = Rewriter {
        wanted: by_statement(code, &edits)?,
        added,
        arch: module.arch,
        version: module.version,
        has_one_way_fences: has_one_way_fences(module.arch, Some(newest_version)),
    };
    extract::extract(
        module,
        code,
        own_variables,
        newest_version,
        max_registers,
        &mut rewriter,
    )
}

/// A routine, and a statement in it.
type Statement = (usize, usize);
/// Fences to put before a branch, each for the threads whose guard has this value.
type Added = HashMap<Statement, BTreeSet<(bool, Semantics)>>;

fn statement_at(code: &KernelCode, point: Point) -> Statement {
    (code.program.frames[point.frame].routine, point.statement)
}

/// What is left in each old place, and the new fences. A fence that cannot move stays, as weak as it can be there.
fn carry_out_moves(code: &KernelCode, edits: &[verify::Edit]) -> (Vec<(SiteId, Edit)>, Added) {
    let mut added = Added::new();
    let left = edits.iter().map(|edit| {
        let (Some(to), Some(how)) = (edit.to, edit.rework) else {
            return (edit.site, edit.to.map_or(Edit::Remove, Edit::Set));
        };
        let way = |landing: &Landing| {
            let &(point, if_true) = code.branches.get(&landing.branch)?;
            Some((statement_at(code, point), landing.way == if_true))
        };
        let ways = Option::<Vec<_>>::from_iter(edit.landings.iter().map(way)).unwrap_or_default();
        for &(branch, guard) in &ways {
            added.entry(branch).or_default().insert((guard, to));
        }
        let left = match how {
            Rework::ToSignal { in_place, .. } if ways.is_empty() => Edit::Set(in_place),
            Rework::AfterLoop if ways.is_empty() => Edit::Set(to),
            Rework::ToSignal {
                leaves_block_fence: true,
                ..
            } => Edit::Set(Semantics {
                scope: Scope::Block,
                order: Order::Sc,
            }),
            Rework::ToSignal { .. } | Rework::AfterLoop => Edit::Remove,
            _ => Edit::Rework(to, how),
        };
        (edit.site, left)
    });
    (left.collect(), added)
}

/// What each edited statement must still give: all that any of its sites needs.
fn by_statement(
    code: &KernelCode,
    edits: &[(SiteId, Edit)],
) -> Result<HashMap<Statement, Edit>, Error> {
    let written = |site: SiteId| {
        let op = &code.graph.sites.get(site.index())?.op;
        op.as_written().filter(|_| code.graph.is_scoped(site))
    };
    let mut by_site = HashMap::<_, Vec<_>>::new();
    for &(site, edit) in edits {
        let problem = match written(site) {
            None => Some("is for no fence, atomic or ordered access"),
            Some((SiteKind::Fence | SiteKind::ProxyFence, _)) => None,
            Some(_) => (edit == Edit::Remove).then_some("removes an access"),
        };
        if let Some(problem) = problem {
            let reason = format!("the edit of site {} {problem}", site.0);
            return Err(Error::Unsupported(reason));
        }
        by_site.entry(site).or_default().push(edit);
    }
    let (mut needs, mut edited) = (HashMap::<_, Vec<_>>::new(), HashSet::new());
    for (&point, sites) in &code.sites_at {
        let key = statement_at(code, point);
        for &site in sites {
            let kept = written(site).map(|(_, semantics)| Edit::Set(semantics));
            match by_site.get(&site) {
                Some(own) => {
                    edited.insert(key);
                    needs.entry(key).or_default().extend(own);
                }
                None => needs.entry(key).or_default().extend(kept),
            }
        }
    }
    let joined = edited.into_iter().filter_map(|key| {
        let mut all = needs[&key].iter().copied();
        Some((key, all.try_fold(Edit::Remove, stronger)?))
    });
    Ok(joined.collect())
}

/// `None` if only the instruction as it is gives both.
fn stronger(first: Edit, second: Edit) -> Option<Edit> {
    match (first, second) {
        _ if first.includes(second) => Some(first),
        _ if second.includes(first) => Some(second),
        (Edit::Set(a), Edit::Set(b)) => Some(Edit::Set(Semantics {
            scope: a.scope.max(b.scope),
            order: a.order.join(b.order),
        })),
        _ => None,
    }
}

pub fn relaxed_cluster_arrival(opcode: &str) -> String {
    match opcode.contains(".aligned") {
        true => "barrier.cluster.arrive.relaxed.aligned".into(),
        false => "barrier.cluster.arrive.relaxed".into(),
    }
}

struct Rewriter {
    wanted: HashMap<Statement, Edit>,
    added: Added,
    arch: u32,
    version: u32,
    has_one_way_fences: bool,
}

impl Rewriter {
    fn opcode(&mut self, old: &str, to: Semantics) -> String {
        let (name, qualifiers) = old.split_once('.').unwrap_or((old, ""));
        let scope = match to.scope {
            Scope::Block => "cta",
            Scope::Cluster if self.arch >= 90 => "cluster",
            Scope::Cluster | Scope::Gpu => "gpu",
            Scope::Sys => "sys",
        };
        let (acquires, releases) = (to.order.acquires(), to.order.releases());
        let order = match name {
            "fence" | "membar" if qualifiers.contains("proxy") => return old.into(),
            "barrier" if to.order == Order::Relaxed => return relaxed_cluster_arrival(old),
            "mbarrier" if to.order == Order::Relaxed && !self.has_one_way_fences => {
                return old.into();
            }
            "mbarrier" => {
                if to.order == Order::Relaxed {
                    self.version = self.version.max(ONE_WAY_FENCES_VERSION);
                }
                let mut parts = Vec::from_iter(old.split('.'));
                let Some(at) = parts.iter().position(|it| is_scope_or_order(it)) else {
                    return old.into();
                };
                let new = format!("{}.{scope}", to.order);
                parts.retain(|it| !is_scope_or_order(it));
                parts.insert(at, &new);
                return parts.join(".");
            }
            "fence" | "membar" if self.arch < 70 => {
                return format!("membar.{}", scope.replace("gpu", "gl"));
            }
            "fence" | "membar" if to.order == Order::Sc => return format!("fence.sc.{scope}"),
            "fence" | "membar" if self.has_one_way_fences && acquires != releases => {
                self.version = self.version.max(ONE_WAY_FENCES_VERSION);
                return format!("fence.{}.{scope}", to.order);
            }
            "fence" | "membar" => return format!("fence.acq_rel.{scope}"),
            "ld" => Order::from_halves(acquires, false),
            "st" | "red" => Order::from_halves(false, releases),
            "atom" => Order::from_halves(acquires, releases),
            _ => return old.into(),
        };
        let semantics = match self.arch {
            70.. => format!(".{order}.{scope}"),
            60.. => format!(".{scope}"),
            _ => String::new(),
        };
        let kept = qualifiers.split('.').filter(|it| !is_scope_or_order(it));
        kept.fold(format!("{name}{semantics}"), |all, it| all + "." + it)
    }
}

impl Editor for Rewriter {
    fn instruction(
        &mut self,
        routine: usize,
        statement: usize,
        mut instruction: Instruction,
        out: &mut String,
    ) {
        let added = self.added.get(&(routine, statement)).cloned();
        for (if_true, to) in added.into_iter().flatten() {
            let guard = instruction
                .guard
                .as_ref()
                .map_or(String::new(), |it| it.prefix(if_true));
            *out += &format!("{guard}{};\n", self.opcode("fence", to));
        }
        let edit = self.wanted.get(&(routine, statement)).copied();
        match edit.map(|it| (it.semantics(), it.rework())) {
            Some((None, _)) => return,
            Some((_, Some(Rework::Space(space)))) => {
                instruction.opcode = format!("fence.proxy.async{}", space.qualifier()).into()
            }
            Some((Some(to), how)) => {
                if how == Some(Rework::BlockFenceBefore) {
                    *out += "fence.acq_rel.cta;\n";
                }
                instruction.opcode = self.opcode(&instruction.opcode, to).into();
            }
            None => {}
        }
        *out += &format!("{instruction}\n");
    }

    fn header(&self, header: &mut Header) {
        header.version = self.version;
    }
}
