//! A command as a step, with the digests of the scripts that it runs.

use std::{
    env,
    ffi::{OsStr, OsString},
    fs::File,
    io::{self, Read},
    os::unix::{ffi::OsStrExt, fs::PermissionsExt},
    path::{Path, PathBuf},
};

use deedbook_proto::{
    error::{Error, Result},
    hash,
    v1::{Cut, Details, Step},
};
use deedbook_sdk::redact::Redactor;
use sha2::{Digest, Sha256};

const ARGV_BYTES_MAX: usize = 256 << 10;
/// Without a version, as in `python3.12`.
const INTERPRETERS: [&str; 15] = [
    "sh", "bash", "dash", "zsh", "ksh", "fish", "python", "node", "deno", "bun", "ruby", "perl",
    "php", "pwsh", "lua",
];

/// `artifacts` are more files to take digests of. `details` notes a cut.
pub fn describe(argv: &[OsString], artifacts: &[PathBuf], details: &mut Details) -> Result<Step> {
    let cwd = env::current_dir().map_err(|error| Error::from(error).at("the working folder"))?;
    let mut step = Step { cwd: cwd.to_string_lossy().into_owned(), ..Step::default() };
    // A script that cannot be read fails by itself, and that is recorded.
    step.digests.extend(scripts(argv).filter_map(|(name, path)| {
        Some((name.to_string_lossy().into_owned(), digest(&path).ok()?))
    }));
    for path in artifacts {
        let digest = digest(path).map_err(|error| Error::of_named_path(path, error))?;
        step.digests.insert(path.to_string_lossy().into_owned(), digest);
    }
    step.argv = argv.iter().map(|word| word.to_string_lossy().into_owned()).collect();
    Redactor::of_process()?.argv(&mut step.argv);
    let whole = step.argv.join("\0");
    if whole.len() > ARGV_BYTES_MAX {
        let kept = &whole[..whole.floor_char_boundary(ARGV_BYTES_MAX)];
        let digest = hash::whole_text(&whole);
        step.argv = kept.split('\0').map(String::from).collect();
        // Two commands that differ only after the cut must not compare equal.
        step.digests.insert("argv".into(), format!("blake3:{}", hex::encode(digest)));
        let (full_bytes, digest) = (whole.len() as u64, digest.to_vec().into());
        details.cuts.push(Cut { field: "argv".into(), full_bytes, digest });
    }
    Ok(step)
}

/// The program if it is a script, and the first file that an interpreter is given.
fn scripts(argv: &[OsString]) -> impl Iterator<Item = (&OsStr, PathBuf)> {
    let program = argv.first().and_then(|name| Some((&**name, find(name)?)));
    let program = program.filter(|(_, path)| {
        let mut start = [0; 4];
        let read = File::open(path).and_then(|mut file| file.read_exact(&mut start));
        read.is_ok() && start != *b"\x7fELF"
    });
    let is_interpreter = |word: &OsString| {
        let name = Path::new(word).file_name().unwrap_or_default().to_string_lossy();
        INTERPRETERS.contains(&name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.'))
    };
    // It may come after a wrapper, such as `sudo` or `env`.
    let mut given = argv.iter().skip_while(|word| !is_interpreter(word)).skip(1);
    let script = given.find(|word| Path::new(word).is_file());
    program.into_iter().chain(script.map(|name| (&**name, name.into())))
}

fn find(program: &OsStr) -> Option<PathBuf> {
    let runs = |path: &PathBuf| {
        path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
    };
    match program.as_bytes().contains(&b'/') {
        true => Some(program.into()).filter(runs),
        false => env::split_paths(&env::var_os("PATH")?).map(|at| at.join(program)).find(runs),
    }
}

/// As `sha256sum` prints it, so that a proposer can state the same.
fn digest(path: &Path) -> io::Result<String> {
    // Reading a pipe would take its bytes from the command.
    if !path.metadata()?.is_file() {
        return Err(io::Error::new(io::ErrorKind::IsADirectory, "it is not a plain file"));
    }
    let (mut file, mut hasher, mut buffer) = (File::open(path)?, Sha256::new(), vec![0; 1 << 16]);
    loop {
        match file.read(&mut buffer)? {
            0 => return Ok(format!("sha256:{}", hex::encode(hasher.finalize()))),
            read => hasher.update(&buffer[..read]),
        }
    }
}
