//! Shell commands that fetch a page, whose output is as untrusted as that of a tool which does.

use deedbook_proto::v1::{Step, Verb};
use deedbook_query::shell;

const FETCHERS: [&str; 9] =
    ["curl", "wget", "xh", "lynx", "w3m", "invoke-webrequest", "iwr", "invoke-restmethod", "irm"];
const THIS_MACHINE: [&str; 4] = ["localhost", "127.0.0.1", "0.0.0.0", "[::1]"];

fn is_fetcher(program: &str) -> bool {
    FETCHERS.iter().any(|fetcher| program.eq_ignore_ascii_case(fetcher))
}

fn is_on_this_machine(url: &str) -> bool {
    let rest = url.split_once("://").map_or(url, |(_, rest)| rest);
    let authority = rest.split(['/', '?', '#']).next().unwrap_or_default();
    let host = authority.trim_end_matches(|c: char| c.is_ascii_digit());
    THIS_MACHINE.contains(&host.strip_suffix(':').unwrap_or(authority))
}

/// The first page that a script reaches, or else a program that fetches one whose address is worked
/// out as it runs.
pub(super) fn fetched_by(tool: &str, script: &str) -> Option<String> {
    // Few scripts need to be parsed.
    let is_sign = |word: &str| is_fetcher(word) || matches!(word, "http" | "https" | "gh");
    if !script.split(|c: char| !c.is_ascii_alphanumeric() && c != '-').any(is_sign) {
        return None;
    }
    let step = Step { tool: tool.to_owned(), script: script.to_owned(), ..Step::default() };
    let reading = shell::read_with_calls(&step, "");
    let is_page = |uri: &String| {
        (uri.starts_with("http") || uri.starts_with("github:")) && !is_on_this_machine(uri)
    };
    let page = reading.resources.into_iter().map(|it| it.uri).find(is_page);
    page.or_else(|| {
        let mut unplaced = reading
            .calls
            .iter()
            .filter(|call| call.resources.iter().all(|it| it.verb != Verb::Connect));
        unplaced.find_map(|call| {
            let program = call.words.first()?.rsplit('/').next()?;
            is_fetcher(program).then(|| program.to_owned())
        })
    })
}
