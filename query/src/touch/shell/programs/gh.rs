//! gh. `tables/github.toml` has its commands, except those that are read here.

use deedbook_proto::v1::Verb::{Create, Read, Update};

use super::{files::inside, git, http, table};
use crate::touch::shell::{
    call::Call,
    word::{Word, is_among},
};

const API_FLAGS: &str = "= X|method= f|raw-field= F|field= H|header= q|jq= t|template= input= \
    hostname= cache= p|preview= paginate slurp i|include silent verbose";

pub fn read(name: &str, arguments: &[Word], call: &mut Call) -> Option<()> {
    let word = |at: usize| arguments.get(at).map_or("", |word| &word.text);
    match (word(0), word(1)) {
        ("api", _) => api(&arguments[1..], call),
        ("repo", "clone") => {
            let options = call.options(&arguments[2..], "= u|upstream-remote-name=")?;
            let operands = &options.operands[..options.separator.unwrap_or(options.operands.len())];
            let source = operands.first()?.known()?.trim_end_matches(".git");
            let is_url = source.contains("://");
            call.url(&if is_url { source.into() } else { format!("github://{source}") }, Read);
            let default = inside(&Word::literal("."), &Word::literal(source));
            call.tree(operands.get(1).copied().unwrap_or(&default), Create);
            options.separator.is_none().then_some(())
        }
        ("pr", "checkout") => {
            call.file(&Word::literal(".git"), Update);
            git::work_tree(call)
        }
        _ => table::read(name, arguments, call),
    }
}

fn api(arguments: &[Word], call: &mut Call) -> Option<()> {
    let options = call.options(arguments, API_FLAGS)?;
    let [endpoint] = options.operands[..] else { return None };
    call.streams(options.values("input"), Read);
    for field in options.values("F") {
        if let Some(at) = field.text.find("=@") {
            call.streams([&field.after(at + 2)], Read);
        }
    }
    let mut url = endpoint.clone();
    if !url.text.contains("://") {
        let host = options.value("hostname").map_or(Some("github.com"), Word::known)?;
        let root = if host == "github.com" { "api.github.com" } else { &format!("{host}/api/v3") };
        let path = url.text.replace("{owner}", "-").replace("{repo}", "-");
        url.text = format!("https://{root}/{}", path.trim_start_matches('/'));
    }
    let body: Vec<&Word> = options.values("f F").collect();
    let is_query = is_among(&endpoint.text, "graphql /graphql")
        && !options.has("input")
        && body.iter().all(|it| it.known().is_some_and(|it| !it.contains("mutation")));
    let method = match options.value("X") {
        _ if is_query => Some("GET"),
        Some(method) => method.known(),
        None => Some(if options.has_any("f F input") { "POST" } else { "GET" }),
    };
    http::Request { command: "gh api", url: &url, method, body: &body, checks_status: true }
        .list(call);
    Some(())
}
