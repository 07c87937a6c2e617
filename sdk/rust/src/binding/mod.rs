//! What a step depends on beyond its visible words: named files, and values that redaction hides.
//!
//! Each becomes an entry of the step's `digests`, so that an approval covers it.
//! `docs/format.md` gives the rules, which the Python SDK follows too.

mod content;
mod disk;
mod folders;
mod listings;
mod names;
mod words;

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    path::Path,
};

use deedbook_proto::{
    Hash,
    digests::{IGNORED_ENDING, PARTIAL_FIELDS, REDACTED_ARGUMENTS, REDACTED_COMMAND},
    error::Result,
    hash,
    v1::{Hidden, Input, Step},
};
use serde_json::Value;

use crate::redact::Redactor;
use content::{Content, Inspector};
use folders::Part;
use names::Named;

const MARKER_START: &str = "[REDACTED:";

/// The files and the hidden values of one step, as they are at one moment.
#[derive(Clone, Debug, Default)]
pub struct Binding {
    /// Digests that anyone may see, by name.
    plain: BTreeMap<String, String>,
    /// Digests that would confirm a guess at a secret. Only the ledger's tags of them are stored.
    hidden: BTreeMap<String, Hash>,
    pub(crate) inputs: Vec<Input>,
}

impl Binding {
    /// Finds the values that redaction removes from a step, which must not be redacted yet.
    pub fn of_hidden_values(step: &Step) -> Result<Self> {
        Ok(Self::hidden_by(Redactor::of_process()?, step))
    }

    fn hidden_by(redactor: &Redactor, step: &Step) -> Self {
        let mut shown = step.clone();
        redactor.step(&mut shown);
        let mut binding = Self::default();
        // A script gives the same list as `sh -c` with that script, as the ledger takes them for one.
        let texts = step.argv.iter().chain([&step.script]);
        let shown_texts = shown.argv.iter().chain([&shown.script]);
        let pairs = texts.zip(shown_texts).filter(|(_, shown)| shown.contains(MARKER_START));
        let secret_texts: Vec<&str> = pairs.map(|(text, _)| text.as_str()).collect();
        if !secret_texts.is_empty() {
            binding.hide(REDACTED_COMMAND, &secret_texts);
        }
        // Beside a command line, a plan may leave the tool's arguments open.
        let is_call = step.argv.is_empty() && step.script.is_empty();
        if is_call && shown.arguments.contains(MARKER_START) {
            let texts = texts_of_json(&step.arguments);
            binding.hide(REDACTED_ARGUMENTS, &texts.iter().map(String::as_str).collect::<Vec<_>>());
        }
        binding
    }

    fn hide(&mut self, name: &str, texts: &[&str]) {
        self.hidden.insert(name.to_owned(), hash::source(texts));
        self.inputs.push(Input { name: name.to_owned(), changed: 0 });
    }

    /// Adds the files and folders that the step names. Relative names start from `folder`.
    pub fn with_files(self, step: &Step, folder: &Path) -> Self {
        self.with_named(names::in_step(step), folder)
    }

    /// As [`Self::with_files`], but quickly, as it looks into no folder. That is enough for a
    /// command that has no approval, unless its plan is to bind the folders.
    pub fn with_single_files(self, step: &Step, folder: &Path) -> Self {
        let single = |named| Named { may_be_folder: false, is_input: false, ..named };
        self.with_named(names::in_step(step).into_iter().map(single).collect(), folder)
    }

    fn with_named(mut self, names: Vec<Named>, folder: &Path) -> Self {
        let inspector = Inspector::new(folder);
        let mut seen = BTreeSet::new();
        for named in names {
            let is_taken = self.inputs.iter().any(|input| input.name == named.name);
            if is_taken || !seen.insert((named.name.clone(), named.may_be_folder, named.is_input)) {
                continue;
            }
            let ignored = format!("{}{IGNORED_ENDING}", named.name);
            for (name, part) in [(named.name.clone(), Part::Shared), (ignored, Part::Ignored)] {
                let Some(found) = inspector.inspect(&named, part) else { break };
                self.insert(&name, found.content);
                self.inputs.push(Input { name, changed: found.changed });
            }
        }
        self
    }

    /// Takes the files that git ignores as they were in an earlier binding of the same step.
    pub(crate) fn with_ignored_files_of(mut self, earlier: &Self) -> Self {
        self.hidden.retain(|name, _| !is_ignored(name));
        self.inputs.retain(|input| !is_ignored(&input.name));
        self.hidden.extend(earlier.hidden.clone().into_iter().filter(|(name, _)| is_ignored(name)));
        self.inputs.extend(earlier.inputs.iter().filter(|input| is_ignored(&input.name)).cloned());
        self
    }

    /// Adds a file that the step depends on, whether it names it or not.
    pub(crate) fn add_file(&mut self, name: &str, path: &Path) -> io::Result<()> {
        if !self.plain.contains_key(name) && !self.hidden.contains_key(name) {
            self.insert(name, content::of_file(path, "")?);
        }
        Ok(())
    }

    fn insert(&mut self, name: &str, content: Content) {
        match content {
            Content::Plain(digest) => drop(self.plain.insert(name.to_owned(), digest)),
            Content::Secret(digest) => {
                self.hidden.insert(name.to_owned(), hash::source(&[&digest]));
            }
            Content::Unread => {}
        }
    }

    /// Lists what the ledger is asked about, by name. It chooses the form in which each is stated,
    /// so that two parties agree even if only one knows of a secret in a file.
    pub(crate) fn questions(&self) -> Vec<(&str, Hidden)> {
        let question = |name: &str, digest: Hash, may_be_shown| Hidden {
            action: None,
            digest: digest.to_vec().into(),
            name: hash::source(&[name]).to_vec().into(),
            may_be_shown,
        };
        let mut questions = Vec::new();
        for (name, digest) in &self.hidden {
            questions.push((name.as_str(), question(name, *digest, false)));
        }
        for (name, digest) in &self.plain {
            questions.push((name.as_str(), question(name, hash::source(&[digest]), true)));
        }
        questions
    }

    /// The digests of the files in which this process knows of no secret.
    pub fn plain_digests(&self) -> &BTreeMap<String, String> {
        &self.plain
    }

    /// Lists what an approval must cover before `step` may run.
    pub(crate) fn inputs_of(&self, step: &Step) -> Vec<Input> {
        let partial = PARTIAL_FIELDS.into_iter().filter(|name| step.digests.contains_key(*name));
        let partial = partial.filter(|name| self.inputs.iter().all(|input| input.name != *name));
        let partial = partial.map(|name| Input { name: name.to_owned(), changed: 0 });
        self.inputs.iter().cloned().chain(partial).collect()
    }
}

fn is_ignored(name: &str) -> bool {
    name.ends_with(IGNORED_ENDING)
}

/// Lists the keys, strings and whole numbers of a JSON text, in an order that no writer changes.
fn texts_of_json(json: &str) -> Vec<String> {
    fn add(value: &Value, texts: &mut Vec<String>) {
        match value {
            Value::String(text) => texts.push(text.clone()),
            Value::Number(number) if !number.is_f64() => texts.push(number.to_string()),
            Value::Array(items) => items.iter().for_each(|item| add(item, texts)),
            Value::Object(fields) => {
                for (name, field) in fields.iter().collect::<BTreeMap<_, _>>() {
                    texts.push(name.clone());
                    add(field, texts);
                }
            }
            _ => {}
        }
    }
    let mut texts = Vec::new();
    match serde_json::from_str(json) {
        Ok(value) => add(&value, &mut texts),
        Err(_) => texts.push(json.to_owned()),
    }
    texts
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    fn argv(words: &[&str]) -> Step {
        Step { argv: words.iter().map(|word| word.to_string()).collect(), ..Step::default() }
    }

    fn hidden(step: &Step) -> BTreeMap<String, Hash> {
        Binding::hidden_by(&Redactor::default(), step).hidden
    }

    fn call(arguments: &str) -> Step {
        Step { tool: "login".into(), arguments: arguments.into(), ..Step::default() }
    }

    #[test]
    fn steps_that_differ_only_in_a_secret_are_told_apart() {
        let delete = |secret| hidden(&argv(&["delete", "--secret", secret]));
        assert_eq!(delete("old-staging-db1"), delete("old-staging-db1"));
        assert_ne!(delete("old-staging-db1"), delete("live-prod-db1"));
        assert_ne!(delete("[REDACTED:secret]"), delete("live-prod-db1"));
        assert!(hidden(&argv(&["delete", "old-staging-db1"])).is_empty());
    }

    #[test]
    fn two_spellings_of_one_step_hide_the_same() {
        let script = "login --password hunter22";
        let as_script = hidden(&Step { script: script.into(), ..Step::default() });
        assert_eq!(as_script.len(), 1);
        assert_eq!(as_script, hidden(&argv(&["bash", "-c", script])));

        let one = hidden(&call(r#"{"user":"ann","password":"hunter22"}"#));
        assert_eq!(one, hidden(&call(r#"{ "password": "hunter22", "user": "ann" }"#)));
        assert_ne!(one, hidden(&call(r#"{"user":"ann","password":"hunter23"}"#)));
    }

    #[test]
    fn a_file_that_holds_a_secret_gets_no_plain_digest() {
        let home = tempfile::tempdir().unwrap();
        for (name, text) in [("app.yaml", "abc"), ("db.conf", "password=hunter22"), ("p", "1234")] {
            fs::write(home.path().join(name), text).unwrap();
        }
        let step = argv(&["apply", "app.yaml", "db.conf", "--password-file", "p", "absent"]);
        let binding = Binding::default().with_files(&step, home.path());
        assert_eq!(binding.plain.keys().collect::<Vec<_>>(), ["app.yaml"]);
        assert!(binding.plain["app.yaml"].starts_with("sha256:ba7816bf8f01cfea"));
        assert_eq!(binding.hidden.keys().collect::<Vec<_>>(), ["db.conf", "p"]);
        assert_eq!(binding.inputs.len(), 3);
    }

    #[test]
    fn a_folder_is_bound_by_the_names_and_contents_within_it() {
        let home = tempfile::tempdir().unwrap();
        let bound = |word| Binding::default().with_files(&argv(&["apply", word]), home.path());
        fs::create_dir_all(home.path().join("k8s/base")).unwrap();
        fs::write(home.path().join("k8s/base/a"), "1").unwrap();
        let first = bound("k8s/").hidden;
        fs::write(home.path().join("k8s/base/a"), "2").unwrap();
        let edited = bound("k8s/").hidden;
        fs::rename(home.path().join("k8s/base/a"), home.path().join("k8s/base/b")).unwrap();
        assert!(first != edited && edited != bound("k8s/").hidden);
        assert_eq!(bound("k8s").hidden["k8s"], bound("k8s/").hidden["k8s/"]);
    }
}
