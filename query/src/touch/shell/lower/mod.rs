//! tree-sitter's tree to a [`Script`].
//!
//! The grammar hangs the redirect of `a && b > f` on the whole list, and what follows a
//! here-document's marker inside the redirect. Lists, pipelines and redirects are therefore
//! flattened into the order of the text, and grouped again by the shell's own precedence.

mod words;

use std::rc::Rc;

use tree_sitter::Node;

use super::syntax::{Assignment, Body, Joint, Part, Redirect, Script, Statement};

const DEPTH_MAX: usize = 32;

pub fn program(root: Node, text: &str) -> Script {
    let mut nodes = children(root);
    if root.has_error() {
        // A shell runs the whole lines that come before a syntax error.
        let first_error = nodes.iter().position(|node| node.has_error());
        let mut sound = first_error.filter(|_| !root.is_error()).unwrap_or(0);
        while sound > 0 && nodes[sound - 1].end_position().row == nodes[sound].start_position().row
        {
            sound -= 1;
        }
        nodes.truncate(sound);
    }
    let mut script = Source { text, depth: 0 }.script(&nodes);
    if root.has_error() {
        script.push(Statement::new(Joint::Then, Body::Unreadable));
    }
    script
}

pub fn is_keyword(word: &str) -> bool {
    matches!(word, "if" | "then" | "elif" | "else" | "fi" | "case" | "in" | "esac" | "function")
        || matches!(word, "for" | "select" | "while" | "until" | "do" | "done" | "coproc")
        || matches!(word, "{" | "}")
}

fn children(node: Node) -> Vec<Node> {
    node.children(&mut node.walk()).collect()
}

fn fields<'t>(node: Node<'t>, name: &str) -> Vec<Node<'t>> {
    node.children_by_field_name(name, &mut node.walk()).collect()
}

#[derive(Clone, Copy)]
struct Source<'a> {
    text: &'a str,
    depth: usize,
}

impl<'a> Source<'a> {
    fn deeper(self) -> Option<Self> {
        (self.depth < DEPTH_MAX).then_some(Self { depth: self.depth + 1, ..self })
    }

    fn of(self, node: Node) -> Option<&'a str> {
        self.text.get(node.byte_range())
    }

    fn script(self, nodes: &[Node]) -> Script {
        let mut script = Script::new();
        let mut pending: Vec<Node> = nodes.iter().rev().copied().collect();
        let mut joint = Joint::Then;
        let mut is_negated = false;
        while let Some(node) = pending.pop() {
            match node.kind() {
                "list" | "pipeline" | "redirected_statement" | "negated_command" | "do_group" => {
                    let inside = children(node);
                    if inside.first().is_some_and(|first| first.kind().ends_with("_redirect")) {
                        script.push(Statement::new(joint, Body::NOTHING));
                        joint = Joint::Then;
                    }
                    pending.extend(inside.into_iter().rev());
                }
                "&&" => joint = Joint::And,
                "||" => joint = Joint::Or,
                "|" | "|&" => joint = Joint::Pipe,
                "!" => is_negated = true,
                "&" => {
                    if let Some(last) = script.last_mut() {
                        last.is_background = true;
                    }
                }
                "file_redirect" | "herestring_redirect" | "heredoc_redirect" => {
                    // `$(< file)` has no command to hold its redirect.
                    if script.is_empty() {
                        script.push(Statement::new(joint, Body::NOTHING));
                    }
                    let Some(last) = script.last_mut() else { continue };
                    match self.deeper().and_then(|source| source.redirect(node, last)) {
                        Some(following) => pending.extend(following.into_iter().rev()),
                        None => last.body = Body::Unreadable,
                    }
                }
                kind if kind == "comment" || !node.is_named() => {}
                _ => {
                    let statement = self.deeper().and_then(|source| source.statement(node));
                    let statement = statement.unwrap_or(Statement::new(joint, Body::Unreadable));
                    script.push(Statement { joint, is_negated, ..statement });
                    joint = Joint::Then;
                    is_negated = false;
                }
            }
        }
        script
    }

    fn statement(self, node: Node) -> Option<Statement> {
        let inside = children(node);
        let body = match node.kind() {
            "command" | "declaration_command" | "unset_command" | "variable_assignments" => {
                return self.command(&inside);
            }
            "variable_assignment" => return self.command(&[node]),
            "subshell" => Body::Subshell(self.script(&inside)),
            "compound_statement" if inside.first()?.kind() == "{" => {
                Body::Group(self.script(&inside))
            }
            "compound_statement" | "test_command" => Body::Expression(self.unknown(&inside, true)),
            "if_statement" => {
                let is_clause = |node: &Node| node.kind().ends_with("_clause");
                let (clauses, first): (Vec<Node>, Vec<Node>) =
                    inside.into_iter().partition(is_clause);
                let arms = [first].into_iter().chain(clauses.into_iter().map(children));
                Body::Branches(arms.map(|arm| self.script(&arm)).collect())
            }
            "case_statement" => {
                let mut arms = vec![self.expression(&fields(node, "value"))];
                for item in inside.into_iter().filter(|node| node.kind() == "case_item") {
                    let item = children(item);
                    let (patterns, arm) =
                        item.split_at(item.iter().position(|node| node.kind() == ")")?);
                    arms.extend([self.expression(patterns), self.script(arm)]);
                }
                Body::Branches(arms)
            }
            "for_statement" => {
                let mut values = self.words(&fields(node, "value"))?;
                if values.is_empty() {
                    values.push(self.unknown(&[], false));
                }
                let variable = self.of(node.child_by_field_name("variable")?)?.into();
                Body::For { variable, values, body: self.script(&fields(node, "body")) }
            }
            "c_style_for_statement" => {
                let (body, head) = inside.split_last()?;
                let mut script = self.expression(head);
                script.extend(self.script(&[*body]));
                Body::Loop(script)
            }
            "while_statement" => Body::Loop(self.script(&inside)),
            "function_definition" => {
                let name = self.of(node.child_by_field_name("name")?)?.into();
                let body = [fields(node, "body"), fields(node, "redirect")].concat();
                Body::Function { name, body: Rc::new(self.script(&body)) }
            }
            _ => return None,
        };
        Some(Statement::new(Joint::Then, body))
    }

    fn expression(self, nodes: &[Node]) -> Script {
        vec![Statement::new(Joint::Then, Body::Expression(self.unknown(nodes, true)))]
    }

    fn command(self, nodes: &[Node]) -> Option<Statement> {
        self.check_one_line(nodes)?;
        let mut assignments = Vec::new();
        let mut words = Vec::new();
        let mut redirects = Vec::new();
        for &node in nodes {
            match node.kind() {
                "variable_assignment" if words.is_empty() => {
                    assignments.push(self.assignment(node)?);
                }
                "file_redirect" | "herestring_redirect" => redirects.push(node),
                "command_name" if is_keyword(self.of(node)?) => return None,
                "comment" => {}
                // The grammar takes the descriptor of `0<file` for an argument.
                "number" if self.text.get(node.end_byte()..)?.starts_with(['<', '>']) => {}
                _ => words.push(node),
            }
        }
        let body = Body::Command { assignments, words: self.words(&words)? };
        let mut statement = Statement::new(Joint::Then, body);
        for node in redirects {
            self.redirect(node, &mut statement)?;
        }
        Some(statement)
    }

    /// The grammar sometimes runs a command on into the next line, or skips an escaped space.
    fn check_one_line(self, nodes: &[Node]) -> Option<()> {
        for pair in nodes.windows(2) {
            let gap = self.text.get(pair[0].end_byte()..pair[1].start_byte())?;
            let is_blank = |piece: &str| piece.bytes().all(|byte| matches!(byte, b' ' | b'\t'));
            if !gap.split("\\\n").all(is_blank) || self.of(pair[1])?.starts_with('\n') {
                return None;
            }
        }
        Some(())
    }

    fn assignment(self, node: Node) -> Option<Assignment> {
        let target = node.child_by_field_name("name")?;
        let value = fields(node, "value");
        let is_plain = target.kind() == "variable_name" && node.child(1)?.kind() == "=";
        let value = if is_plain {
            self.words(&value)?.pop().unwrap_or_default()
        } else {
            self.unknown(&[node], true)
        };
        Some(Assignment { name: self.of(target)?.split('[').next()?.into(), value })
    }

    /// Adds a redirect to its statement, and returns the nodes in it that belong after it.
    fn redirect<'t>(self, node: Node<'t>, statement: &mut Statement) -> Option<Vec<Node<'t>>> {
        let inside = children(node);
        let at = inside.iter().position(|node| !node.is_named())?;
        let is_stdin = at == 0 || self.of(inside[0])? == "0";
        let operator = inside[at].kind();
        let operands = &inside[at + 1..];
        let mut following = Vec::new();
        let arguments = if matches!(operator, "<<" | "<<-") {
            let (start, rest) = operands.split_first()?;
            let arguments = fields(node, "argument");
            let body = rest.iter().position(|node| node.kind() == "heredoc_body")?;
            let text = self.heredoc(self.of(*start)?, rest[body])?;
            statement.redirects.push(Redirect::Text { text, is_stdin });
            if arguments.is_empty() {
                following.extend(&rest[..body]);
            }
            self.words(&arguments)?
        } else {
            self.check_one_line(&inside)?;
            let mut words = self.words(operands)?.into_iter();
            if !operator.ends_with('-') {
                let word = words.next()?;
                let is_descriptor = operator.ends_with('&')
                    && matches!(&word[..], [Part::Bare(text)]
                        if text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-'));
                statement.redirects.extend(match operator {
                    _ if is_descriptor => None,
                    "<<<" => Some(Redirect::Text { text: word, is_stdin }),
                    "<" | "<&" => Some(Redirect::Read { path: word, is_stdin }),
                    _ => Some(Redirect::Write(word)),
                });
            }
            words.collect()
        };
        match &mut statement.body {
            Body::Command { words, .. } => words.extend(arguments),
            _ if arguments.is_empty() => {}
            _ => return None,
        }
        Some(following)
    }
}
