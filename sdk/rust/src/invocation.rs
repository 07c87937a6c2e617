//! What an action runs, and the command record that describes it.

use std::{
    env,
    ffi::{OsStr, OsString},
    fs::{self, File},
    io::Read,
    os::unix::{ffi::OsStrExt, fs::PermissionsExt},
    path::{Path, PathBuf},
    time::Duration,
};

use deedbook_proto::{
    error::{Error, Result},
    hash,
    v1::{CommandDetails, Cut, Details, Step},
};
use serde_json::Value;

use crate::{binding::Binding, clock, redact::Redactor};

const ARGV_BYTES_MAX: usize = 256 << 10;
const BOOT_ID_FILE: &str = "/proc/sys/kernel/random/boot_id";
/// Without a version, as in `python3.12`.
const INTERPRETERS: [&str; 15] = [
    "sh", "bash", "dash", "zsh", "ksh", "fish", "python", "node", "deno", "bun", "ruby", "perl",
    "php", "pwsh", "lua",
];

/// What an action runs, and in what setting. The program that records it does the running.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Invocation {
    argv: Vec<OsString>,
    script: String,
    tool: String,
    arguments: String,
    /// The folder that it runs in, if not this process's.
    pub cwd: Option<PathBuf>,
    /// Makes a plan hold only in that folder. Otherwise an executor may run it in any.
    pub binds_cwd: bool,
    /// Files that it depends on and does not name. An approval covers them too.
    pub artifacts: Vec<PathBuf>,
    /// The sandbox that it runs in.
    pub sandbox: String,
    /// The snapshot that would undo it.
    pub snapshot: String,
    /// The name of the credential that it uses, never its value.
    pub credential: String,
    /// What that credential allows.
    pub credential_scope: String,
    /// When it should have finished. Nothing is stopped then.
    pub deadline: Option<Deadline>,
}

/// When a command should have finished.
#[derive(Clone, Copy, Debug)]
pub enum Deadline {
    /// At this time, in microseconds since 1970.
    At(i64),
    /// This long after it starts.
    After(Duration),
}

impl Invocation {
    /// A program and its arguments.
    pub fn argv(words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        let argv = words.into_iter().map(|word| word.as_ref().to_owned()).collect();
        Self { argv, ..Self::default() }
    }

    /// A shell script.
    pub fn script(script: impl Into<String>) -> Self {
        Self { script: script.into(), ..Self::default() }
    }

    /// A call of a tool.
    pub fn tool(name: impl Into<String>, arguments: &Value) -> Self {
        Self { tool: name.into(), arguments: arguments.to_string(), ..Self::default() }
    }

    /// The step as it is given: not redacted, not cut, and with no digests.
    pub(crate) fn step(&self) -> Result<Step> {
        if self.argv.is_empty() && self.script.is_empty() && self.tool.is_empty() {
            return Err(Error::invalid("an action needs a program, a script or a tool"));
        }
        Ok(Step {
            argv: self.argv.iter().map(|word| word.to_string_lossy().into_owned()).collect(),
            script: self.script.clone(),
            tool: self.tool.clone(),
            arguments: self.arguments.clone(),
            cwd: self.folder()?.to_string_lossy().into_owned(),
            ..Step::default()
        })
    }

    pub(crate) fn folder(&self) -> Result<PathBuf> {
        let folder = self.cwd.as_ref().map_or_else(env::current_dir, std::path::absolute);
        folder.map_err(|error| Error::from(error).at("the working folder"))
    }

    /// The time by which a command that starts now should have finished, or 0.
    pub(crate) fn expiry(&self) -> i64 {
        match self.deadline {
            None => 0,
            Some(Deadline::At(time)) => time,
            Some(Deadline::After(span)) => {
                clock::now().saturating_add(span.as_micros().try_into().unwrap_or(i64::MAX))
            }
        }
    }

    /// Describes the command. `details` notes a cut.
    pub(crate) fn describe(&self, details: &mut Details) -> Result<CommandDetails> {
        let mut step = self.step()?;
        self.fit_argv(&mut step, details)?;
        Ok(CommandDetails {
            step: Some(step),
            sandbox: self.sandbox.clone(),
            boot_id: fs::read_to_string(BOOT_ID_FILE).unwrap_or_default().trim().to_owned(),
            credential: self.credential.clone(),
            credential_scope: self.credential_scope.clone(),
            snapshot: self.snapshot.clone(),
        })
    }

    /// Cuts a long argument vector. Where the record cannot hold it exactly, a digest stands for
    /// it, so that two commands which differ only in what is left out do not compare equal.
    fn fit_argv(&self, step: &mut Step, details: &mut Details) -> Result<()> {
        Redactor::of_process()?.argv(&mut step.argv);
        let whole = step.argv.join("\0");
        // Only the bytes that are not UTF-8, as the others may be part of a secret.
        let chunks = self.argv.iter().flat_map(|word| word.as_bytes().utf8_chunks());
        let undecoded: Vec<u8> = chunks.flat_map(|chunk| chunk.invalid()).copied().collect();
        if whole.len() > ARGV_BYTES_MAX || !undecoded.is_empty() {
            let digest =
                blake3::Hasher::new().update(whole.as_bytes()).update(&undecoded).finalize();
            step.digests.insert("argv".into(), format!("blake3:{digest}"));
        }
        if whole.len() > ARGV_BYTES_MAX {
            let kept = &whole[..whole.floor_char_boundary(ARGV_BYTES_MAX)];
            step.argv = kept.split('\0').map(String::from).collect();
            details.cuts.push(Cut {
                field: "argv".into(),
                full_bytes: whole.len() as u64,
                digest: hash::whole_text(&whole).to_vec().into(),
            });
        }
        Ok(())
    }

    /// Adds its artifacts, the program if it is a script, and the first file that an interpreter
    /// is given.
    pub(crate) fn add_own_files(&self, binding: &mut Binding) -> Result<()> {
        let folder = self.folder()?;
        for path in &self.artifacts {
            let added = binding.add_file(&path.to_string_lossy(), &folder.join(path));
            added.map_err(|error| Error::of_named_path(path, error))?;
        }
        let mut scripts = Vec::new();
        if let Some(name) = self.argv.first()
            && let Some(path) = find_program(name, &folder).filter(|path| is_script(path))
        {
            scripts.push((name, path));
        }
        // It may come after a wrapper, such as `sudo` or `env`.
        let mut given = self.argv.iter().skip_while(|word| !is_interpreter(word)).skip(1);
        if let Some(name) = given.find(|word| folder.join(word).is_file()) {
            scripts.push((name, folder.join(name)));
        }
        for (name, path) in scripts {
            // A script that cannot be read fails by itself, and that is recorded.
            binding.add_file(&name.to_string_lossy(), &path).ok();
        }
        Ok(())
    }
}

fn is_interpreter(word: &OsStr) -> bool {
    let name = Path::new(word).file_name().unwrap_or_default().to_string_lossy();
    INTERPRETERS.contains(&name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.'))
}

fn is_script(program: &Path) -> bool {
    let mut start = [0; 4];
    let read = File::open(program).and_then(|mut file| file.read_exact(&mut start));
    read.is_ok() && start != *b"\x7fELF"
}

fn find_program(name: &OsStr, folder: &Path) -> Option<PathBuf> {
    let runs = |path: &PathBuf| {
        path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
    };
    if name.as_bytes().contains(&b'/') {
        return Some(folder.join(name)).filter(runs);
    }
    env::split_paths(&env::var_os("PATH")?).map(|at| folder.join(at).join(name)).find(runs)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn described(last_word: &[u8]) -> Step {
        let invocation = Invocation::argv([OsStr::new("rm"), OsStr::from_bytes(last_word)]);
        invocation.describe(&mut Details::default()).unwrap().step.unwrap()
    }

    #[test]
    fn commands_that_a_record_shows_alike_differ_in_their_digests() {
        let long = |end: &[u8]| [&[b'x'; ARGV_BYTES_MAX][..], end].concat();
        for [one, other] in [[b"\xff".to_vec(), b"\xfe".to_vec()], [long(b"1"), long(b"2")]] {
            assert_eq!(described(&one).argv, described(&other).argv);
            assert_ne!(described(&one).digests, described(&other).digests);
        }
        assert!(described(b"plain").digests.is_empty());
    }
}
