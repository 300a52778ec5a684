//! Gives each name in a function its meaning. Registers and labels repeat in nested scopes.

use super::declaration::{Declaration, StateSpace};
use super::module::Module;
use std::collections::HashMap;

/// An index into [`super::body::Body::symbols`].
pub type SymbolId = usize;

#[derive(Clone, Debug)]
pub struct Symbol {
    pub name: String,
    pub kind: SymbolKind,
}

impl Symbol {
    /// Whether it is a special register whose name starts with one of these.
    pub fn is_special(&self, stems: &[&str]) -> bool {
        self.kind == SymbolKind::Other && stems.iter().any(|stem| self.name.starts_with(stem))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SymbolKind {
    Register {
        bits: u32,
    },
    /// Declared by the function or its header.
    Variable(StateSpace),
    Label {
        statement: usize,
    },
    ModuleVariable(usize),
    Function(usize),
    /// A special register such as `%tid.x`, the sink `_`, or a name that nothing declares.
    Other,
}

struct Declared {
    kind: SymbolKind,
    /// The first statement that sees it.
    from: usize,
    numbered: u32,
}

#[derive(Default)]
struct Scope {
    parent: Option<usize>,
    names: HashMap<String, Declared>,
    /// By the prefix of their names.
    numbered: HashMap<String, Declared>,
}

pub struct Scopes<'a> {
    module: &'a Module,
    scopes: Vec<Scope>,
    ids: HashMap<(Option<usize>, &'a str), SymbolId>,
    pub symbols: Vec<Symbol>,
}

impl<'a> Scopes<'a> {
    pub const FUNCTION: usize = 0;

    pub fn new(module: &'a Module) -> Scopes<'a> {
        Scopes {
            module,
            scopes: vec![Scope::default()],
            ids: HashMap::new(),
            symbols: Vec::new(),
        }
    }

    pub fn open(&mut self, parent: usize) -> usize {
        self.scopes.push(Scope {
            parent: Some(parent),
            ..Scope::default()
        });
        self.scopes.len() - 1
    }

    pub fn declare(&mut self, scope: usize, from: usize, declaration: &Declaration) {
        let declared = Declared {
            kind: match declaration.space {
                StateSpace::Register => SymbolKind::Register {
                    bits: declaration.bits,
                },
                space => SymbolKind::Variable(space),
            },
            from,
            numbered: declaration.numbered.unwrap_or(0),
        };
        let scope = &mut self.scopes[scope];
        let table = match declaration.numbered {
            Some(_) => &mut scope.numbered,
            None => &mut scope.names,
        };
        table.insert(declaration.name.clone(), declared);
    }

    /// False if the scope has that name already.
    pub fn declare_label(&mut self, scope: usize, statement: usize, name: &str) -> bool {
        let label = Declared {
            kind: SymbolKind::Label { statement },
            from: 0,
            numbered: 0,
        };
        let names = &mut self.scopes[scope].names;
        names.insert(name.into(), label).is_none()
    }

    /// The symbol that `word` names in a statement. All declarations must have been made.
    pub fn resolve(&mut self, scope: usize, statement: usize, word: &'a str) -> SymbolId {
        let name = word.split('.').next().unwrap_or(word);
        let (key, kind) = match self.find(scope, statement, name) {
            Some((scope, kind)) => ((Some(scope), name), kind),
            None => {
                let kind = (self.module.variable(name).map(SymbolKind::ModuleVariable))
                    .or_else(|| self.module.function(name).map(SymbolKind::Function));
                ((None, word), kind.unwrap_or(SymbolKind::Other))
            }
        };
        *self.ids.entry(key).or_insert_with(|| {
            let name = key.1.into();
            self.symbols.push(Symbol { name, kind });
            self.symbols.len() - 1
        })
    }

    pub fn find(&self, scope: usize, statement: usize, name: &str) -> Option<(usize, SymbolKind)> {
        let stem = name.trim_end_matches(|c: char| c.is_ascii_digit()).len();
        let stem = stem.max(name.len().saturating_sub(10));
        let mut chain = std::iter::successors(Some(scope), |&inner| self.scopes[inner].parent);
        chain.find_map(|index| {
            let scope = &self.scopes[index];
            let numbered = || {
                (stem..name.len()).find_map(|split| {
                    let declared = scope.numbered.get(&name[..split])?;
                    (name[split..].parse::<u32>().ok()? < declared.numbered).then_some(declared)
                })
            };
            let declared = scope.names.get(name).or_else(numbered)?;
            (declared.from <= statement).then_some((index, declared.kind))
        })
    }
}
