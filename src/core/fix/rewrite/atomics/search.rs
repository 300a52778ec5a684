//! Follows each object to its mentions, and each parameter to the calls of its function.

use super::found::{Atomics, Expression, Name, Use};
use super::object::{Role, Value};
use super::spelling::{Spelling, Template};
use super::visibility::{Visibility, initializes, visibility};
use crate::fix::rewrite::code::Code;
use crate::fix::rewrite::declaration::{Declaration, declares_function};
use crate::fix::rewrite::expression::{self, operator_before};
use crate::fix::rewrite::statement;
use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

/// A variable, a member or a parameter.
#[derive(Clone)]
struct Object {
    spelling: usize,
    depth: u32,
    visibility: Visibility,
}

/// An initializer, an argument or the right side of an assignment, which an object receives.
pub struct Slot {
    pub spelling: usize,
    pub tokens: Range<usize>,
    /// Only a value of the same type fits.
    pub is_typed: bool,
}

pub struct Search<'c> {
    pub code: &'c Code,
    /// The tokens of each name.
    mentions: HashMap<&'c str, Vec<usize>>,
    pub found: Atomics,
    /// By the token of the name.
    objects: BTreeMap<usize, Object>,
    unvisited: Vec<usize>,
    /// The spelling and depth that each mention of a type or an object was given.
    pub visited: HashMap<usize, (usize, u32)>,
    pub slots: Vec<Slot>,
    /// Each with its spelling and its mention.
    pub passed: Vec<(usize, usize, Value)>,
    /// The spelling of each parameter, by its first token.
    pub parameters: HashMap<usize, usize>,
    /// Spellings, each with the same parameter in another declaration of its function.
    pub redeclared: Vec<(usize, usize)>,
    /// The spellings of members that a braced list can give a value, without naming them.
    pub aggregated: Vec<usize>,
}

impl<'c> Search<'c> {
    pub fn new(code: &'c Code, spellings: Vec<Spelling>) -> Self {
        let mut mentions: HashMap<_, Vec<_>> = HashMap::new();
        for at in code.tokens().filter(|&at| code.is_name(at)) {
            mentions.entry(code.word(at)).or_default().push(at);
        }
        Search {
            code,
            mentions,
            found: Atomics {
                families: (0..spellings.len()).collect(),
                spellings,
                ..Atomics::default()
            },
            objects: BTreeMap::new(),
            unvisited: Vec::new(),
            visited: HashMap::new(),
            slots: Vec::new(),
            passed: Vec::new(),
            parameters: HashMap::new(),
            redeclared: Vec::new(),
            aggregated: Vec::new(),
        }
    }

    /// Those that are declared on the way too.
    pub fn visit_objects(&mut self) {
        while let Some(name) = self.unvisited.pop() {
            self.visit_object(name);
        }
    }

    pub fn doubt(&mut self, spelling: usize, token: usize) {
        let last = self.code.tokens().end - 1;
        self.found.doubts.push((spelling, token.min(last)));
    }

    pub fn relate(&mut self, one: usize, other: usize) {
        let families = &mut self.found.families;
        let (old, new) = (families[one], families[other]);
        (families.iter_mut().filter(|it| **it == old)).for_each(|it| *it = new);
    }

    pub fn slot(&mut self, spelling: usize, tokens: Range<usize>, is_typed: bool) {
        self.slots.push(Slot {
            spelling,
            tokens,
            is_typed,
        });
    }

    pub fn name(&mut self, spelling: usize, token: usize, visibility: Visibility) {
        self.found.names.push(Name {
            spelling,
            token,
            visibility,
        });
    }

    /// The other tokens with this name that can see it.
    pub fn mentions_of(&self, name: usize, visibility: &Visibility) -> Vec<usize> {
        let sees = |at: &usize| match visibility {
            Visibility::Local(tokens) => tokens.contains(at),
            _ => true,
        };
        let all = self.mentions[self.code.word(name)].iter().copied();
        all.filter(|at| *at != name && sees(at)).collect()
    }

    /// A mention that two declarations claim ties their types together.
    pub fn is_first_visit(&mut self, token: usize, spelling: usize, depth: u32) -> bool {
        let Some((other, other_depth)) = self.visited.insert(token, (spelling, depth)) else {
            return true;
        };
        self.relate(other, spelling);
        if other_depth != depth {
            self.doubt(spelling, token);
            self.found.ambiguous.insert(self.code.word(token).into());
        }
        false
    }

    pub fn declare(&mut self, spelling: usize, name: usize, depth: u32) {
        let (code, visibility) = (self.code, visibility(self.code, name));
        let has = |word| statement::header_has(code, name, word);
        if has("extern") && !has("__shared__") {
            self.doubt(spelling, name);
        }
        if self.is_first_visit(name, spelling, depth) {
            self.name(spelling, name, visibility.clone());
            let object = Object {
                spelling,
                depth,
                visibility,
            };
            self.objects.insert(name, object);
            self.unvisited.push(name);
        }
    }

    /// Every call of the function must pass the same type for the parameter that holds `token`.
    pub fn parameter(&mut self, spelling: usize, open: usize, token: usize) -> Option<()> {
        let code = self.code;
        let function = open.checked_sub(1).filter(|&at| code.is_name(at))?;
        let parameters = expression::list(code, open);
        let index = parameters.iter().position(|it| it.contains(&token))?;
        self.parameters.insert(parameters[index].start, spelling);
        let visibility = match visibility(code, function) {
            Visibility::Local(_) => return None,
            visibility => visibility,
        };
        let mut qualifiers = (code.partner(open)? + 1..).take_while(|&at| code.is_name(at));
        if qualifiers.any(|at| matches!(code.word(at), "override" | "final")) {
            return None;
        }
        let mut is_called = false;
        for at in self.mentions_of(function, &visibility) {
            if Declaration::of(code, at).is_some_and(|it| it.is_local()) {
                continue;
            }
            let list = expression::list_after(code, at).map(|open| expression::list(code, open));
            match list.and_then(|list| list.get(index).cloned()) {
                None => self.doubt(spelling, at),
                Some(other) if declares_function(code, at) => {
                    self.redeclared.push((spelling, other.start));
                }
                Some(argument) => {
                    is_called = true;
                    self.slot(spelling, argument, true);
                }
            }
        }
        self.name(spelling, function, visibility);
        // A function that nothing here calls is called from elsewhere.
        is_called.then_some(())
    }

    fn visit_object(&mut self, name: usize) {
        let (code, object) = (self.code, self.objects[&name].clone());
        let spelling = object.spelling;
        for at in self.mentions_of(name, &object.visibility) {
            if self.objects.contains_key(&at) || !self.may_mean(at, name, &object.visibility) {
                continue;
            }
            if Declaration::of(code, at).is_some_and(|it| it.name == at) && !initializes(code, at) {
                self.found.ambiguous.insert(code.word(at).into());
            } else if !self.is_first_visit(at, spelling, object.depth) {
                continue;
            } else if initializes(code, at) {
                let declared = Declaration::of(code, name);
                let binds = declared.is_none_or(|it| it.is_pointer() || it.has("&"));
                if binds || self.found.spellings[spelling].template == Template::AtomicRef {
                    self.slot(spelling, at + 2..code.partner(at + 1).unwrap_or(at), binds);
                }
            } else if let Some(start) = expression::receiver_start(code, at + 1) {
                let (tokens, depth) = (start..at + 1, object.depth);
                self.visit_value(spelling, at, Value { tokens, depth });
            } else {
                self.doubt(spelling, at);
            }
        }
    }

    /// Whether the token may stand for the object that is declared at `name`.
    fn may_mean(&self, token: usize, name: usize, visibility: &Visibility) -> bool {
        let code = self.code;
        if initializes(code, token) {
            return *visibility == Visibility::Member;
        }
        if code.word(token + 1) == "(" {
            return false;
        }
        let declared = || Declaration::of(code, token);
        let hides = |(&other, object): (&usize, &Object)| {
            matches!(&object.visibility, Visibility::Local(tokens) if tokens.contains(&token))
                && code.word(other) == code.word(name)
        };
        match (code.word_before(token), visibility) {
            ("." | "->", _) => *visibility == Visibility::Member,
            ("::", Visibility::Local(_)) => false,
            (_, Visibility::Local(_)) => declared().is_none_or(|it| it.name <= name),
            ("::", _) => true,
            _ => !declared().is_some_and(|it| it.is_local()) && !self.objects.iter().any(hides),
        }
    }

    pub fn visit_value(&mut self, spelling: usize, mention: usize, value: Value) {
        let value = value.widened(self.code);
        self.take(spelling, mention, &value, value.role(self.code));
    }

    pub fn take(&mut self, spelling: usize, mention: usize, value: &Value, role: Role) {
        let code = self.code;
        match role {
            Role::Operation(form, tokens) => self.found.uses.push(Use {
                spelling,
                mention,
                lines: code.line_of(tokens.start)..=code.line_of(tokens.end - 1),
                expression: Expression {
                    object: value.tokens.clone(),
                    tokens,
                    form,
                },
            }),
            Role::Assigned(tokens) => self.slot(spelling, tokens, true),
            Role::Harmless => {}
            Role::Passed => {
                self.deduce(spelling, value);
                self.passed.push((spelling, mention, value.clone()));
            }
            Role::Unknown => self.doubt(spelling, mention),
        }
    }

    /// Declares the `auto` variable, or the parameter of a template's type, that receives the value.
    fn deduce(&mut self, spelling: usize, value: &Value) -> Option<()> {
        let (code, Range { start, end }) = (self.code, value.tokens.clone());
        if operator_before(code, start) == "=" && code.word(end) == ";" {
            // All the variables of one `auto` must have the same type.
            if statement::header_has(code, start, ",") {
                return None;
            }
            let name = start.checked_sub(2)?;
            Declaration::of(code, name).filter(|it| it.name == name && it.has("auto"))?;
            self.declare(spelling, name, value.depth);
            self.slot(spelling, start..end, true);
            return Some(());
        }
        let callee = value.callee(code).filter(|&at| code.is_name(at))?;
        let arguments = expression::list(code, expression::list_after(code, callee)?);
        let index = arguments.iter().position(|it| it.start == start)?;
        let namesakes = self.mentions_of(callee, &Visibility::Unit);
        let is_explicit = |&at: &usize| code.word(at + 1) == "<" && code.word(at + 2) != "<";
        if namesakes.iter().chain([&callee]).any(is_explicit) {
            return None;
        }
        let mut namesakes = namesakes.into_iter();
        let function = namesakes.find(|&at| declares_function(code, at))?;
        let name = expression::list(code, function + 1).get(index)?.end - 1;
        let Visibility::Local(body) = visibility(code, name) else {
            return None;
        };
        let of_type = Declaration::type_before(code, name)?;
        // The type must declare nothing else, so it is named only here and as the template's parameter.
        let head = statement::header(code, function).last()?;
        let named = Visibility::Local(head..body.end);
        let [only] = self.mentions_of(code.is_name(of_type).then_some(of_type)?, &named)[..] else {
            return None;
        };
        if only < function && matches!(code.word_before(only), "class" | "typename") {
            let is_new = !self.objects.contains_key(&name);
            self.declare(spelling, name, value.depth);
            if is_new && self.parameter(spelling, function + 1, name).is_none() {
                self.doubt(spelling, name);
            }
        }
        Some(())
    }
}
