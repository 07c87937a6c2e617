//! The nodes of a word to its parts: quotes, escapes, variables and substitutions.

use tree_sitter::Node;

use super::{Source, children};
use crate::touch::shell::{
    syntax::{Part, Parts, Script, unreadable},
    word::{is_name, is_positional},
};

impl Source<'_> {
    pub(super) fn heredoc(self, marker: &str, body: Node) -> Option<Parts> {
        let text = self.of(body)?;
        // The grammar takes the `;` of `<<EOF; next` for a part of the marker.
        if marker.contains([';', '|', '&', '<', '>']) {
            return None;
        }
        if marker.contains(['\'', '"', '\\']) || !text.contains(['$', '`', '\\']) {
            return Some(vec![Part::Quoted(text.into())]);
        }
        // It also misses backquotes here, and some substitutions that start a line.
        let mut scripts = self.substitutions(&[body]);
        let unescaped = text.replace("\\\\", "").replace("\\`", "").replace("\\$", "");
        if unescaped.contains('`') || unescaped.matches("$(").count() > scripts.len() {
            scripts.push(unreadable());
        }
        Some(vec![Part::Unknown { scripts, is_quoted: true }])
    }

    /// Nodes with nothing between them are one word.
    pub(super) fn words(self, nodes: &[Node]) -> Option<Vec<Parts>> {
        let mut words: Vec<Parts> = Vec::with_capacity(nodes.len());
        let mut end = None;
        for &node in nodes {
            let gap = end.and_then(|end| self.text.get(end..node.start_byte()));
            if !matches!(gap, Some("" | "\\\n")) {
                words.push(Parts::new());
            }
            self.parts(node, false, words.last_mut()?)?;
            end = Some(node.end_byte());
        }
        Some(words)
    }

    fn parts(self, node: Node, is_quoted: bool, parts: &mut Parts) -> Option<()> {
        let text = self.of(node)?;
        match node.kind() {
            "command_name" | "concatenation" | "variable_assignment" => {
                for child in children(node) {
                    self.deeper()?.parts(child, is_quoted, parts)?;
                }
            }
            "raw_string" => parts.push(Part::Quoted(text.get(1..text.len() - 1)?.into())),
            "string" => {
                let mut start = node.start_byte() + 1;
                for child in children(node) {
                    if child.is_named() && child.kind() != "string_content" {
                        // An expansion's node may begin with the spaces before it.
                        let at = child.start_byte() + self.of(child)?.find(['$', '`'])?;
                        parts.push(double_quoted(self.text.get(start..at)?));
                        self.deeper()?.parts(child, true, parts)?;
                        start = child.end_byte();
                    }
                }
                parts.push(double_quoted(self.text.get(start..node.end_byte() - 1)?));
            }
            "simple_expansion" | "expansion" => {
                let name = text.trim_start().strip_prefix('$')?;
                let braced = name.strip_prefix('{').and_then(|name| name.strip_suffix('}'));
                let name = braced.unwrap_or(name);
                if is_name(name) || is_positional(name) {
                    parts.push(Part::Variable { name: name.into(), is_quoted })
                } else {
                    parts.extend(self.unknown(&[node], is_quoted && !name.contains('@')))
                }
            }
            "process_substitution" => parts.push(Part::Process(self.script(&children(node)))),
            "command_substitution" => {
                parts.push(Part::Substitution { script: self.script(&children(node)), is_quoted });
            }
            "subshell" => return None,
            "$" | "``" | "ansi_c_string" | "regex" => parts.extend(self.unknown(&[], true)),
            _ if node.child_count() == 0 => bare(text, parts)?,
            _ => parts.extend(self.unknown(&[node], is_quoted)),
        }
        Some(())
    }

    pub(super) fn unknown(self, nodes: &[Node], is_quoted: bool) -> Parts {
        vec![Part::Unknown { scripts: self.substitutions(nodes), is_quoted }]
    }

    fn substitutions(self, nodes: &[Node]) -> Vec<Script> {
        let mut scripts = Vec::new();
        let mut pending: Vec<Node> = nodes.iter().rev().copied().collect();
        while let Some(node) = pending.pop() {
            let inside = children(node);
            let hides_command = || self.of(node).is_none_or(|text| text.contains('`'));
            match node.kind() {
                "command_substitution" | "process_substitution" => {
                    scripts.push(self.script(&inside));
                }
                "redirected_statement" => {
                    scripts.push(unreadable());
                }
                "word" | "regex" if hides_command() => {
                    scripts.push(unreadable());
                }
                _ => pending.extend(inside.into_iter().rev()),
            }
        }
        scripts
    }
}

/// `None` if the text is not one word after all.
fn bare(mut text: &str, parts: &mut Parts) -> Option<()> {
    loop {
        let (before, after) = text.split_once('\\').unwrap_or((text, ""));
        if before.contains([' ', '\t', '\n']) {
            return None;
        }
        match parts.last_mut() {
            Some(Part::Bare(last)) => last.push_str(before),
            _ => parts.push(Part::Bare(before.into())),
        }
        let Some(escaped) = after.chars().next() else { return Some(()) };
        if escaped != '\n' {
            parts.push(Part::Quoted(escaped.into()));
        }
        text = &after[escaped.len_utf8()..];
    }
}

fn double_quoted(text: &str) -> Part {
    let mut plain = String::with_capacity(text.len());
    let mut characters = text.chars();
    while let Some(character) = characters.next() {
        match (character == '\\').then(|| characters.next()).flatten() {
            None => plain.push(character),
            Some('\n') => {}
            Some(escaped @ ('$' | '`' | '"' | '\\')) => plain.push(escaped),
            Some(other) => plain.extend(['\\', other]),
        }
    }
    Part::Quoted(plain)
}
