//! Follows each spelling to the objects that it declares, and each object to its mentions.

use super::found::{Atomics, Expression, Name, Use};
use super::object::{Role, Value, is_null};
use super::spelling::{Spelling, Template};
use super::visibility::{Visibility, initializes, visibility};
use crate::fix::rewrite::code::Code;
use crate::fix::rewrite::declaration::{Declaration, Definitions, declares_function};
use crate::fix::rewrite::expression::{self, operand_end, operator_before};
use crate::fix::rewrite::host::{self, CompiledFor};
use crate::fix::rewrite::statement;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;

/// A variable, a member or a parameter.
#[derive(Clone)]
struct Object {
    spelling: usize,
    depth: u32,
    visibility: Visibility,
}

/// An initializer, an argument or the right side of an assignment, which an object receives.
struct Slot {
    spelling: usize,
    tokens: Range<usize>,
    /// Only a value of the same type fits.
    is_typed: bool,
}

struct Search<'c> {
    code: &'c Code,
    /// The tokens of each name.
    mentions: HashMap<&'c str, Vec<usize>>,
    found: Atomics,
    /// By the token of the name.
    objects: BTreeMap<usize, Object>,
    unvisited: Vec<usize>,
    /// The spelling and depth that each mention of a type or an object was given.
    visited: HashMap<usize, (usize, u32)>,
    slots: Vec<Slot>,
    /// Each with its spelling and its mention.
    passed: Vec<(usize, usize, Value)>,
    /// The spelling of each parameter, by its first token.
    parameters: HashMap<usize, usize>,
    /// Spellings, each with the same parameter in another declaration of its function.
    redeclared: Vec<(usize, usize)>,
    /// The spellings of members that a braced list can give a value, without naming them.
    aggregated: Vec<usize>,
}

pub fn run(code: &Code) -> Atomics {
    let spellings = Vec::from_iter(code.tokens().filter_map(|at| Spelling::at(code, at)));
    if spellings.is_empty() {
        return Atomics::default();
    }
    let mut mentions: HashMap<_, Vec<_>> = HashMap::new();
    for at in code.tokens().filter(|&at| code.is_name(at)) {
        mentions.entry(code.word(at)).or_default().push(at);
    }
    let mut search = Search {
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
    };
    for spelling in 0..search.found.spellings.len() {
        search.visit_type(spelling, search.found.spellings[spelling].tokens.clone());
    }
    while let Some(name) = search.unvisited.pop() {
        search.visit_object(name);
    }
    search.finish()
}

impl Search<'_> {
    fn doubt(&mut self, spelling: usize, token: usize) {
        let last = self.code.tokens().end - 1;
        self.found.doubts.push((spelling, token.min(last)));
    }

    fn relate(&mut self, one: usize, other: usize) {
        let families = &mut self.found.families;
        let (old, new) = (families[one], families[other]);
        (families.iter_mut().filter(|it| **it == old)).for_each(|it| *it = new);
    }

    fn slot(&mut self, spelling: usize, tokens: Range<usize>, is_typed: bool) {
        self.slots.push(Slot {
            spelling,
            tokens,
            is_typed,
        });
    }

    fn name(&mut self, spelling: usize, token: usize, visibility: Visibility) {
        self.found.names.push(Name {
            spelling,
            token,
            visibility,
        });
    }

    /// The other tokens with this name that can see it.
    fn mentions_of(&self, name: usize, visibility: &Visibility) -> Vec<usize> {
        let sees = |at: &usize| match visibility {
            Visibility::Local(tokens) => tokens.contains(at),
            _ => true,
        };
        let all = self.mentions[self.code.word(name)].iter().copied();
        all.filter(|at| *at != name && sees(at)).collect()
    }

    /// A mention that two declarations claim ties their types together.
    fn is_first_visit(&mut self, token: usize, spelling: usize, depth: u32) -> bool {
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

    /// `tokens` are a spelling, or an alias of it.
    fn visit_type(&mut self, spelling: usize, tokens: Range<usize>) {
        let followed = self.is_first_visit(tokens.start, spelling, 0).then(|| {
            (self.alias(spelling, &tokens))
                .or_else(|| self.expression_of_type(spelling, &tokens))
                .or_else(|| self.declarators(spelling, &tokens))
        });
        if followed == Some(None) {
            self.doubt(spelling, tokens.start);
        }
    }

    fn alias(&mut self, spelling: usize, &Range { start, end }: &Range<usize>) -> Option<()> {
        let code = self.code;
        let name = match code.word_before(start) {
            "=" if code.word(start.wrapping_sub(3)) == "using" && code.word(end) == ";" => {
                start - 2
            }
            "typedef" if code.word(end + 1) == ";" => end,
            _ => return None,
        };
        let visibility = match visibility(code, code.is_name(name).then_some(name)?) {
            Visibility::Local(tokens) => Visibility::Local(tokens),
            _ => Visibility::Unit,
        };
        for at in self.mentions_of(name, &visibility) {
            let last = expression::template_close(code, at + 1).unwrap_or(at);
            if code.word_before(at) != "~" {
                self.visit_type(spelling, code.path_start(at)..last + 1);
            }
        }
        self.name(spelling, name, visibility);
        Some(())
    }

    /// `sizeof(T)`, `new T`, `T(word)`, a cast to `T *`, or `allocate<T>(count)`.
    fn expression_of_type(&mut self, spelling: usize, tokens: &Range<usize>) -> Option<()> {
        let (code, &Range { start, end }) = (self.code, tokens);
        let before = start.checked_sub(1)?;
        let after_brackets = |at: usize| match code.word(at) {
            "(" | "{" | "[" => code.partner(at).map(|close| close + 1),
            _ => Some(at),
        };
        let placement = code
            .partner(before)
            .filter(|&open| code.word_before(open) == "new");
        let outer = code.word_before(before);
        let (tokens, depth) = match (code.word(before), code.word(end), code.word(end + 1)) {
            ("(", ")", _) if matches!(outer, "sizeof" | "alignof" | "alignas") => return Some(()),
            (word, ..) if word == "new" || placement.is_some() => {
                self.found.constructed.push(spelling);
                if let Some(open) = placement {
                    self.slot(spelling, open + 1..before, false);
                }
                (
                    placement.map_or(before, |open| open - 1)..after_brackets(end)?,
                    1,
                )
            }
            (_, "(" | "{", _) if self.found.spellings[spelling].template == Template::AtomicRef => {
                self.slot(spelling, end + 1..code.partner(end)?, false);
                (start..after_brackets(end)?, 0)
            }
            ("<", sign @ ("*" | "&"), ">")
                if matches!(outer, "reinterpret_cast" | "static_cast") =>
            {
                (
                    before - 1..code.partner(end + 2)? + 1,
                    u32::from(sign == "*"),
                )
            }
            ("(", "*", ")") if expression::is_cast(code, end + 1) => {
                let last = operand_end(code, end + 2);
                let is_whole = matches!(code.word_before(before), "(" | "," | "=");
                (before..is_whole.then_some(last)?, 1)
            }
            ("<", ">", "(") if code.is_name(before - 1) => {
                let space = host::compiled_for(code, start, &Definitions::default());
                (space == CompiledFor::Unknown).then_some(())?;
                self.found.allocators.push((spelling, before - 1));
                (code.path_start(before - 1)..code.partner(end + 1)? + 1, 1)
            }
            _ => return None,
        };
        self.visit_value(spelling, start, Value { tokens, depth });
        Some(())
    }

    /// The variables, the members or the parameter that follow the type.
    fn declarators(&mut self, spelling: usize, tokens: &Range<usize>) -> Option<()> {
        let code = self.code;
        let is_ref = self.found.spellings[spelling].template == Template::AtomicRef;
        let list = code.parents(tokens.start).next();
        let list = list.filter(|&open| code.word(open) == "(" && code.word_before(open) != "for");
        let mut specifiers = statement::header(code, tokens.start).map(|at| code.word(at));
        if specifiers.any(|word| word == "typedef") {
            return None;
        }
        let mut at = tokens.end;
        loop {
            let name = (at..).find(|&it| !Declaration::is_declarator(code.word(it)))?;
            let pointers = (at..name).filter(|&it| code.word(it) == "*").count() as u32;
            let mut binds = pointers > 0 || (at..name).any(|it| code.word(it) == "&");
            let mut depth = pointers;
            at = name + usize::from(code.is_name(name));
            while code.word(at) == "[" {
                (at, depth) = (code.partner(at)? + 1, depth + 1);
                binds |= list.is_some();
            }
            if let Some(open) = list {
                matches!(code.word(at), "," | ")").then_some(())?;
                if code.is_name(name) {
                    self.declare(spelling, name, depth);
                }
                return self.parameter(spelling, open, tokens.start);
            }
            let is_function = code.word(at) == "(" && !statement::is_in_function(code, name);
            if !code.is_name(name) || (is_function && (binds || is_ref)) {
                return None;
            }
            let (initializer, next) = match code.word(at) {
                "=" => (at + 1..operand_end(code, at + 1), operand_end(code, at + 1)),
                "(" | "{" => (at + 1..code.partner(at)?, code.partner(at)? + 1),
                _ => (at..at, at),
            };
            self.declare(spelling, name, depth);
            if binds || is_ref {
                if visibility(code, name) == Visibility::Member {
                    self.aggregated.push(spelling);
                }
                self.slot(spelling, initializer, binds || code.word(at) == "=");
            } else if !matches!(
                visibility(code, name),
                Visibility::Unit | Visibility::Linked
            ) {
                self.found.constructed.push(spelling);
            }
            match code.word(next) {
                "," => at = next + 1,
                word => return (word == ";").then_some(()),
            }
        }
    }

    fn declare(&mut self, spelling: usize, name: usize, depth: u32) {
        let (code, visibility) = (self.code, visibility(self.code, name));
        if statement::header(code, name).any(|at| code.word(at) == "extern")
            && !statement::header(code, name).any(|at| code.word(at) == "__shared__")
        {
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
    fn parameter(&mut self, spelling: usize, open: usize, token: usize) -> Option<()> {
        let code = self.code;
        let function = open.checked_sub(1).filter(|&at| code.is_name(at))?;
        let parameters = expression::list(code, open);
        let index = parameters.iter().position(|it| it.contains(&token))?;
        self.parameters.insert(parameters[index].start, spelling);
        let visibility = match visibility(code, function) {
            Visibility::Local(_) => return None,
            visibility => visibility,
        };
        let qualifiers = (code.partner(open)? + 1..).take_while(|&at| code.is_name(at));
        if qualifiers
            .map(|at| code.word(at))
            .any(|word| matches!(word, "override" | "final"))
        {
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

    fn visit_value(&mut self, spelling: usize, mention: usize, value: Value) {
        let value = value.widened(self.code);
        self.take(spelling, mention, &value, value.role(self.code));
    }

    fn take(&mut self, spelling: usize, mention: usize, value: &Value, role: Role) {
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
            if statement::header(code, start).any(|at| code.word(at) == ",") {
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
        let of_type = (0..name).rfind(|&at| !Declaration::is_declarator(code.word(at)))?;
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

    /// Matches the values that are passed with the objects that receive them.
    fn finish(mut self) -> Atomics {
        let (slots, mut filled) = (std::mem::take(&mut self.slots), HashSet::new());
        for (spelling, mention, value) in std::mem::take(&mut self.passed) {
            for slot in slots.iter().filter(|it| it.tokens == value.tokens) {
                self.relate(spelling, slot.spelling);
                filled.insert(slot.tokens.clone());
            }
            if !filled.contains(&value.tokens) {
                self.take(spelling, mention, &value, value.role_alone(self.code));
            }
        }
        for slot in slots.iter().filter(|it| it.is_typed) {
            if !filled.contains(&slot.tokens) && !is_null(self.code, &slot.tokens) {
                self.doubt(slot.spelling, slot.tokens.start);
            }
        }
        for (spelling, parameter) in std::mem::take(&mut self.redeclared) {
            match self.parameters.get(&parameter) {
                Some(&other) => self.relate(spelling, other),
                None => self.doubt(spelling, parameter),
            }
        }
        // A value that was lost from sight may turn up where its type cannot be checked.
        let lost = self.found.doubts.clone();
        let unfilled = slots.iter().filter(|it| !filled.contains(&it.tokens));
        let open = unfilled.filter(|it| {
            let may_give =
                |at| expression::is_call(self.code, at) || self.visited.contains_key(&at);
            it.tokens.clone().any(may_give)
        });
        let open = Vec::from_iter(open.map(|it| it.spelling).chain(self.aggregated.clone()));
        for spelling in open {
            let kind = |it: usize| {
                (
                    self.found.spellings[it].template,
                    self.found.spellings[it].scope,
                )
            };
            if let Some(&(_, token)) = lost.iter().find(|it| kind(it.0) == kind(spelling)) {
                self.doubt(spelling, token);
            }
        }
        self.found.uses.sort_by_key(|it| it.expression.tokens.start);
        self.found.doubts.sort_by_key(|it| it.1);
        self.found
    }
}
