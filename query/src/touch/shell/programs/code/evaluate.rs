//! Follows Python or JavaScript far enough to know the paths in its calls.
//!
//! One evaluator serves both, as their trees differ in little but the names of nodes.

use std::{collections::BTreeMap, mem};

use tree_sitter::Node;

use super::{
    library::{self, Arguments},
    value::{Value, concatenate, join_paths},
};
use crate::touch::shell::{
    call::Call,
    dialect::Dialect,
    parse::code_tree,
    word::{Word, is_among},
};

const DEPTH_MAX: usize = 48;
const STEPS_MAX: usize = 32 << 10;
const VARIABLES_MAX: usize = 128;
const NAME_BYTES_MAX: usize = 128;

/// Nodes whose parts may or may not run, at most once.
const BRANCHES: &str = "if_statement elif_clause else_clause try_statement except_clause \
    catch_clause finally_clause conditional_expression ternary_expression boolean_operator \
    match_statement case_clause switch_statement switch_case switch_default";
/// Nodes whose parts may run many times.
const LOOPS: &str = "while_statement do_statement for_statement for_in_statement \
    list_comprehension set_comprehension dictionary_comprehension generator_expression";
const FUNCTIONS: &str = "function_definition lambda function_declaration function_expression \
    arrow_function class_definition class_declaration generator_function_declaration";

/// Lists what a program does.
pub fn read(dialect: Dialect, text: &str, call: &mut Call) {
    let Some(tree) = code_tree(dialect, text).filter(|tree| !tree.root_node().has_error()) else {
        return call.opaque_because("is given code that cannot be parsed");
    };
    let variables = BTreeMap::new();
    Evaluator { text, call, variables, depth: 0, steps: 0 }.value(tree.root_node());
}

struct Evaluator<'a, 'c> {
    text: &'a str,
    call: &'a mut Call<'c>,
    variables: BTreeMap<&'a str, Value>,
    depth: usize,
    steps: usize,
}

fn children(node: Node) -> Vec<Node> {
    node.named_children(&mut node.walk()).filter(|child| child.kind() != "comment").collect()
}

fn field<'t>(node: Node<'t>, names: &str) -> Option<Node<'t>> {
    names.split(' ').find_map(|name| node.child_by_field_name(name))
}

impl<'a> Evaluator<'a, '_> {
    fn source(&self, node: Node) -> &'a str {
        self.text.get(node.byte_range()).unwrap_or_default()
    }

    fn value(&mut self, node: Node) -> Value {
        self.steps += 1;
        if self.depth == DEPTH_MAX || self.steps > STEPS_MAX {
            self.call.reading.past_limit();
            return Value::Unknown;
        }
        self.depth += 1;
        let value = self.evaluate(node).unwrap_or_else(|| {
            self.call.opaque_because("is given code that is not followed");
            Value::Unknown
        });
        self.depth -= 1;
        value
    }

    fn values(&mut self, node: Node) -> Vec<Value> {
        children(node).into_iter().map(|child| self.value(child).as_item()).collect()
    }

    fn evaluate(&mut self, node: Node) -> Option<Value> {
        Some(match node.kind() {
            "identifier" | "shorthand_property_identifier" => {
                let name = self.source(node);
                self.variables.get(name).cloned().unwrap_or_else(|| Value::Name(name.into()))
            }
            "true" => Value::True,
            "integer" | "number" if self.source(node) == "0" => Value::text("0"),
            "string" | "template_string" | "concatenated_string" => self.string(node),
            "parenthesized_expression"
            | "await_expression"
            | "await"
            | "interpolation"
            | "template_substitution"
                if node.named_child_count() == 1 =>
            {
                self.value(*children(node).first()?)
            }
            "list" | "tuple" | "array" => Value::List(self.values(node).into()),
            "object" => Value::Fields(self.arguments(node).named.into()),
            "attribute" | "member_expression" => {
                let object = self.value(field(node, "object")?);
                self.member(&object, self.source(field(node, "attribute property")?))
            }
            "binary_operator" | "binary_expression" => self.binary(node)?,
            "call" | "call_expression" | "new_expression" => self.invoke(node)?,
            "assignment" | "assignment_expression" | "variable_declarator" | "named_expression" => {
                let value = field(node, "right value").map_or(Value::Data, |it| self.value(it));
                self.bind(field(node, "left name")?, &value)?;
                value
            }
            "augmented_assignment" | "augmented_assignment_expression" => {
                let value = Value::made_of(&self.values(node));
                self.bind(field(node, "left")?, &value)?;
                value
            }
            "as_pattern" => {
                let value = self.value(*children(node).first()?);
                self.bind(field(node, "alias")?, &value)?;
                value
            }
            "import_statement" | "import_from_statement" => self.import(node)?,
            "block" | "statement_block" | "module" | "program" => {
                self.values(node);
                Value::Data
            }
            kind if is_among(kind, BRANCHES) => {
                let mut values = Vec::new();
                for child in children(node) {
                    self.maybe(|evaluator| values.push(evaluator.value(child)));
                }
                Value::made_of(&values)
            }
            kind if is_among(kind, LOOPS) => self.repeat(node),
            kind if is_among(kind, FUNCTIONS) => self.function(node)?,
            _ => Value::made_of(&self.values(node)),
        })
    }

    /// Follows what may or may not run. What it assigns is no longer known afterwards.
    fn maybe(&mut self, follow: impl FnOnce(&mut Self)) {
        let before = self.variables.clone();
        let directory = self.call.scope.directory.clone();
        let was_certain = mem::replace(&mut self.call.is_certain, false);
        self.steps += before.len();
        follow(self);
        self.call.is_certain = was_certain && !self.call.scope.may_have_ended;
        for (name, value) in &mut self.variables {
            if let Some(old) = before.get(name).filter(|old| *old != value) {
                *value = Value::made_of([old, &*value]);
            }
        }
        if self.call.scope.directory != directory {
            self.call.scope.lose_directories();
        }
    }

    fn repeat(&mut self, node: Node) -> Value {
        // In a comprehension, the clauses come after the body that uses their variables.
        let (mut heads, mut parts): (Vec<Node>, Vec<Node>) =
            children(node).into_iter().partition(|child| child.kind() == "for_in_clause");
        if let Some(left) = field(node, "left") {
            heads.push(node);
            parts.retain(|part| *part != left && Some(*part) != field(node, "right"));
        }
        let mut rounds: Vec<Option<(Node, Value)>> = vec![None];
        let mut variables = Vec::new();
        for head in heads {
            let Some((left, right)) = field(head, "left").zip(field(head, "right")) else {
                continue;
            };
            let is_of_keys = field(head, "operator").is_some_and(|it| it.kind() == "in");
            let items = match self.value(right) {
                Value::List(items) if !is_of_keys && rounds.len() == 1 => items.to_vec(),
                Value::Each(item) if !is_of_keys => vec![(*item).clone()],
                other => vec![Value::made_of([&other])],
            };
            variables.push((left, Value::made_of(&items)));
            if rounds.len() == 1 && items.len() > 1 {
                rounds = items.into_iter().map(|item| Some((left, item))).collect();
            } else {
                self.bind(left, items.first().unwrap_or(&Value::Data));
            }
        }
        let mut results = Vec::new();
        // The second time, what the first has assigned is no longer known.
        for round in rounds.iter().chain(rounds.last()) {
            if let Some((left, item)) = round {
                self.bind(*left, item);
            }
            self.maybe(|evaluator| results.extend(parts.iter().map(|part| evaluator.value(*part))));
            if self.steps > STEPS_MAX {
                break;
            }
        }
        // It may have ended in any round.
        for (left, value) in variables {
            self.bind(left, &value);
        }
        Value::made_of(&results)
    }

    /// Follows a function's body where it is defined, as it may be called from anywhere.
    fn function(&mut self, node: Node) -> Option<Value> {
        let listed = self.call.reading.resources.len() + self.call.nested.len();
        let body = field(node, "body")?;
        let mut result = Value::Unknown;
        self.maybe(|evaluator| {
            if let Some(parameters) = field(node, "parameters parameter") {
                evaluator.bind(parameters, &Value::Unknown);
            }
            result = Value::made_of([&evaluator.value(body)]);
        });
        if let Some(name) = field(node, "name") {
            self.bind(name, &Value::Unknown)?;
        }
        // By the time that it is called, its variables may have changed.
        (self.call.reading.resources.len() + self.call.nested.len() == listed).then_some(result)
    }

    /// Gives a value to the names in a pattern.
    fn bind(&mut self, pattern: Node, value: &Value) -> Option<()> {
        let mut pending = vec![(pattern, value.clone())];
        while let Some((node, value)) = pending.pop() {
            self.steps += 1;
            match node.kind() {
                "identifier" | "shorthand_property_identifier_pattern" => {
                    self.set(self.source(node), value)
                }
                "as_pattern_target" => pending.extend(children(node).pop().map(|it| (it, value))),
                "object_pattern" => {
                    for part in children(node) {
                        let key = self.source(field(part, "key").unwrap_or(part));
                        pending
                            .push((field(part, "value").unwrap_or(part), self.member(&value, key)));
                    }
                }
                // Something else now holds the value, and may be a list that was known.
                "subscript" | "subscript_expression" | "attribute" | "member_expression" => {
                    let holder = field(node, "object value")?;
                    (self.value(holder).is_data() && value.is_data()).then_some(())?;
                    self.forget_lists();
                }
                "default_parameter" | "assignment_pattern" => {
                    self.value(field(node, "value right")?);
                    pending.push((field(node, "name left")?, Value::Unknown));
                }
                _ => pending
                    .extend(children(node).into_iter().map(|it| (it, Value::made_of([&value])))),
            }
        }
        Some(())
    }

    fn set(&mut self, name: &'a str, value: Value) {
        if self.variables.len() < VARIABLES_MAX || self.variables.contains_key(name) {
            self.variables.insert(name, value);
        } else {
            self.call.reading.past_limit();
        }
    }

    /// A list can be changed in place, through any of its names.
    fn forget_lists(&mut self) {
        for value in self.variables.values_mut() {
            *value = value.as_item();
        }
    }

    fn module(&mut self, name: &str) -> Value {
        let name = library::module(name);
        if !is_among(&name, library::MODULES) {
            self.call.opaque_because(&format!("imports `{name}`, which is not known"));
        }
        Value::Name(name)
    }

    fn import(&mut self, node: Node) -> Option<Value> {
        let from = match (field(node, "module_name"), field(node, "source")) {
            (Some(name), _) => Some(self.module(self.source(name))),
            (_, Some(source)) => {
                let name = self.string(source).word();
                Some(self.module(&name.text))
            }
            _ => None,
        };
        let mut pending = children(node);
        pending.retain(|part| Some(*part) != field(node, "module_name source"));
        while let Some(part) = pending.pop() {
            let name = self.source(field(part, "name").unwrap_or(part));
            let alias = field(part, "alias").map(|alias| self.source(alias));
            match (part.kind(), &from) {
                ("import_clause" | "named_imports" | "namespace_import", _) => {
                    pending.extend(children(part))
                }
                ("identifier", Some(module)) => self.set(name, module.clone()),
                ("wildcard_import", _) => return None,
                (_, Some(module)) => self.set(alias.unwrap_or(name), self.member(module, name)),
                (_, None) => {
                    let module = self.module(name);
                    if let Some(alias) = alias {
                        self.set(alias, module);
                    }
                }
            }
        }
        Some(Value::Data)
    }

    fn member(&self, object: &Value, name: &str) -> Value {
        match object {
            _ if name.starts_with("__") || name == "constructor" => Value::Unknown,
            Value::Name(module) if module == "fs" && name == "promises" => object.clone(),
            Value::Name(module) if module == "process.env" => {
                Value::Text(self.call.scope.variable(name))
            }
            Value::Name(module) if module.len() < NAME_BYTES_MAX => {
                let name = format!("{module}.{name}");
                if is_among(&name, library::DATA) { Value::Data } else { Value::Name(name) }
            }
            Value::Path(_) if is_among(name, "name stem suffix") => Value::Data,
            other => Value::made_of([other]),
        }
    }

    fn string(&mut self, node: Node) -> Value {
        let is_raw = self
            .source(node)
            .split(['\'', '"'])
            .next()
            .is_some_and(|it| it.len() < 3 && it.contains(['r', 'R']));
        let mut word = Word::default();
        for part in children(node) {
            let text = self.source(part);
            let next = match part.kind() {
                "string_start" | "string_end" => continue,
                "string_content" | "string_fragment" | "escape_sequence" if is_raw => {
                    Word::literal(text)
                }
                "string_content" | "string_fragment" | "escape_sequence" => unescaped(text),
                _ => self.value(part).word(),
            };
            word = concatenate(&word, &next);
        }
        Value::Text(word)
    }

    fn binary(&mut self, node: Node) -> Option<Value> {
        let left = self.value(field(node, "left")?);
        let operator = field(node, "operator")?.kind();
        let right = field(node, "right")?;
        if is_among(operator, "&& || ??") {
            let mut values = vec![left];
            self.maybe(|evaluator| values.push(evaluator.value(right)));
            return Some(Value::made_of(&values));
        }
        Some(match (operator, left, self.value(right)) {
            ("+", Value::Text(left), right) => Value::Text(concatenate(&left, &right.word())),
            ("/", Value::Path(left), right) => Value::Path(join_paths([left, right.word()])),
            (_, left, right) => Value::made_of([&left, &right]),
        })
    }

    /// The arguments of a call, or the fields of an object.
    fn arguments(&mut self, node: Node) -> Arguments {
        let mut arguments = Arguments::default();
        if node.kind() == "generator_expression" {
            arguments.listed.push(self.value(node));
            return arguments;
        }
        for part in children(node) {
            match field(part, "name key").zip(field(part, "value")) {
                Some((name, value)) if matches!(part.kind(), "keyword_argument" | "pair") => {
                    let name = self.source(name).trim_matches(['\'', '"']).to_owned();
                    arguments.named.push((name, self.value(value).as_item()));
                }
                _ if node.kind() == "object" => {
                    arguments.named.push((self.source(part).into(), self.value(part).as_item()));
                }
                _ => arguments.listed.push(self.value(part)),
            }
        }
        arguments
    }

    fn invoke(&mut self, node: Node) -> Option<Value> {
        let callee = field(node, "function constructor")?;
        let method = field(callee, "attribute property").map(|name| self.source(name));
        let receiver = self.value(if method.is_some() { field(callee, "object")? } else { callee });
        let mut arguments =
            field(node, "arguments").map(|it| self.arguments(it)).unwrap_or_default();
        // Whatever is given such a function may call it.
        let is_function =
            |value: &Value| matches!(value, Value::Name(name) if !library::is_pure(name));
        if arguments.values().any(is_function) {
            self.call.opaque_because("is given code that is not followed");
        }
        let function = match (&receiver, method) {
            (Value::Path(_), Some(method)) => {
                arguments.listed.insert(0, receiver.clone());
                Value::Name(format!("pathlib.Path.{method}"))
            }
            (Value::Name(_), Some(method)) => self.member(&receiver, method),
            (_, None) => receiver.clone(),
            (_, Some(method)) if receiver.is_data() && arguments.values().all(Value::is_data) => {
                if !matches!(receiver, Value::Text(_)) {
                    self.forget_lists();
                }
                return Some(self.member(&Value::Data, method));
            }
            _ => Value::Unknown,
        };
        let result = match &function {
            Value::Name(name) if is_among(name, "require __import__") => {
                let name = arguments.listed.first()?.word();
                Some(self.module(name.known()?))
            }
            Value::Name(name) => library::apply(name, &arguments, self.call),
            _ => None,
        };
        if result.is_none() {
            library::note_sql(method.unwrap_or_default(), &arguments, self.call);
            let name = method.unwrap_or(self.source(callee));
            self.call.opaque_because(&format!("calls `{name}`, which is not known"));
        }
        Some(result.unwrap_or(Value::Unknown))
    }
}

/// The text of a piece of a string. It is not known if it has an unusual escape.
fn unescaped(text: &str) -> Word {
    if text.contains("{{") || text.contains("}}") {
        return Word::unknown();
    }
    let mut plain = String::with_capacity(text.len());
    let mut characters = text.chars();
    while let Some(character) = characters.next() {
        plain.push(match (character == '\\').then(|| characters.next()).flatten() {
            None => character,
            Some('n') => '\n',
            Some('t') => '\t',
            Some(escaped @ ('\\' | '\'' | '"' | '`')) => escaped,
            Some(_) => return Word::unknown(),
        });
    }
    Word::literal(plain)
}
