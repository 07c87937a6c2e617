//! grep, rg, awk and jq.

use deedbook_proto::v1::Verb::Read;

use crate::touch::shell::{
    call::{Call, Input},
    options::Options,
    word::Word,
};

const GREP_FLAGS: &str = "# r|R|recursive i|ignore-case n|line-number v|invert-match c|count \
    l|files-with-matches L o|only-matching q|quiet s w|word-regexp x h H I a b z Z \
    E|extended-regexp F|fixed-strings P|perl-regexp G e|regexp= f|file= m|max-count= \
    A|after-context= B|before-context= C|context= include= exclude= exclude-dir= color|colour? \
    line-buffered binary-files=";
const RG_FLAGS: &str = "i|ignore-case S|smart-case s n|line-number N v|invert-match c|count \
    l|files-with-matches o|only-matching q|quiet w|word-regexp x H I a u U|multiline P|pcre2 L 0 \
    F|fixed-strings e|regexp= f|file= m|max-count= A|after-context= B|before-context= C|context= \
    g|glob= iglob= t|type= T|type-not= replace|r= M|max-columns= max-depth= color= sort= files \
    hidden no-ignore no-heading heading no-filename no-messages json vimgrep";

pub fn grep(name: &str, arguments: &[Word], call: &mut Call) -> Option<()> {
    let options = Options::parse(arguments, if name == "rg" { RG_FLAGS } else { GREP_FLAGS })?;
    call.streams(options.values("f"), Read);
    let paths = options.operands.get(usize::from(!options.has_any("e f files"))..)?;
    call.streams(paths.iter().copied(), Read);
    // rg searches its input if that is a pipe or a file, and else the directory.
    let searches_here =
        options.has_any("r files") || name == "rg" && matches!(call.input, Input::Inherited);
    if paths.is_empty() && searches_here {
        call.here(Read);
    }
    Some(())
}

pub fn awk(_: &str, arguments: &[Word], call: &mut Call) -> Option<()> {
    let options = Options::parse(arguments, "F= v=")?;
    let (program, paths) = options.operands.split_first()?;
    call.streams(paths.iter().copied().filter(|path| path.as_assignment().is_none()), Read);
    // Only after `print` does `>` write to a file.
    let program = program.known()?.replace("||", "");
    let redirects =
        |statement: &str| statement.split_once("print").is_some_and(|it| it.1.contains('>'));
    let has_text = program.contains('"') && redirects(&program);
    let does_more = ["system", "getline", "|", "ARGV", "@"].iter().any(|it| program.contains(it));
    (!does_more && !has_text && !program.split('}').any(redirects)).then_some(())
}

pub fn jq(_: &str, arguments: &[Word], call: &mut Call) -> Option<()> {
    const FLAGS: &str = "r|raw-output c|compact-output s|slurp e|exit-status S|sort-keys \
        R|raw-input n|null-input j|join-output a M C tab indent=";
    // These take two values each, which `Options` cannot declare.
    let mut plain = Vec::new();
    let mut words = arguments.iter();
    while let Some(word) = words.next() {
        match word.known() {
            Some("--arg" | "--argjson") => _ = words.nth(1)?,
            Some("--slurpfile" | "--rawfile") => call.file(words.nth(1)?, Read),
            _ => plain.push(word.clone()),
        }
    }
    let options = Options::parse(&plain, FLAGS)?;
    call.streams(options.operands.iter().skip(1).copied(), Read);
    Some(())
}
