//! coreutils, diff and tar.

use deedbook_proto::v1::Verb::{self, Create, Delete, Read, Update};

use crate::touch::shell::{
    call::Call,
    options::Options,
    reading::{LossKind, Report, Spread},
    word::Word,
};

/// What a program does to every operand, and its flags.
fn simple_form(name: &str) -> Option<(Verb, &'static str)> {
    Some(match name {
        "rm" => (
            Delete,
            "r|R|recursive f|force v|verbose d|dir i I interactive? one-file-system \
             no-preserve-root preserve-root? P x",
        ),
        "rmdir" | "unlink" => (Delete, "v|verbose ignore-fail-on-non-empty"),
        "mkdir" => (Create, "p|parents v|verbose m|mode="),
        "touch" => (Create, "a m c|no-create d|date= t= reference|r="),
        "tee" => (Update, "a|append i|ignore-interrupts p"),
        "truncate" => (Update, "s|size= c|no-create reference|r="),
        "cat" => (Read, "n|number b|number-nonblank A|show-all e E s|squeeze-blank t T u v"),
        "tac" => (Read, "b r s|separator="),
        "head" | "tail" => (Read, "# n|lines= c|bytes= q|quiet v f|follow F retry z"),
        "wc" => (Read, "l|lines w|words c|bytes m|chars L"),
        "nl" => (Read, "b= n= w= s= v="),
        "cut" => (Read, "d|delimiter= f|fields= c|characters= b= s complement output-delimiter="),
        "stat" => (Read, "c|format= printf= f L t x"),
        "file" => (Read, "b|brief i L mime mime-type"),
        "readlink" | "realpath" => (Read, "f e m n"),
        "md5sum" | "sha1sum" | "sha256sum" | "sha512sum" => (Read, "b t tag"),
        "shasum" => (Read, "a|algorithm= b t tag"),
        "base64" => (Read, "d|decode w|wrap="),
        "cmp" | "comm" => (Read, "s l 1 2 3"),
        "diff" => (Read, "u|unified? U= r|recursive q|brief N w b B i y c a s color? x|exclude="),
        "uniq" => (Read, "c|count d u i f= s= w="),
        "sort" => (Read, "n r|reverse u|unique h V f b g s z R M k|key= t= output|o="),
        "du" => (Read, "s|summarize h a c k m b x d|max-depth= exclude="),
        "tree" => (Read, "a d f i h C F L= I= P= dirsfirst noreport gitignore"),
        "ls" => (
            Read,
            "l a|all A h|human-readable t r R|recursive d|directory 1 F S s i n p G g o c u L C x \
             v X color? full-time time-style= sort= group-directories-first",
        ),
        _ => return None,
    })
}

pub fn is_simple(name: &str) -> bool {
    simple_form(name).is_some()
}

/// Programs that do one thing to every operand.
pub fn simple(name: &str, arguments: &[Word], call: &mut Call) -> Option<()> {
    let (verb, flags) = simple_form(name)?;
    // An unknown flag must not hide a deletion.
    let options = if name == "rm" {
        call.options(arguments, flags)?
    } else {
        Options::parse(arguments, flags)?
    };
    // After a question that was declined, rm still succeeds.
    call.is_certain &= name != "rm" || !options.has_any("i I interactive");
    call.is_shallow = verb == Delete && !options.has("r");
    call.files(options.values("reference"), Read);
    match (name, &options.operands[..]) {
        ("ls" | "du" | "tree", []) => call.here(Read),
        // On BSD, a format follows `-f`.
        ("stat", paths) => {
            call.files(paths.iter().copied().filter(|it| !it.text.contains('%')), Read)
        }
        ("uniq", [from, to]) => {
            call.streams([*from], Read);
            call.streams([*to], Update);
        }
        ("rm" | "unlink", paths) => {
            for path in paths {
                call.remove(path);
            }
            if options.has("v") {
                call.reports(Report::Rm, call.locate(&Word::literal(".")));
            }
        }
        (_, paths) if verb == Read => call.streams(paths.iter().copied(), Read),
        (_, paths) => call.files(paths.iter().copied(), verb),
    }
    call.files(options.values("output"), Update);
    Some(())
}

/// `cp`, `mv` and `ln`.
pub fn transfer(name: &str, arguments: &[Word], call: &mut Call) -> Option<()> {
    const FLAGS: &str = "r|R|recursive a|archive f|force v|verbose p preserve? n|no-clobber u|update \
        i|interactive s|symbolic L|dereference P d t|target-directory= T|no-target-directory";
    let options = Options::parse(arguments, FLAGS)?;
    // With these, success does not say that anything was written.
    call.is_certain &= name == "ln" || !options.has_any("n u i");
    let here = Word::literal(".");
    let (target, sources) = match (options.value("t"), &options.operands[..]) {
        (Some(target), sources) => (target, sources),
        (None, sources @ [_]) if name == "ln" => (&here, sources),
        (None, [sources @ .., target]) if !sources.is_empty() => (*target, sources),
        _ => return None,
    };
    // The last match would be the target, and the others more sources.
    if target.is_glob && !target.is_match {
        return None;
    }
    let ends_as_directory = matches!(target.text.rsplit('/').next(), Some("" | "." | ".." | "~"));
    let is_directory =
        !options.has("T") && (options.has("t") || sources.len() > 1 || ends_as_directory);
    let verb = if name == "ln" && !options.has("f") { Create } else { Update };
    // A source may be a folder, and so may a target that does not look like one.
    if name == "mv" || options.has_any("r a") || !is_directory {
        call.spread = Spread::Below;
    }
    for source in sources {
        match name {
            "mv" => call.file(source, Delete),
            "cp" => call.file(source, Read),
            _ => {}
        }
        if is_directory {
            call.file(&inside(target, source), verb);
            continue;
        }
        if name == "mv" && source.is_match && !target.is_match && !options.has_any("n i") {
            overwrite(call, source, target);
        }
        call.file(target, verb);
    }
    Some(())
}

/// Each file that matches is moved to one name. Unless that is a folder, each replaces the last.
pub fn overwrite(call: &mut Call, source: &Word, target: &Word) {
    let Some(uri) = call.locate(target) else { return };
    let is_made = call.reading.resources.iter().any(|it| it.uri == uri && it.verb == Create);
    if !is_made {
        let sources = call.locate(source);
        call.perhaps(|call| {
            call.lose_named(LossKind::Overwrite, call.program, sources, target.known());
        });
    }
}

/// Where `source` lands in `directory`.
pub fn inside(directory: &Word, source: &Word) -> Word {
    let name = source.known().and_then(|path| path.trim_end_matches('/').rsplit('/').next());
    match (directory.known(), name) {
        (Some(path), Some(name)) if !path.is_empty() && !matches!(name, ".." | "~") => Word {
            text: format!("{path}/{name}"),
            is_glob: source.is_glob || directory.is_glob,
            ..directory.clone()
        },
        _ => Word::unknown(),
    }
}

/// `chmod`, `chown` and `chgrp`.
pub fn change_attributes(_: &str, arguments: &[Word], call: &mut Call) -> Option<()> {
    // `chmod -x` has a mode that looks like a flag.
    let options = Options::parse(arguments, "R|recursive v|verbose f c h mode|r|w|x reference=")?;
    call.files(options.values("reference"), Read);
    if options.has("R") {
        call.spread = Spread::Below;
    }
    let modes = usize::from(!options.has_any("mode reference"));
    call.files(options.operands.get(modes..)?.iter().copied(), Update);
    Some(())
}

pub fn date(_: &str, arguments: &[Word], _: &mut Call) -> Option<()> {
    let options = Options::parse(arguments, "u|utc R|rfc-email I|iso-8601? d|date= r= v= j")?;
    // Any other operand sets the clock.
    options.operands.iter().all(|format| format.text.starts_with('+')).then_some(())
}

pub fn dd(_: &str, arguments: &[Word], call: &mut Call) -> Option<()> {
    for word in arguments {
        match word.as_assignment()? {
            ("if", path) => call.file(&path, Read),
            ("of", path) => call.file(&path, Update),
            _ => {}
        }
    }
    Some(())
}

pub fn tar(_: &str, arguments: &[Word], call: &mut Call) -> Option<()> {
    const FLAGS: &str = "c|create x|extract t|list r|append z|gzip j|bzip2 J|xz zstd a v|verbose p \
        f|file= C|directory= exclude= strip-components= no-same-owner remove-files";
    let mut arguments = arguments.to_vec();
    let first = arguments.first_mut()?;
    if !first.text.starts_with('-') {
        // In `tar czf a.tgz`, the letters take their values from the words that follow.
        first.known()?.trim_end_matches('f').find(['f', 'C']).is_none().then_some(())?;
        first.text.insert(0, '-');
    }
    if let Some(more) = call.scope.environment("TAR_OPTIONS") {
        arguments.splice(..0, more.text.split_ascii_whitespace().map(Word::literal));
    }
    let options = Options::parse(&arguments, FLAGS)?;
    let writes = options.has_any("c r");
    call.streams(options.values("f"), if writes { Update } else { Read });
    let archive = options.value("f").and_then(|path| call.locate(path));
    if let Some(directory) = options.value("C") {
        // It applies only to the operands after it.
        let at = |word: &Word| arguments.iter().position(|other| other == word);
        let is_first = options.operands.first().is_none_or(|first| at(directory) < at(first));
        (is_first && options.values("C").count() == 1).then_some(())?;
        at(directory)?;
        call.scope.change_directory(directory);
    }
    if writes {
        call.files(options.operands.iter().copied(), Read);
        if let Some(archive) = archive {
            call.flow.store(&archive, call.flow.start);
        }
        if options.has("remove-files") {
            call.files(options.operands.iter().copied(), Delete);
        }
    } else if options.has("x") {
        call.here(Update);
        call.opaque_because("writes files, and only the archive knows which");
    }
    Some(())
}
