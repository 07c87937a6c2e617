//! Runs generated scripts in a scratch folder: a reading that is not opaque must miss no change.

use std::{
    collections::BTreeMap,
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use deedbook_proto::v1::{Step, Verb};

use super::{Inferred, Spread, read};
use crate::touch::{pattern::Selector, resource};

const SCRIPTS: u64 = 400;

/// A repository with a second branch, an edit, a stash and files that it does not track.
const SETUP: &str = "git init -q -b main --template= && mkdir -p d/e g && \
    for f in a.txt b.txt c.log 'h i.txt' d/a.txt d/e/c.log; do echo \"$f\" > \"$f\"; done && \
    git add . && git commit -qm one && git switch -qc other && echo x >> a.txt && \
    git rm -q d/e/c.log && git commit -qam two && git switch -q main && \
    echo y >> c.log && git stash -q && echo z >> b.txt && echo u > u.txt && echo v > g/v.log";

/// In a template, each of these capitals stands for one of its choices.
const CHOICES: &[(char, &[&str])] = &[
    (
        'F',
        &[
            "a.txt",
            "b.txt",
            "c.log",
            "u.txt",
            "new",
            "d/a.txt",
            "./d/e/c.log",
            "'h i.txt'",
            "g/v.log",
        ],
    ),
    ('D', &["d", "d/", "d/e", "g", "./g/", "fresh", "d/../g"]),
    ('G', &["*.txt", "*.log", "d/*", "*/*.log", "?.txt", "[ab].txt", "{a,b}.txt", "d/*/"]),
    ('J', &[" && ", " && ", "; ", " || ", "\n", " | "]),
];

#[rustfmt::skip]
const TEMPLATES: &[&str] = &[
    "rm F", "rm -f G", "rm -rf D", "rm -r G", "rmdir D", "mkdir -p D/x/y", "touch F", "mv F F",
    "mv F D", "mv G D", "mv D D", "cp F F", "cp F D", "cp G D", "cp -r D D", "cp -r D/. D",
    "cp -t D F F", "ln -f F D", "echo x > F", "head -1 F >> F", "echo x | tee F F", "truncate -s 0 G",
    "chmod 600 G", "chmod -R u+x D", "sed -i.bak s/t/x/ G", "sed -n 'w new' F", "sort -o F F",
    "dd if=F of=F", "tar cf t.tar D", "find D -delete", "find . -name '*.log' -delete",
    "find G -type f -delete", "find D -maxdepth 1 -name a.txt -delete", "cd D", "(cd D && rm -f G)",
    "v=F; rm \"$v\"", "v=G; rm $v", "for f in G; do mv \"$f\" \"$f.old\"; done",
    "for f in F F; do rm \"$f\"; done", "if test -f F; then rm F; else touch F; fi",
    "f() { rm F; }; f", "sh -c \"rm F\"", "eval \"rm F\"", "rm \"$(pwd)/\"F", "rm $(echo new)",
    "env -C D touch new", "git add F", "git add -A", "git commit -qam x", "git rm -qf F",
    "git rm -qrf D", "git rm -qf G", "git mv F F", "git mv F D", "git restore F", "git restore D",
    "git restore -s other .", "git checkout -q other", "git checkout other F", "git checkout -- D",
    "git checkout .", "git checkout F", "git checkout -qb x", "git checkout -qb x other",
    "git switch -qc x", "git switch -q other", "git reset -q --hard", "git reset -q other",
    "git reset -q --keep other", "git clean -qfd", "git clean -n", "git stash -q", "git stash pop -q",
    "git stash drop -q", "git merge -q other", "git branch -D other", "git tag x", "git init -q D",
    "git -C D restore .", "git status", "git diff --output=new", "git config a.b c",
];

/// A folder that is removed afterwards.
struct Scratch(PathBuf);

impl Scratch {
    fn new() -> Self {
        let path = std::env::temp_dir().join(format!("deedbook-scripts-{}", std::process::id()));
        fs::create_dir(&path).unwrap();
        Self(path)
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        _ = fs::remove_dir_all(&self.0);
    }
}

struct Dice(u64);

impl Dice {
    fn pick<'a>(&mut self, choices: &[&'a str]) -> &'a str {
        self.0 += 1;
        choices[xxhash_rust::xxh3::xxh3_64(&self.0.to_le_bytes()) as usize % choices.len()]
    }

    fn script(&mut self) -> String {
        let mut script = String::new();
        for piece in self.pick(&["T", "T", "TJT", "TJTJT"]).chars() {
            let template = if piece == 'T' { self.pick(TEMPLATES) } else { "J" };
            let mut previous = ' ';
            for character in template.chars() {
                match CHOICES.iter().find(|(mark, _)| *mark == character && previous != '-') {
                    Some((_, choices)) => script.push_str(self.pick(choices)),
                    None => script.push(character),
                }
                previous = character;
            }
        }
        script
    }
}

fn run(script: &str, folder: &Path, home: &Path) -> bool {
    let mut bash = Command::new("bash");
    bash.args(["-c", script]).current_dir(folder).env_clear();
    bash.env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", home);
    bash.env("GIT_CONFIG_NOSYSTEM", "1").env("GIT_CEILING_DIRECTORIES", home);
    bash.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    bash.status().unwrap().success()
}

/// The mode and content of each file below a folder, outside any `.git`.
fn files(folder: &Path, found: &mut BTreeMap<PathBuf, (u32, Vec<u8>)>) {
    for entry in fs::read_dir(folder).into_iter().flatten() {
        let path = entry.unwrap().path();
        if path.is_file() {
            let mode = path.metadata().unwrap().permissions().mode();
            found.insert(path.clone(), (mode, fs::read(path).unwrap()));
        } else if !path.ends_with(".git") {
            files(&path, found);
        }
    }
}

/// Whether `who` would list this use for a change to the file.
fn covers(used: &Inferred, uri: &str) -> bool {
    let selector = Selector::new(used.uri.clone());
    let descends = used.verb == Verb::Delete || used.spread != Spread::Named;
    let is_by_glob = selector.root() != used.uri;
    matches!(used.verb, Verb::Create | Verb::Update | Verb::Delete)
        && (used.uri == uri || (descends || is_by_glob) && selector.matches(uri))
}

#[test]
fn no_complete_reading_misses_a_change() {
    let scratch = Scratch::new();
    let home = scratch.0.canonicalize().unwrap();
    fs::write(home.join(".gitconfig"), "[user]\nname = A\nemail = a@example.com\n").unwrap();
    fs::create_dir(home.join("original")).unwrap();
    assert!(run(SETUP, &home.join("original"), &home), "this test needs bash and git");
    let mut checked_changes = 0;
    let mut missed = Vec::new();
    for seed in 0..SCRIPTS {
        let script = Dice(seed << 16).script();
        // No script climbs more than three folders, so none leaves its own.
        let root = home.join(seed.to_string());
        let folder = root.join("1/2/3/work");
        let step = Step { script: script.clone(), ..Step::default() };
        let reading = read(&step, folder.to_str().unwrap());
        if reading.is_opaque() {
            continue;
        }
        fs::create_dir_all(folder.parent().unwrap()).unwrap();
        assert!(run(&format!("cp -R original {seed}/1/2/3/work"), &home, &home));
        let mut before = BTreeMap::new();
        files(&root, &mut before);
        run(&script, &folder, &home);
        let mut after = BTreeMap::new();
        files(&root, &mut after);
        for path in before.keys().chain(after.keys()).filter(|it| before.get(*it) != after.get(*it))
        {
            let uri = resource::normalise(path.to_str().unwrap(), "");
            checked_changes += 1;
            if !reading.resources.iter().any(|used| covers(used, &uri)) {
                missed.push(format!("seed {seed}: {script:?} changes {}", path.display()));
            }
        }
    }
    assert!(missed.is_empty(), "{}", missed.join("\n"));
    assert!(checked_changes > SCRIPTS / 2, "only {checked_changes} changes were checked");
}
