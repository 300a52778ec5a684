//! Narrows the scope in the type of a libcu++ atomic or semaphore.
//!
//! That changes every use of the type's family. So each use must have been judged, must allow the
//! new scope, and must be in this file. Otherwise the type stays, and the shortfall says why.

use super::atomics::{Atomics, Form, Name, Template, Use, Visibility};
use super::call::Context;
use super::code::Code;
use super::declaration::{Declaration, declares_function};
use super::fix::Fix;
use super::host::{self, CompiledFor};
use super::names::{LIBCU_SCOPES, without_cluster};
use super::operation::{Operation, Via};
use super::{directive, statement};
use crate::fix::shortfall::{Shortfall, TypeObstacle};
use crate::model::{Scope, SiteKind};

/// Brings a use from the scope that it `had` towards the `wanted` one. `used` is `None` if its object
/// was not found.
pub fn narrow(code: &Code, file: &Context, used: Option<&Use>, had: Scope, wanted: Scope) -> Fix {
    let mut fix = Fix::default();
    if wanted == Scope::Cluster && had > wanted {
        fix.shortfalls.push(Shortfall::NoClusterScope("libcu++"));
    }
    let wanted = without_cluster(wanted);
    if wanted >= had {
        return fix;
    }
    let scope = LIBCU_SCOPES.name(wanted);
    let Some(used) = used else {
        fix.shortfalls.push(Shortfall::ScopeInType(scope));
        return fix;
    };
    let family = Family {
        code,
        file,
        atomics: file.atomics,
        spelling: used.spelling,
        scope: had,
    };
    if let Err(obstacle) = family.edit(wanted, &mut fix) {
        let line = code.line_of(file.atomics.spellings[used.spelling].tokens.start);
        fix.shortfalls.push(Shortfall::TypeStays {
            line,
            scope,
            obstacle,
        });
    }
    fix
}

/// The spellings that must stay one type with `spelling`.
struct Family<'f> {
    code: &'f Code,
    file: &'f Context<'f>,
    atomics: &'f Atomics,
    spelling: usize,
    /// The one that it has.
    scope: Scope,
}

impl<'f> Family<'f> {
    fn has(&self, spelling: usize) -> bool {
        self.atomics.are_related(self.spelling, spelling)
    }

    fn names(&self) -> impl Iterator<Item = &'f Name> {
        self.atomics.names.iter().filter(|it| self.has(it.spelling))
    }

    /// Such a type is part of its one call, and changes only where that does. So a fence that is
    /// written out for the call asks nothing of it.
    fn is_temporary(&self) -> bool {
        self.names().next().is_none() && self.atomics.family(self.spelling).count() == 1
    }

    /// An error may come with edits, to a scope between the old and the wanted one.
    fn edit(&self, wanted: Scope, fix: &mut Fix) -> Result<(), TypeObstacle> {
        self.check_spellings()?;
        self.check_names()?;
        let (needed, line) = self.needed()?;
        let given = without_cluster(needed).max(wanted);
        if given < self.scope {
            let mut edits = Vec::new();
            for spelling in self.atomics.family(self.spelling) {
                let line = self.code.line_of(spelling.tokens.start);
                let own = spelling.with_scope(self.code, given);
                edits.extend(own.ok_or(TypeObstacle::NoLiteral(line))?);
            }
            if !self.is_temporary() {
                fix.for_all_targets.clone_from(&edits);
            }
            fix.edits = edits;
        }
        match given > wanted {
            true => Err(TypeObstacle::Needs(line, given)),
            false => Ok(()),
        }
    }

    fn check_spellings(&self) -> Result<(), TypeObstacle> {
        let (code, atomics) = (self.code, self.atomics);
        let template = atomics.spellings[self.spelling].template;
        let is_constructed = atomics.constructed.iter().any(|&it| self.has(it));
        for spelling in atomics.family(self.spelling) {
            let line = code.line_of(spelling.tokens.start);
            if spelling.scope.is_none() {
                return Err(TypeObstacle::NoLiteral(line));
            } else if (spelling.scope, spelling.template) != (Some(self.scope), template) {
                return Err(TypeObstacle::NotFollowed(line));
            } else if spelling.is_std && template == Template::Atomic && is_constructed {
                return Err(TypeObstacle::ZeroesItself);
            }
        }
        let launches = |&&(_, allocator): &&(usize, usize)| {
            let mut files = self.file.program.other_files.iter().chain([&code]);
            files.any(|file| launches_kernel(file, code.word(allocator)))
        };
        let allocators = atomics.allocators.iter().filter(launches);
        let mut doubts = atomics.doubts.iter().chain(allocators);
        match doubts.find(|it| self.has(it.0)) {
            Some(&(_, token)) => Err(TypeObstacle::NotFollowed(code.line_of(token))),
            None => Ok(()),
        }
    }

    /// No macro and no other file may reach the type.
    fn check_names(&self) -> Result<(), TypeObstacle> {
        let (code, program) = (self.code, self.file.program);
        for name in self.names() {
            let word = code.word(name.token);
            if let Some(line) = directive::line_of_macro_with(code, word) {
                return Err(TypeObstacle::NotFollowed(line));
            }
            let is_open = match name.visibility {
                Visibility::Local(_) => continue,
                _ if program.is_header => !is_private(code, name),
                Visibility::Linked => may_be_declared_elsewhere(code),
                _ => false,
            };
            let is_member = name.visibility == Visibility::Member;
            let mut others = program.other_files.iter();
            if is_open || others.any(|other| may_name(code, other, word, is_member)) {
                return Err(TypeObstacle::OtherFiles(word.into()));
            }
        }
        // A structured binding gives a member another name.
        let binds = |&at: &usize| {
            let mut before = (0..at).rev().map(|it| code.word(it));
            before.find(|word| *word != "&") == Some("auto")
        };
        if self.names().any(|it| it.visibility == Visibility::Member)
            && let Some(at) = code.mentions("[").find(binds)
        {
            return Err(TypeObstacle::NotFollowed(code.line_of(at)));
        }
        Ok(())
    }

    /// The widest scope that the uses need, and a line that needs it.
    fn needed(&self) -> Result<(Scope, u32), TypeObstacle> {
        let uses = Vec::from_iter(self.atomics.uses.iter().filter(|it| self.has(it.spelling)));
        uses.iter().try_for_each(|used| self.check_judged(used))?;
        let mut widest = (Scope::Block, 0);
        for (&line, operations) in self.file.operations {
            let is_used = uses.iter().any(|it| it.lines.contains(&line));
            for operation in operations.iter().filter(|it| self.is_alike(it)) {
                let counts = match is_used {
                    true => operation.kind != SiteKind::Fence || !self.is_temporary(),
                    false => self.may_be_hidden_use(line, operation),
                };
                let scope = operation.edit.scope().filter(|_| counts);
                if let Some(scope) = scope.filter(|&it| it > widest.0) {
                    widest = (scope, line);
                }
            }
        }
        Ok(widest)
    }

    /// One verdict may stand for a use and for a library call beside it.
    fn is_alike(&self, operation: &Operation) -> bool {
        operation.via >= Via::Libcu && operation.from.scope == self.scope
    }

    fn check_judged(&self, used: &Use) -> Result<(), TypeObstacle> {
        let (code, atomics, line) = (self.code, self.atomics, *used.lines.start());
        let value = &atomics.spellings[used.spelling].value;
        if host::compiled_for(code, used.mention, self.file.program.defined) != CompiledFor::Gpu {
            return Err(TypeObstacle::HostUse(line));
        }
        let mut is_judged = false;
        for (&line, operations) in self.file.operations.range(used.lines.clone()) {
            for operation in operations
                .iter()
                .filter(|it| atomics.may_emit(code, used, it))
            {
                let uses = atomics.uses_on(line);
                let uses = uses.filter(|it| atomics.may_emit(code, it, operation));
                let calls = (self.file.matching_calls)(line, operation);
                // Of two uses, one may not have been compiled, or may not be a load at all.
                if uses.count().max(calls) > 1
                    && (statement::branches(code, line) || used.expression.form == Form::Conversion)
                {
                    return Err(TypeObstacle::NotJudged(line));
                }
                is_judged = true;
            }
        }
        // libcu++ adds to a pointer at system scope, whatever the type says.
        let is_arithmetic = match used.expression.form {
            Form::Member(name) => code.word(name).starts_with("fetch_"),
            _ => used.expression.form.kind(code) == SiteKind::Atomic,
        };
        if is_arithmetic && code.word_before(value.end) == "*" {
            return Err(TypeObstacle::PointerArithmetic(line));
        }
        is_judged.then_some(()).ok_or(TypeObstacle::NotJudged(line))
    }

    /// An access that no known object explains may be a use through a header's macro, or a template.
    fn may_be_hidden_use(&self, line: u32, operation: &Operation) -> bool {
        let (code, atomics) = (self.code, self.atomics);
        let reaches = |name: &Name| match &name.visibility {
            Visibility::Local(tokens) => {
                (code.line_of(tokens.start)..=code.line_of(tokens.end - 1)).contains(&line)
                    && (self.file.matching_calls)(line, operation) == 0
            }
            _ => true,
        };
        operation.kind != SiteKind::Fence
            && operation.via == atomics.via(self.spelling)
            && atomics.uses_on(line).next().is_none()
            && self.names().any(reaches)
    }
}

/// Whether the file defines a function of this name that launches a kernel.
fn launches_kernel(code: &Code, function: &str) -> bool {
    let is_defined = |&at: &usize| declares_function(code, at);
    let body = |name: usize| {
        let open = code.partner(name + 1)? + 1;
        let close = code.partner(open)?;
        Some(code.span_of(&(open.min(close)..close + 1)))
    };
    let mut bodies = code.mentions(function).filter(is_defined).filter_map(body);
    bodies.any(|bytes| code.text[bytes].contains("<<<"))
}

/// Whether `other`, or one of its macros that `code` uses, may mean what `code` names so.
fn may_name(code: &Code, other: &Code, word: &str, is_member: bool) -> bool {
    let means = |at: usize| match is_member {
        true => matches!(other.word_before(at), "." | "->" | "::"),
        false => !Declaration::of(other, at).is_some_and(|it| it.is_local()),
    };
    let is_used = |name| code.mentions(name).next().is_some();
    other.mentions(word).any(means)
        || directive::macros(other)
            .any(|(name, body)| directive::words(body).any(|it| it == word) && is_used(name))
}

/// Whether the file is a part of a larger program, with a header that may declare what it defines.
fn may_be_declared_elsewhere(code: &Code) -> bool {
    let is_own_header =
        |span| matches!(code.directive(span), ("include", path) if path.starts_with('"'));
    let is_main = |at| declares_function(code, at);
    code.directives.iter().any(is_own_header) && !code.mentions("main").any(is_main)
}

/// Whether it is private to a class that has no friend, and defines its functions in its body.
fn is_private(code: &Code, name: &Name) -> bool {
    let Some(open) = code.parent(name.token) else {
        return false;
    };
    let body = open + 1..code.partner(open).unwrap_or(open);
    let own = Vec::from_iter(body.filter(|&at| code.parent(at) == Some(open)));
    let earlier = own.iter().rev().filter(|&&at| at < name.token);
    let mut earlier = earlier.map(|&at| code.word(at));
    let label = earlier.find(|word| matches!(*word, "public" | "protected" | "private"));
    let is_class = statement::header(code, open)
        .any(|at| code.word(at) == "class" && !matches!(code.word_before(at), "<" | ","));
    let leads_outside = |&at: &usize| match code.word(at) {
        "friend" => true,
        "struct" | "class" => code.word(at + 2) == ";",
        ";" => [")", "const", "noexcept", "override"].contains(&code.word_before(at)),
        _ => false,
    };
    label.map_or(is_class, |it| it == "private") && !own.iter().any(leads_outside)
}
