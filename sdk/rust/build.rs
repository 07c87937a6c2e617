//! Turns `redaction.toml` into Rust tables, so that a hook parses nothing when it starts.

use std::{env, error::Error, fmt::Write, fs, path::PathBuf};

use toml::{Table, Value};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> Result<()> {
    println!("cargo:rerun-if-changed=redaction.toml");
    let file: Table = fs::read_to_string("redaction.toml")?.parse()?;
    let out = PathBuf::from(env::var("OUT_DIR")?);
    fs::write(out.join("words.rs"), words(&file)?)?;
    fs::write(out.join("rules.rs"), rules(&file)?)?;
    Ok(())
}

/// One constant for each list of words.
fn words(file: &Table) -> Result<String> {
    let mut code = String::new();
    for (name, list) in file.get("words").and_then(Value::as_table).ok_or("no [words]")? {
        writeln!(code, "pub const {}: &[&str] = &{:?};", name.to_uppercase(), texts(list)?)?;
    }
    Ok(code)
}

/// An array of `Rule`s.
fn rules(file: &Table) -> Result<String> {
    let mut code = String::from("[\n");
    for rule in file.get("rule").and_then(Value::as_array).ok_or("no [[rule]]")? {
        let field = |name: &str| rule.get(name).ok_or(format!("a rule has no `{name}`: {rule:?}"));
        let kind = text(field("kind")?)?;
        let literals = texts(field("literals")?)?;
        let pattern = text(field("pattern")?)?;
        let needs_name = pattern.contains("{{name}}");
        let pattern = expanded(pattern, file)?;
        let within = match rule.get("within") {
            Some(within) => Some(expanded(text(within)?, file)?),
            None => None,
        };
        let is_stable = rule.get("stable") == Some(&Value::Boolean(true));
        let check: String = text(field("check")?)?.split('-').map(capitalised).collect();
        writeln!(
            code,
            "Rule {{ kind: {kind:?}, check: Check::{check}, is_stable: {is_stable}, \
             literals: &{literals:?}, needs_name: {needs_name}, within: {within:?}, \
             pattern: {pattern:?} }},"
        )?;
    }
    Ok(code + "]")
}

/// Puts each fragment in the place of its `{{name}}`.
fn expanded(pattern: &str, file: &Table) -> Result<String> {
    let fragments = file.get("fragments").ok_or("no [fragments]")?;
    let Some((before, rest)) = pattern.split_once("{{") else { return Ok(pattern.to_owned()) };
    let (name, after) = rest.split_once("}}").ok_or(format!("{pattern} has an open {{{{"))?;
    let fragment = text(fragments.get(name).ok_or(format!("there is no fragment `{name}`"))?)?;
    expanded(&[before, fragment, after].concat(), file)
}

fn capitalised(word: &str) -> String {
    let mut letters = word.chars();
    letters.next().map(|initial| initial.to_ascii_uppercase()).into_iter().chain(letters).collect()
}

fn text(value: &Value) -> Result<&str> {
    Ok(value.as_str().ok_or(format!("{value:?} is not a string"))?)
}

fn texts(list: &Value) -> Result<Vec<&str>> {
    list.as_array().ok_or(format!("{list:?} is not a list"))?.iter().map(text).collect()
}
